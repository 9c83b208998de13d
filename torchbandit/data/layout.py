"""Find the separator and the header in the first rows of a CSV file."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from torchbandit.core.errors import InputError
from torchbandit.data.files import File
from torchbandit.data.numerals import Notation, is_missing, is_numeral

# Where two fit equally well, commas are the likelier to be within the cells.
SEPARATORS = "\t;|,"
HEAD_LINES = 200
HEAD_CHARACTERS = 2**22


class Record(NamedTuple):
    """A row that is not blank, with its number in a spreadsheet and its first line's."""

    row: int
    line: int
    cells: list[str]

    def filled(self) -> list[str]:
        """Return the cells that are not empty."""
        return [cell for cell in self.cells if cell.strip()]

    def name(self) -> str:
        """Say where the user finds it."""
        return f"row {self.row}" + (f" (line {self.line})" if self.line != self.row else "")


@dataclass(frozen=True)
class Layout:
    """How a CSV file is written.

    Attributes:
        names: Of the columns; "" for one without.
        first: The first row of data.
        spaced: Whether several spaces stand before a quoted cell.
    """

    separator: str
    names: list[str]
    first: Record
    spaced: bool
    notation: Notation


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Yield the rows that are not blank."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for row, cells in enumerate(reader, start=1):
        if "".join(cells).strip():
            yield Record(row, line, cells)
        line = reader.line_num + 1


def find_layout(file: File, header: bool | None) -> Layout:
    """Read the start of a file. `header` is as in `read`."""
    with file.text() as text:
        lines = list(_head(text))
    if any("\0" in line for line in lines):
        raise InputError(f"{file.name} is not UTF-8 text: it has zero bytes. Save it as CSV UTF-8.")
    readings = {mark: _sample(lines, mark) for mark in SEPARATORS}
    separator = max(SEPARATORS, key=lambda mark: _fit(readings[mark]))
    if not _fit(readings[separator]):
        separator = ","
    rows = readings[separator]
    if not rows:
        raise InputError(f"{file.name} has no rows.")
    width = _width(rows)
    start = next((n for n in range(len(rows) - 1) if not _is_title(rows[n:], width)), -1)
    first, *rows = rows[start:]
    notation = Notation.shown_by((cell for row in rows for cell in row.cells), separator)
    names = [cell.strip() for cell in first.cells]
    if header is None:
        if len(names) > 1 and names == [str(n) for n in range(len(names))]:
            raise InputError(
                f"{file.name}, {first.name()}: {', '.join(names):.40} may be the names of the "
                "columns or a row of numbers. Put a header of words, such as arm_0, in row 1."
            )
        values = (is_numeral(name) or name.lower() in ("true", "false") for name in names)
        header = names == ["", *map(str, range(len(names) - 1))] or not any(values)
    if header:
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    else:
        # A separator at the end of each row makes a column without a name or values.
        used = {n for row in (first, *rows) for n, cell in enumerate(row.cells) if cell.strip()}
        names = [f"column {n + 1}" * (n <= max(used)) for n in range(len(names))]
    if header and not rows:
        raise InputError(f"There are no rows of data in {file.name}.")
    spaced = any(f"{separator}  " in line and '  "' in line for line in lines)
    return Layout(separator, names, rows[0] if header else first, spaced, notation)


def _head(text: Iterable[str]) -> Iterator[str]:
    size = 0
    for number, line in enumerate(itertools.islice(text, HEAD_LINES)):
        yield line
        size += len(line)
        if size > HEAD_CHARACTERS and number > 10:
            return


def _sample(lines: list[str], separator: str) -> list[Record]:
    found: list[Record] = []
    with suppress(csv.Error):  # With the wrong separator, a wide row is one cell that is too long.
        found.extend(_records(lines, separator))
    return found


def _width(rows: list[Record]) -> int:
    """Return the most usual number of cells, and of equally usual ones the largest."""
    counts = Counter(len(row.cells) for row in rows)
    if len(rows) < 10 and len(counts) > 1:  # Titles can outnumber the rows of a short table.
        del counts[1]
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[Record]) -> float:
    """Return the share of rows that have the usual number of cells, if that is several."""
    width = _width(rows)
    # With one more, a stray quote that swallows all rows but the first is no perfect fit.
    return sum(len(row.cells) == width for row in rows) / (len(rows) + 1) if width > 1 else 0


def _is_title(rows: list[Record], width: int) -> bool:
    """Say whether the first of `rows` is something above the header.

    In doubt it is not. A title taken for the header soon gives an error, but a header taken for a
    title would cost a row.
    """
    first, below = rows[0], rows[1:]
    filled = first.filled()
    if re.fullmatch(r"sep=.?", filled[0].strip()):
        return True
    if all(map(is_numeral, filled)):
        return False
    if len(filled) == 1 and width > 1:
        return first.cells[1:] != filled or width > 2  # ",name" heads an index and a column
    if len(first.cells) == width and len(filled) >= width - 1 and not filled[0].startswith("#"):
        # Set apart, above a full row of words that has numbers below it.
        words = [cell for cell in below[0].filled() if not (is_numeral(cell) or is_missing(cell))]
        apart = below[0].row > first.row + 1
        return apart and len(words) == width and all(map(_has_number, below[1:] or below))
    header = next((row for row in below if len(row.filled()) > max(len(filled), width / 2)), None)
    if filled[0].startswith("#"):
        header = next((row for row in below if not row.cells[0].startswith("#")), None)
    if header is None or any(map(is_numeral, header.filled())):
        return False
    apart = header.row > first.row + 1
    short = len(filled) <= width / 2
    return _has_number(below[-1]) or apart or short or filled[0].startswith("# ")


def _has_number(row: Record) -> bool:
    return any(map(is_numeral, row.cells))
