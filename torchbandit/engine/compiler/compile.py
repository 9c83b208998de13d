"""From a setup to a compiled loop that is known to do what eager steps do."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from torchbandit.core.errors import CompileError
from torchbandit.engine import layouts
from torchbandit.engine.block import Block
from torchbandit.engine.compiler import backends, budget, cache
from torchbandit.engine.compiler.backends import Backend
from torchbandit.engine.compiler.loops import CompiledLoop
from torchbandit.engine.compiler.program import UnsupportedError
from torchbandit.engine.compiler.trials import require_independent_steps
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.loop import Loop
from torchbandit.engine.setup import Layout, Setup

CHECKED_STEPS = 60
# Late feedback puts the first update off, and the check with it.
MAX_CHECKED_WAIT = 500
# What the cache holds for a step that a back end cannot do, so that no later job tries again.
UNSUPPORTED = b""


class Compiler:
    """Finds or builds the loop of `setup`, or raises `CompileError`. A given `layout` is kept."""

    def __init__(self, setup: Setup, layout: Layout | None = None) -> None:
        if name := kept_eager_by(setup):
            raise CompileError(f"{name} runs only eagerly")
        if os.name != "posix":
            raise CompileError("compiling needs Linux or macOS")
        self.setup, self.backends = setup, backends.suited(setup, layout)

    def cached(self) -> Loop | None:
        """Return the loop that an earlier job has built, if there is one."""
        while (code := cache.find(_name(self.backends[0]))) == UNSUPPORTED:
            self.backends.pop(0)
        with _as_compile_error():
            return None if code is None else self._loop(self.backends[0], code)

    def build(self, estimate: Callable[[], float]) -> Loop | None:
        """Build and check the loop, unless that would take longer than the eager `estimate`."""
        first = self.backends[0]
        require_independent_steps(self.setup, first.program)
        if not budget.pays(_name(first), first.saves * estimate(), first.price()):
            return None
        with _as_compile_error():
            while True:
                try:
                    return self._built(self.backends[0])
                except UnsupportedError as error:
                    if len(self.backends) == 1:
                        raise CompileError(f"the compiler does not know {error}") from None
                    cache.store(_name(self.backends.pop(0)), UNSUPPORTED)
                if loop := self.cached():
                    return loop

    def _built(self, backend: Backend) -> Loop:
        code = backend.build()
        loop = self._checked(self._loop(backend, code), backend)
        cache.store(_name(backend), code)
        return loop

    def _loop(self, backend: Backend, code: bytes) -> Loop:
        threads = layouts.threads(self.setup)
        return CompiledLoop(self.setup, backend.layout, backend.load(code), threads)

    def _checked(self, loop: Loop, backend: Backend) -> Loop:
        """Return `loop` if its first steps leave nearly all runs as eager steps do."""
        wait = min(self.setup.delay + self.setup.update_every - 1, MAX_CHECKED_WAIT)
        layout, steps = backend.tried(), min(self.setup.steps, wait + CHECKED_STEPS)
        states = []
        for way in (EagerLoop(self.setup, layout), loop):
            with self.setup.seeded():
                block = Block(self.setup, layout, compiled=True)
                way.advance(block, 0, steps, None)
            states.append(block.tensors())
        for spec in backend.program.carried:
            eager, compiled = (state[spec.name].detach().double() for state in states)
            scale = eager.nan_to_num(0, 0, 0).abs().mean().item() if eager.numel() else 0
            close = torch.isclose(eager, compiled, rtol=1e-3, atol=1e-3 * scale, equal_nan=True)
            runs = layout.size if close.shape[:1] == (layout.size,) else 1
            agree = close.reshape(runs, -1).all(1)
            # Rounding may flip a choice, after which that run goes its own way.
            if (~agree).sum() > 0.02 * len(agree):
                raise CompileError(f"{spec.name} differs between eager and compiled steps")
        return loop


def kept_eager_by(setup: Setup) -> str | None:
    """Return the name of a class in `setup` that says that it is not to be compiled."""
    modules = (*setup.env.modules(), *setup.policy.modules())
    return next((type(m).__name__ for m in modules if not getattr(m, "compiles", True)), None)


def _name(backend: Backend) -> str:
    """Return the name of the back end's code in the cache."""
    return f"{cache.key(backend.program)}.{backend.name}"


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
