"""Columns that are already in memory: those of a data frame or a dict."""

from collections.abc import Iterable, Mapping, Sized
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from torchbandit.core.errors import InputError
from torchbandit.data.source import Source, Texts

NUMERIC = "biuf"


class Arrays(Source):
    """Named lists, arrays, tensors or series of one length."""

    def __init__(self, name: str, columns: list[tuple[Any, Any]]) -> None:
        self.name = name
        self.names = [str(key) for key, _ in columns]
        self._given = [self._sized(place, cells) for place, (_, cells) in enumerate(columns)]
        # A column that nobody asks for may hold anything.
        self._columns: dict[int, np.ndarray] = {}
        self.rows = len(self._given[0]) if columns else 0
        for key, cells in zip(self.names, self._given, strict=True):
            if len(cells) != self.rows:
                raise InputError(
                    f'The columns of {name} differ in length: "{self.names[0]}" has '
                    f'{self.rows:,} rows, and "{key}" has {len(cells):,}.'
                )

    def plain(self, column: int, decimal: str | None) -> np.ndarray:
        cells = self._cells(column)
        if cells.dtype.kind in NUMERIC:
            values = cells.astype(np.float64)
        else:
            values = np.array([cell if isinstance(cell, float) else np.nan for cell in cells])
        values[np.isinf(values)] = np.nan
        return values

    def rest(self, column: int, decimal: str | None, rows: int | None = None) -> Texts:
        return _texts(self._cells(column)[:rows][np.isnan(self.plain(column, decimal)[:rows])])

    def texts(self, column: int, rows: int | None = None) -> Texts:
        return _texts(self._cells(column)[:rows])

    def vectors(self, column: int) -> np.ndarray | None:
        cells = self._array(column)
        return cells if cells.ndim == 2 else None

    def row_name(self, row: int) -> str:
        return f"row {row + 1} (position {row})"

    def _what(self, column: int) -> str:
        return f'Column "{self.names[column]}" of {self.name}'

    def _sized(self, column: int, cells: Any) -> Any:
        several = isinstance(cells, Iterable) and getattr(cells, "ndim", None) != 0
        if not several or isinstance(cells, str | bytes | Mapping | set):
            raise InputError(f"{self._what(column)} must be a list or an array, not {cells!r:.60}.")
        if hasattr(cells, "toarray"):  # one of SciPy's sparse matrices
            return cells.toarray()
        return cells if isinstance(cells, Sized) else list(cells)

    def _cells(self, column: int) -> np.ndarray:
        if (cells := self._array(column)).ndim > 1:
            raise InputError(
                f"{self._what(column)} has {cells.shape[1]} numbers in each row, where one value "
                "is needed."
            )
        return cells

    def _array(self, column: int) -> np.ndarray:
        if column not in self._columns:
            self._columns[column] = _array(self._what(column), self._given[column])
        return self._columns[column]


def _array(what: str, cells: Any) -> np.ndarray:
    """Return `(rows,)` values of any kind, or `(rows, size)` numbers."""
    try:
        array = _converted(cells)
        if array.dtype == object and array.ndim == 1 and np.ndim(array[0]):
            array = np.stack(list(array))
    except ValueError:
        raise InputError(f"{what} holds lists that differ in length.") from None
    if array.dtype.kind in "cV" or isinstance(array[0], Mapping | set):
        raise InputError(f"{what} must hold real numbers or text, not {array[0]!s:.60}.")
    if array.ndim == 1 or array.size == len(array):
        return array.reshape(-1)
    if array.dtype == object and all(x is None or isinstance(x, Real) for x in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in NUMERIC or not array.size:
        raise InputError(
            f"{what} has several values in each row, so they must be numbers. Give text as a "
            "column of its own, in a dict or a data frame."
        )
    return array.reshape(len(array), -1)


def _converted(cells: Any) -> np.ndarray:
    if isinstance(cells, Tensor):
        cells = cells.detach().cpu().to_dense()
        return (
            cells.float() if cells.is_floating_point() and cells.itemsize < 4 else cells
        ).numpy()
    if isinstance(cells, np.ma.MaskedArray):
        return np.array(cells.tolist(), dtype=object)
    if hasattr(cells, "__array__"):
        return np.asarray(cells)
    cells = [cell.tolist() if isinstance(cell, Tensor) else cell for cell in cells]
    # NumPy would turn the numbers beside a string into text, and round large ids beside a float.
    if any(isinstance(cell, str) or (isinstance(cell, int) and cell > 2**53) for cell in cells):
        return np.array(cells, dtype=object)
    return np.array(cells)


def _texts(cells: np.ndarray) -> Texts:
    if cells.dtype != object:
        distinct = np.unique(cells)
        return Texts(np.searchsorted(distinct, cells), [_text(cell) for cell in distinct])
    seen: dict[str, int] = {}
    codes = (seen.setdefault(_text(cell), len(seen)) for cell in cells)
    return Texts(np.fromiter(codes, np.int64, len(cells)), list(seen))


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    text = str(cell)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text
