"""Merge the moments of blocks and processes into means with standard errors."""

from collections.abc import Iterable

import numpy as np

from torchbandit.engine import processes
from torchbandit.engine.block import Block


class Tally:
    """For each setting, the mean over runs of a `(rows, columns)` table, and its spread."""

    def __init__(self, settings: int, rows: int, columns: int) -> None:
        self.count = np.zeros((settings, 1, 1))
        self.mean, self.squares = np.zeros((2, settings, rows, columns))

    @np.errstate(invalid="ignore", over="ignore")
    def of(self, blocks: Iterable[Block], moments: Iterable[np.ndarray]) -> Tally:
        """Count the `(groups, rows, 3, columns)` moments of each block, in every process."""
        for block, groups in zip(blocks, moments, strict=True):
            reference, deviations, squares = np.moveaxis(groups[: len(block.settings)], 2, 0)
            count, place = len(block.runs), slice(block.settings.start, block.settings.stop)
            self._add(place, count, reference + deviations / count, squares - deviations**2 / count)
        total, *others = processes.gather(self)
        for other in others:
            total._add(slice(None), other.count, other.mean, other.squares)
        return total

    def error(self) -> np.ndarray:
        """Return the standard error of `mean`; NaN for a single run."""
        pairs = np.where(self.count > 1, self.count * (self.count - 1), np.nan)
        return np.sqrt(np.maximum(self.squares, 0) / pairs)

    def _add(
        self, place: slice, count: np.ndarray | int, mean: np.ndarray, squares: np.ndarray
    ) -> None:
        """The pairwise update of Chan, Golub and LeVeque."""
        known, shift = self.count[place], mean - self.mean[place]
        share = count / np.maximum(known + count, 1)
        self.squares[place] += squares + shift**2 * (known * share)
        self.mean[place] += shift * share
        self.count[place] += count
