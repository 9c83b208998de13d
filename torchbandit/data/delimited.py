"""CSV and TSV files.

DuckDB reads the cells, with nothing left to its guesses. It does not tell where a row stands, so
for a message, and for an irregular file, Python's csv module goes through the rows.
"""

import csv
import itertools
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchbandit.core.errors import InputError
from torchbandit.data.database import SMALL_BYTES, Scanned, UnreadableError, connect
from torchbandit.data.files import File
from torchbandit.data.layout import Record, find_layout

CSV = """read_csv($1, delim = $2, compression = $3, skip = {skip}, columns = {{{columns}}},
    auto_detect = false, header = false, quote = '"', escape = '"', hive_partitioning = false,
    max_line_size = 2000000, buffer_size = 4000000)"""
# Most rows show by their first letter that they are not blank.
FILLED = r"if(c0 >= '!' AND c0 < '~', true, regexp_matches(concat({}), '[^\s\pZ]'))"


class Delimited(Scanned):
    """A file of rows whose cells a comma, semicolon, tab or bar separates."""

    def __init__(self, file: File, header: bool | None) -> None:
        super().__init__(file)
        self._layout = find_layout(file, header)
        self.names, self.notation = self._layout.names, self._layout.notation
        if self._layout.spaced or not self._opens_as_it_is():
            self._connection = connect(copy := self._regular_copy())
            self._open(copy, skip=1)

    def scan(self, columns: Sequence[int]) -> tuple[str, list[Any]]:
        every = [f"c{n}" for n in range(len(self.names))]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in every)
        source, filled = CSV.format(skip=self._skip, columns=types), FILLED.format(", ".join(every))
        sql = f"SELECT {', '.join(every[n] for n in columns)} FROM {source} WHERE {filled}"
        return sql, [self._scanned.pattern, self._layout.separator, self._scanned.compression]

    def row_name(self, row: int) -> str:
        record = next(itertools.islice(self._records(strict=False), row, None), None)
        return f"row {row + 1} of the data" if record is None else record.name()

    def _opens_as_it_is(self) -> bool:
        """Try DuckDB, which refuses mixed line ends and rows of spaces, and can miscount titles."""
        first, width = self._layout.first, len(self.names)
        try:
            self._open(self.file, skip=first.row - 1)
            sql, parameters = self.scan(range(width))
            found = self.query(f"{sql} LIMIT 1", parameters)
        except UnreadableError:
            return False
        cells = [(cell or "").strip() for row in found for cell in row]
        return cells == [cell.strip() for cell in first.cells[:width]]

    def _open(self, file: File, skip: int) -> None:
        self._scanned, self._skip = file, skip
        if file.size <= SMALL_BYTES:
            self.rows = self.hold(range(len(self.names)))
        else:
            sql, parameters = self.scan([0])
            [(self.rows,)] = self.query(f"SELECT count(*) FROM ({sql})", parameters)

    def _records(self, strict: bool) -> Iterator[Record]:
        """Yield the rows of data. If `strict`, refuse a quote that may swallow other rows."""
        separator, first = self._layout.separator, self._layout.first
        spaces = re.compile(rf'(?<=") +(?=[{separator}\r\n]|$)')
        with self.file.text() as text:
            data = itertools.islice(text, first.line - 1, None)
            lines = (spaces.sub("", line) if '" ' in line else line for line in data)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            row, line = first.row, first.line
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        yield Record(row, line, cells)
                    row, line = row + 1, first.line + reader.line_num
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, {Record(row, line, []).name()}: a cell is too long, or has a "
                    f"quote that is not closed at its end ({error})."
                ) from None

    def _regular_copy(self) -> File:
        """Write the rows to a temporary file. Refuse one without a cell for each column."""
        folder, width = tempfile.mkdtemp(prefix="torchbandit-"), len(self.names)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with (path := Path(folder, "rows.csv")).open("w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=self._layout.separator)
            writer.writerow(range(width))
            for record in self._records(strict=True):
                cells = record.cells
                if "".join([*cells[width:], *self.names[len(cells) :]]).strip():
                    raise InputError(
                        f"{self.name}, {record.name()} has {len(cells)} "
                        f"cell{'s' * (len(cells) > 1)}, but the table has {width} columns."
                    )
                writer.writerow(cells[:width] + [""] * (width - len(cells)))
        return File(str(path))
