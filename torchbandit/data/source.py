"""What a table needs from each kind of input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from torchbandit.data.numerals import Notation


class Texts(NamedTuple):
    """Cells as they are written: the n-th is `spellings[codes[n]]`, and an empty one is ""."""

    codes: np.ndarray
    spellings: list[str]

    def counts(self) -> np.ndarray:
        """Return how many cells have each spelling."""
        return np.bincount(self.codes, minlength=len(self.spellings))


class Source:
    """Cells by row and column, both counted from 0.

    Attributes:
        name: What messages call it.
        names: Of the columns, as written. A column without one has "".
        notation: What is known of how it writes numbers.
    """

    name: str
    names: list[str]
    rows: int
    notation = Notation(".")

    def plain(self, column: int, decimal: str | None) -> np.ndarray:
        """Return a new float64 array of the cells that are plainly numbers, and NaN for the rest.

        This is for speed: any cell may be left to the rest, which `numerals` reads one by one.
        """
        raise NotImplementedError

    def rest(self, column: int, decimal: str | None, rows: int | None = None) -> Texts:
        """Return, in order, the cells that `plain` leaves among the first `rows`."""
        raise NotImplementedError

    def texts(self, column: int, rows: int | None = None) -> Texts:
        """Return the cells of a column, or of its first `rows`."""
        raise NotImplementedError

    def vectors(self, column: int) -> np.ndarray | None:
        """Return a `(rows, size)` array if each cell of a held column is a list of numbers."""
        return None

    def row_name(self, row: int) -> str:
        """Say where the user finds a row."""
        return f"row {row + 1}"

    @contextmanager
    def holding(self, columns: Sequence[int]) -> Iterator[None]:
        """Keep some columns at hand. Requests for them then need no pass over a file."""
        yield
