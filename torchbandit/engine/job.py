"""A job: the runs of one setup, taken through all steps in rounds."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from torchbandit.core.errors import BanditError
from torchbandit.engine import processes
from torchbandit.engine.answers import has_fixed_budget
from torchbandit.engine.arm_trace import ArmTrace
from torchbandit.engine.block import Block
from torchbandit.engine.curves import Curves
from torchbandit.engine.metrics import SUMS
from torchbandit.engine.outcome import Entry, Outcome
from torchbandit.engine.plan import Compile, choose_loop
from torchbandit.engine.ranks import shares_by_rank
from torchbandit.engine.setup import Layout, Setup
from torchbandit.engine.tally import Tally

# All blocks take a round of steps before any takes the next, so that the curves grow as the job
# goes. A round should be short enough to report progress and to notice Ctrl-C.
ROUND_SECONDS = 0.5
FIRST_ROUND_CELLS = 2**22
COMPILED_SPEED = 32
MAX_ROUND_ROWS = 250


class Job:
    """Compiles if that is called for, and creates all runs. Use it within `setup.seeded()`.

    Args:
        entries: One for each of the setup's settings.
        layout: The shape of the blocks, if it is not to be chosen.
    """

    def __init__(
        self, setup: Setup, entries: Sequence[Entry], compile: Compile, layout: Layout | None = None
    ) -> None:
        self.setup, self.entries = setup, entries
        with setup.seeded():
            self.loop = loop = choose_loop(setup, compile, layout)
        self.blocks = [
            Block(setup, loop.layout, run, setting, loop.compiled)
            for setting in range(0, setup.settings, loop.layout.groups)
            for run in setup.own_runs[:: loop.layout.width]
        ]
        self.curves = Curves(setup, self.blocks)
        self.trace = ArmTrace(setup) if setup.runs == 1 else None

    def run(self, after_round: Callable[[], None] = lambda: None) -> list[Outcome]:
        """Take the remaining steps."""
        setup, threads = self.setup, min(self.loop.threads, len(self.blocks))
        cells = setup.runs * setup.settings * setup.env.arms
        speed = COMPILED_SPEED if self.loop.compiled else 1
        length = max(1, min(FIRST_ROUND_CELLS * speed // cells, 64))
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            while (start := self.curves.steps) < setup.steps:
                began, end = time.perf_counter(), self._round_end(start, length)
                self._round(end, pool.map if threads > 1 else map)
                pace = (end - start) / max(time.perf_counter() - began, 1e-9)
                length = min(processes.gather(max(1, min(8 * length, int(ROUND_SECONDS * pace)))))
                after_round()
        if self.trace is not None:  # The only run is the leader's.
            self.trace.noted = processes.gather(self.trace.noted)[0]
        return self.outcomes(self._totals(), self._ranks(), self._lower_bound())

    def outcomes(
        self,
        totals: dict[str, np.ndarray] | None = None,
        ranks: dict[str, np.ndarray] | None = None,
        lower_bound: float | None = None,
    ) -> list[Outcome]:
        """Return the results up to the last step that all runs have taken."""
        rows = len(self.setup.rows_between(0, self.curves.steps))
        noted = {} if self.trace is None else self.trace.noted
        return [
            Outcome(
                **vars(entry),
                compiled=self.loop.compiled,
                curves=self.curves.columns(setting),
                arms={name: values[setting, :rows] for name, values in noted.items()},
                totals={name: values[setting] for name, values in (totals or {}).items()},
                ranks={name: values[setting] for name, values in (ranks or {}).items()},
                fixed_budget=has_fixed_budget(self.setup.policy),
                lower_bound=lower_bound,
            )
            for setting, entry in enumerate(self.entries)
        ]

    def _round_end(self, start: int, length: int) -> int:
        rows = MAX_ROUND_ROWS if self.trace is None else 1
        last_row_end = (start // self.setup.row_steps + rows) * self.setup.row_steps
        return min(start + length, last_row_end, self.setup.steps)

    def _round(self, end: int, each: Callable[..., Any]) -> None:
        setup, start = self.setup, self.curves.steps
        parts = each(lambda block: self.loop.advance(block, start, end, self.trace), self.blocks)
        tally = Tally(setup.settings, len(setup.rows_between(start, end)), len(SUMS))
        tally = tally.of(self.blocks, parts)
        for entry, mean in zip(self.entries, tally.mean, strict=True):
            if not np.isfinite(mean).all():
                raise BanditError(
                    f"Something went wrong by step {end:,}: {entry.label} had NaN scores or no "
                    f"arm to choose, or {type(setup.env).__name__} gave a reward or mean that is "
                    "not a finite number within its bounds."
                    + " Compiled code reports an index out of range this way too; compile=false "
                    "shows where." * self.loop.compiled
                )
        self.curves.add(end, tally, self.blocks)

    def _totals(self) -> dict[str, np.ndarray]:
        setup, first = self.setup, self.setup.own_runs.start
        shape = (setup.settings, len(setup.own_runs))
        own: dict[str, np.ndarray] = {}
        for block in self.blocks:
            runs, settings = block.runs, block.settings
            place = np.s_[settings.start : settings.stop, runs.start - first : runs.stop - first]
            for name, column in block.totals(setup.steps).items():
                values = block.counted(column)[..., 0].cpu().numpy()
                if name not in own:
                    own[name] = np.empty(shape, values.dtype)
                own[name][place] = values
        parts = [part for part in processes.gather(own) if part]  # A process may have no runs.
        return {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}

    def _lower_bound(self) -> float | None:
        """Return Lai and Robbins's C, if all runs have the same one.

        Over problems that are drawn at random its average says nothing: C grows like 1 / gap, so
        the closest tie among the runs decides it, and its expectation is usually infinite.
        """
        bounds = (block.env.lower_bound() for block in self.blocks)
        own = [[math.nan] * 2 if c is None else [c.min().item(), c.max().item()] for c in bounds]
        ends = np.array([pair for part in processes.gather(own) for pair in part])
        low, high = float(ends.min()), float(ends.max())
        return high if 0 < low <= high < low * (1 + 1e-9) else None

    def _ranks(self) -> dict[str, np.ndarray]:
        return shares_by_rank(self.setup, self.blocks, self.curves.uneven)
