"""Columns that are already in memory: those of a data frame or a dict."""

from collections.abc import Iterable, Mapping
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
        self._columns = [_array(f'Column "{key}" of {name}', cells) for key, cells in columns]
        self.rows = len(self._columns[0]) if columns else 0
        for key, cells in zip(self.names, self._columns, strict=True):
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
        cells = self._columns[column]
        return cells if cells.ndim == 2 else None

    def row_name(self, row: int) -> str:
        return f"row {row + 1} (position {row})"

    def _cells(self, column: int) -> np.ndarray:
        cells = self._columns[column]
        if cells.ndim > 1:
            raise InputError(
                f'Column "{self.names[column]}" of {self.name} has {cells.shape[1]} numbers in '
                "each row, where one value is needed."
            )
        return cells


def _array(what: str, cells: Any) -> np.ndarray:
    """Return `(rows,)` values of any kind, or `(rows, size)` numbers."""
    if isinstance(cells, str | bytes | Mapping | set) or not isinstance(cells, Iterable):
        raise InputError(f"{what} must be a list or an array, not {cells!r:.60}.")
    try:
        array = _converted(cells)
        if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
            array = np.stack(list(array))
    except ValueError:
        raise InputError(f"{what} holds lists that differ in length.") from None
    if array.ndim == 0:
        raise InputError(f"{what} must be a list or an array, not {cells!r:.60}.")
    if array.ndim == 1 or array.size == len(array):
        return array.reshape(-1)
    if array.dtype.kind not in NUMERIC or not array.size:
        raise InputError(f"{what} holds lists, so they must be lists of numbers.")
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
