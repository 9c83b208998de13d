"""The curves of a job, as they grow."""

from collections.abc import Sequence

import numpy as np

from torchbandit.engine import processes
from torchbandit.engine.block import Block
from torchbandit.engine.endings import Endings
from torchbandit.engine.metrics import SUMS
from torchbandit.engine.setup import Setup
from torchbandit.engine.tally import Tally

# Each curve is one of the `SUMS`, divided by the steps of its row, by all steps, or by nothing.
CURVES = {
    "reward": ("row_reward", "row"),
    "optimal_rate": ("row_optimal", "row"),
    "regret": ("regret", None),
    "total_reward": ("reward", None),
    "mean_reward": ("reward", "all"),
    "mean_optimal_rate": ("optimal", "all"),
}


class Curves:
    """The mean over runs of each of the `SUMS`, and its standard error, for each row so far.

    Attributes:
        steps: How many steps all runs have taken.
        uneven: Whether some runs end early. An average then counts only the steps of runs that
            were still going on, and is NaN if there were none.
        table: `(2, settings, len(SUMS), rows)`: the means, then their errors. If `uneven`, it has
            the finished `CURVES` in place of the `SUMS`.
    """

    def __init__(self, setup: Setup, blocks: Sequence[Block]) -> None:
        self.setup = setup
        self.steps = 0
        self.uneven = any(processes.gather(any(b.metrics.lengths is not None for b in blocks)))
        rows = len(setup.rows_between(0, setup.steps))
        self.table = np.zeros((2, setup.settings, len(CURVES if self.uneven else SUMS), rows))

    def add(self, end: int, tally: Tally, blocks: Sequence[Block]) -> None:
        """Take the rows from the last call's end up to step `end`."""
        rows = self.setup.rows_between(self.steps, end)
        both = np.stack([tally.mean, tally.error()]).swapaxes(2, 3)
        if self.uneven:
            endings, curves = Endings(self.setup, blocks, rows, end), []
            for name, per in CURVES.values():
                sums = both[:, :, SUMS.index(name)]
                curves.append(sums if per is None else endings.per_step(name, per == "row", tally))
            both = np.stack(curves, 2)
        self.table[..., rows.start : rows.stop] = both
        self.steps = end

    def columns(self, setting: int) -> dict[str, np.ndarray]:
        """Return `step`, and each of the `CURVES` with its `_se`. The last row may be short."""
        rows = len(self.setup.rows_between(0, self.steps))
        step = np.minimum(np.arange(1, rows + 1) * self.setup.row_steps, self.steps)
        divisors: dict[str | None, np.ndarray | int] = {
            "row": np.diff(step, prepend=0),
            "all": step,
            None: 1,
        }
        columns = {"step": step}
        for place, (curve, (name, per)) in enumerate(CURVES.items()):
            if self.uneven:
                both = self.table[:, setting, place, :rows].copy()
            else:
                both = self.table[:, setting, SUMS.index(name), :rows] / divisors[per]
            columns[curve], columns[f"{curve}_se"] = both
        return columns
