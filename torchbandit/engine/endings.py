"""Averages per step over runs of which some have ended.

Such an average is a ratio, R = Σ x / Σ n, where a run has the sum x over the n steps that count.
By the delta method its variance is Σ (x - R n)² / (Σ n)², times k / (k - 1) for k runs with n > 0.
The loops give Σ x and Σ x² of all runs. A run that has ended still holds its last x, so its part
can be taken out of those, and put back with its own n.
"""

from collections.abc import Sequence

import numpy as np

from torchbandit.engine import processes
from torchbandit.engine.block import Block
from torchbandit.engine.metrics import SUMS
from torchbandit.engine.setup import Setup
from torchbandit.engine.tally import Tally


class Endings:
    """The runs that have ended before the last step of each of some `rows`, up to step `end`."""

    def __init__(self, setup: Setup, blocks: Sequence[Block], rows: range, end: int) -> None:
        self.setup, self.blocks, self.rows = setup, blocks, slice(rows.start, rows.stop)
        self.starts = np.arange(rows.stop) * setup.row_steps
        self.ends = np.minimum(self.starts + setup.row_steps, end)

    @np.errstate(invalid="ignore", divide="ignore")
    def per_step(self, name: str, in_row: bool, tally: Tally) -> np.ndarray:
        """Return the average of one of the `SUMS` and its error, `(2, settings, rows)`.

        It covers the steps of each row if `in_row`, and else all so far.
        """
        gone, cut_short = self._ended(name, in_row)
        mean, squares = (each[..., SUMS.index(name)] for each in (tally.mean, tally.squares))
        runs, steps = self.setup.runs, (self.ends - self.starts * in_row)[self.rows]
        k, x, xx = runs - gone[0], runs * mean - gone[1], squares + runs * mean**2 - gone[2]
        x, xx = x * (k > 0), xx * (k > 0)  # Rounding must not leave anything of no runs.
        going_on = np.stack([k, x, xx, k * steps, k * steps**2.0, x * steps])
        k, x, xx, n, nn, xn = going_on + cut_short
        ratio = x / n
        deviations = np.maximum(xx - 2 * ratio * xn + ratio**2 * nn, 0)
        return np.stack([ratio, np.sqrt(deviations * k / np.where(k > 1, k - 1, np.nan)) / n])

    def _ended(self, name: str, in_row: bool) -> tuple[np.ndarray, np.ndarray]:
        """Sum 1, x, x², n, n² and x n over the ended runs, and over those of them with n > 0."""
        size = len(self.ends) + 1  # The last place is for the runs that go on.
        sums = np.zeros((2, 6, self.setup.settings, size))
        for block in self.blocks:
            assert block.metrics.lengths is not None
            lengths = block.counted(block.metrics.lengths)[0, :, 0].cpu().numpy()
            row = np.searchsorted(self.ends, lengths, side="right")
            n = (lengths - row * self.setup.row_steps * in_row).astype(np.float64)
            values = block.counted(getattr(block.metrics, name))[..., 0].cpu().numpy()
            for setting, x in zip(block.settings, values, strict=True):
                for place, term in enumerate((np.ones_like(x), x, x * x, n, n * n, x * n)):
                    sums[0, place, setting] += np.bincount(row, term, size)
                    sums[1, place, setting] += np.bincount(row, term * (n > 0), size)
        gone, cut_short = np.sum(processes.gather(sums), 0)
        counted = cut_short if in_row else cut_short.cumsum(-1)
        return gone.cumsum(-1)[..., self.rows], counted[..., self.rows]
