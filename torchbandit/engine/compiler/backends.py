"""The ways to compile a step, and which of them suit a simulation."""

import functools
import itertools
import math

from torchbandit.engine import layouts
from torchbandit.engine.compiler.cuda.driver import WARP, ThreadLibrary
from torchbandit.engine.compiler.cuda.graphs import GraphLibrary
from torchbandit.engine.compiler.libraries import WIDTH, Library, NestLibrary, TileLibrary
from torchbandit.engine.compiler.program import Program
from torchbandit.engine.compiler.trials import steady_program
from torchbandit.engine.setup import Layout, Setup

TRIED_RUNS = 256
SECONDS_PER_OPERATION = 0.0025


class Backend:
    """One way to compile the step of `setup`, for blocks of the given `layout` or its own.

    Its compiler takes a second to import, so only `build` does that.

    Attributes:
        multiple: How many runs it takes at a time.
        saves: About the share of the eager time that it saves.
    """

    name: str
    multiple = 1
    saves = 0.7

    def __init__(self, setup: Setup, layout: Layout | None) -> None:
        self.setup, self.given = setup, layout

    @functools.cached_property
    def layout(self) -> Layout:
        return self.given or layouts.compiled(self.setup, self.multiple)

    @functools.cached_property
    def program(self) -> Program:
        """The recorded step. Reading this raises `CompileError` if there is none."""
        return steady_program(self.setup, self.recorded())

    def recorded(self) -> Layout:
        """Return the layout of the block whose step is recorded."""
        return self.layout

    def tried(self) -> Layout:
        """Return the layout of the block on which new code is compared with eager steps."""
        width, groups = self.layout
        most = math.ceil(TRIED_RUNS / groups / self.multiple) * self.multiple
        return Layout(min(width, most), groups)

    def price(self) -> float:
        """Return about how many seconds a build and its trial take."""
        return SECONDS_PER_OPERATION * len(self.program.calls)

    def build(self) -> bytes:
        """Return the code, or raise `UnsupportedError`."""
        raise NotImplementedError

    def load(self, code: bytes) -> Library:
        raise NotImplementedError


class Unrolled(Backend):
    """Knows the axis of runs by its size, so it records a block of a size that nothing else has."""

    saves = 0.95
    # With more, loops along the arms beat unrolled code, which outgrows registers and caches.
    most_arms: int

    def price(self) -> float:
        return super().price() * (1 + self.setup.env.arms / 30)

    def recorded(self) -> Layout:
        setup = self.setup
        taken = layouts.sizes(setup) | {setup.env.arms, min(setup.delay, setup.steps) + 1}
        # No product of other sizes is a prime.
        primes = (n for n in itertools.count(47) if all(n % k for k in range(2, n)))
        runs = next(n for n in primes if n not in taken)
        return Layout(runs) if self.layout.groups == 1 else Layout(1, runs)


class Tiles(Unrolled):
    name, multiple, most_arms = "tiles", WIDTH, 8 * WIDTH

    def build(self) -> bytes:
        from torchbandit.engine.compiler.tiles import kernel

        return kernel.build(self.program)

    def load(self, code: bytes) -> Library:
        return TileLibrary(self.program, code)


class Nests(Backend):
    name = "nests"

    def recorded(self) -> Layout:
        return Layout(1)

    def build(self) -> bytes:
        from torchbandit.engine.compiler.nests import kernel

        return kernel.build(self.program)

    def load(self, code: bytes) -> Library:
        return NestLibrary(self.program, code)


class Threads(Unrolled):
    name, multiple, most_arms = "threads", WARP, 128

    def build(self) -> bytes:
        from torchbandit.engine.compiler.cuda import threads

        return threads.build(self.program.on_host())

    def load(self, code: bytes) -> Library:
        return ThreadLibrary(self.program, code, self.setup.row_steps)


class Graphs(Backend):
    name = "graphs"

    def tried(self) -> Layout:
        return self.layout

    def build(self) -> bytes:
        return b"A graph is captured anew by each job."

    def load(self, code: bytes) -> Library:
        return GraphLibrary(self.program, self.layout.groups)


def suited(setup: Setup, layout: Layout | None) -> list[Backend]:
    """Return the back ends to try, the fastest first."""
    unrolled, general = (Tiles, Nests) if setup.device.type == "cpu" else (Threads, Graphs)
    fits = layout is None or layout.width % unrolled.multiple == 0
    kinds = [unrolled, general] if fits and setup.env.arms <= unrolled.most_arms else [general]
    return [kind(setup, layout) for kind in kinds]
