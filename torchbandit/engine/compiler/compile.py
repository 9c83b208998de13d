"""From a setup to a compiled loop that is known to do what eager steps do."""

import functools
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from torchbandit.core.arms import FEW_ARMS
from torchbandit.core.errors import CompileError
from torchbandit.engine.block import Block
from torchbandit.engine.compiler import cache
from torchbandit.engine.compiler.libraries import InductorLibrary, Library, VectorLibrary
from torchbandit.engine.compiler.loops import LibraryLoop, StepLoop
from torchbandit.engine.compiler.trials import require_independent_steps, steady_program
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.loop import Loop
from torchbandit.engine.setup import Layout, Setup

CHECKED_STEPS = 60
# Late feedback puts the first update off, and the check with it.
MAX_CHECKED_WAIT = 500
# The eager time above which each kind of build pays: its own time, and what it leaves to run.
VECTOR_PAYS_SECONDS_PER_OPERATION = 0.005
GENERAL_PAYS_SECONDS = 35.0
# The first build of a process also has to import the compiler.
IMPORT_SECONDS = 1.5

log = logging.getLogger("torchbandit")


class Compiler:
    """Records the step of `setup` on blocks of the given `layout`, or raises `CompileError`."""

    def __init__(self, setup: Setup, layout: Layout, threads: int) -> None:
        self.setup, self.layout, self.threads = setup, layout, threads
        if name := kept_eager_by(setup):
            raise CompileError(f"{name} runs only eagerly")
        self.program = steady_program(setup, layout)
        self.on_cpu = setup.device.type == "cpu"

    @functools.cached_property
    def stem(self) -> Path:
        """Where the library is kept, but for its suffix."""
        return cache.folder() / f"{cache.key(self.program)}-{self.layout.groups}"

    def cached(self) -> Loop | None:
        """Return the loop that an earlier job has built, if there is one."""
        if not self.on_cpu:
            return None
        cxx()
        for kind in (VectorLibrary, InductorLibrary):
            if path := cache.find(self.stem, kind.suffix):
                try:
                    return self._loop(kind(path, self.threads))
                except OSError:
                    path.unlink(missing_ok=True)  # damaged: build it again
        return None

    def build(self, estimate: Callable[[], float]) -> Loop | None:
        """Build and check the loop, unless that would take longer than the eager `estimate`."""
        require_independent_steps(self.setup, self.program)
        eager_seconds = estimate()
        loaded = "torchbandit.engine.compiler.vector" in sys.modules
        build_seconds = VECTOR_PAYS_SECONDS_PER_OPERATION * len(self.program.calls)
        if eager_seconds < build_seconds + (0 if loaded else IMPORT_SECONDS):
            return None
        with _as_compile_error():
            if not self.on_cpu:
                if eager_seconds < GENERAL_PAYS_SECONDS:
                    return None
                return self._checked(StepLoop(self.setup, self.layout, self.program))
            with tempfile.TemporaryDirectory(dir=cache.folder()) as scratch:
                return self._build_library(Path(scratch) / "loop.so", eager_seconds)

    def _build_library(self, path: Path, eager_seconds: float) -> Loop | None:
        from torchbandit.engine.compiler import lanes, vector

        kind: type[Library] = VectorLibrary
        try:
            if self.setup.env.arms > FEW_ARMS:
                raise lanes.UnsupportedError("many arms")
            vector.build(self.program, self.layout.groups, cxx(), path)
        except lanes.UnsupportedError:
            if eager_seconds < GENERAL_PAYS_SECONDS:
                return None
            from torchbandit.engine.compiler import inductor

            kind = InductorLibrary
            log.info("Compiling. This takes some seconds, and only once.")
            inductor.build(self.program, self.layout.groups, cxx(), path)
        loop = self._checked(self._loop(kind(path, self.threads)))
        cache.store(path, self.stem, kind.suffix)
        return loop

    def _loop(self, library: Library) -> Loop:
        return LibraryLoop(self.setup, self.layout, self.program, library, self.threads)

    def _checked(self, loop: Loop) -> Loop:
        """Return `loop` if its first steps leave nearly all runs as eager steps do."""
        wait = min(self.setup.delay + self.setup.update_every - 1, MAX_CHECKED_WAIT)
        size, steps = self.layout.size, min(self.setup.steps, wait + CHECKED_STEPS)
        states = []
        for way in (EagerLoop(self.setup, self.layout), loop):
            with self.setup.seeded():
                block = Block(self.setup, self.layout, compiled=True)
                way.advance(block, 0, steps, None)
            states.append(block.tensors())
        for spec in self.program.carried:
            eager, compiled = (state[spec.name].detach().double() for state in states)
            scale = eager.nan_to_num(0, 0, 0).abs().mean().item() if eager.numel() else 0
            close = torch.isclose(eager, compiled, rtol=1e-3, atol=1e-3 * scale, equal_nan=True)
            agree = close.reshape(size if spec.shape[:1] == (size,) else 1, -1).all(1)
            # Rounding may flip a choice, after which that run goes its own way.
            if (~agree).sum() > 0.02 * len(agree):
                raise CompileError(f"{spec.name} differs between eager and compiled steps")
        return loop


def kept_eager_by(setup: Setup) -> str | None:
    """Return the name of a class in `setup` that says that it is not to be compiled."""
    modules = (*setup.env.modules(), *setup.policy.modules())
    return next((type(m).__name__ for m in modules if not getattr(m, "compiles", True)), None)


def cxx() -> str:
    """Return the path of the C++ compiler."""
    if os.name != "posix":
        raise CompileError("compiling needs Linux or macOS")
    name = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    path = shutil.which(name)
    if path is None:
        raise CompileError(f"there is no C++ compiler ({name} was not found; CXX names another)")
    return path


@contextmanager
def _as_compile_error() -> Iterator[None]:
    """Keep the compilers' warnings and tracebacks from users, who can do nothing about them."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except CompileError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:200]
        raise CompileError(f"the compiler failed ({type(error).__name__}: {first_line})") from error
