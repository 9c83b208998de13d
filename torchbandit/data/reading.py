"""Choose the reader for a file or an object."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchbandit.core.errors import InputError, one_of
from torchbandit.data.arrays import Arrays
from torchbandit.data.delimited import Delimited
from torchbandit.data.files import File
from torchbandit.data.numerals import Notation
from torchbandit.data.source import Source
from torchbandit.data.structured import JsonLines, Parquet
from torchbandit.data.table import Table

# A bare comma means something else on the command line.
MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
OTHER_FORMATS = (".zip", ".bz2", ".xz", ".zst", ".tar", ".npy", ".npz", ".pkl", ".pt", ".feather")


def read(source: Any, decimal: str | None = None, header: bool | None = True) -> Table:
    """Open a table. Its columns are converted when they are asked for.

    >>> table = read({"Colour ": ["red", "blue", "Red"], "price": ["1,5", "2", "0,25"]})
    >>> table.numbers("price").tolist()
    [1.5, 2.0, 0.25]
    >>> table.features(["colour"])[1]
    ['Colour=blue', 'Colour=red']

    Args:
        source: The path of a CSV, TSV or JSON Lines file (each also as .gz) or of a Parquet file;
            a data frame; or a dict of columns.
        decimal: The decimal mark, "point" or "comma" (or "." or ","). None finds it out, or says
            that it cannot.
        header: Whether a CSV file names its columns. None: unless its first row is all numbers.
    """
    if isinstance(source, Table):
        return source
    one_of("decimal", decimal, (None, *MARKS))
    cells = _open(source, header)
    if decimal is not None:
        cells.notation = Notation(MARKS[decimal], sure=True, stated=True)
    return Table(cells)


def _open(source: Any, header: bool | None) -> Source:
    if isinstance(source, Mapping):
        return Arrays("the table", list(source.items()))
    if hasattr(source, "columns") and hasattr(source, "to_numpy"):
        by_name = ((name, source[name]) for name in source.columns)
        # Only items() tells apart two columns of a pandas frame that have the same name.
        return Arrays("the data frame", list(getattr(source, "items", lambda: by_name)()))
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "A table must be a file's path, a data frame or a dict of columns, not "
            f"{'None' if source is None else f'a {type(source).__name__}'}."
        )
    file = File(os.fspath(source))
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq"):
        return Parquet(file)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLines(file)
    if suffix in WORKBOOKS:
        raise InputError(f"{file.name} is a workbook. Save its sheet as CSV UTF-8.")
    if suffix in OTHER_FORMATS:
        raise InputError(
            f"{file.name} is a {suffix} file. A table must be CSV, TSV or JSON Lines (each also "
            "as .gz), or Parquet."
        )
    return Delimited(file, header)
