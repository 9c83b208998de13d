"""CSV and TSV files.

DuckDB reads the cells, with nothing left to its guesses. It does not tell where a row stands, so
for a message Python's csv module goes through the file.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from torchbandit.core.errors import InputError
from torchbandit.data.database import SMALL_BYTES, Scanned, UnreadableError
from torchbandit.data.files import File
from torchbandit.data.layout import Record, find_layout, records

CSV = """read_csv($1, delim = $2, compression = $3, skip = {skip}, columns = {{{columns}}},
    auto_detect = false, header = false, quote = '"', escape = '"', hive_partitioning = false,
    max_line_size = 2000000, buffer_size = 4000000 {options})"""
# For blank rows of spaces and for mixed line ends. It would also let ragged rows pass.
LENIENT = ", strict_mode = false, null_padding = true, parallel = false"
# Most rows show by their first letter that they are not blank.
FILLED = r"if(c0 >= '!' AND c0 < '~', true, regexp_matches(concat({}), '[^\s\pZ]'))"


class Delimited(Scanned):
    """A file of rows whose cells a comma, semicolon, tab or bar separates."""

    def __init__(self, file: File, header: bool | None) -> None:
        super().__init__(file)
        self._layout = find_layout(file, header)
        self.names, self.notation = self._layout.names, self._layout.notation
        self._options, self._blank_rows = "", True
        try:
            self._open()
        except UnreadableError:
            rows = self._count_even_rows()
            self._options = LENIENT
            self._open()
            if rows != self.rows:
                raise

    def scan(self, columns: Sequence[int]) -> tuple[str, list[Any]]:
        every = range(len(self.names))
        source = CSV.format(
            skip=self._layout.skip,
            columns=", ".join(f"c{n}: 'VARCHAR'" for n in every),
            options=self._options,
        )
        cells = ", ".join(f"c{n}" for n in every)
        sql = f"SELECT {', '.join(f'c{n}' for n in columns)} FROM {source}"
        parameters = [self.file.pattern, self._layout.separator, self.file.compression]
        return f"{sql} WHERE {FILLED.format(cells)}", parameters

    def row_name(self, row: int) -> str:
        record = next(itertools.islice(self._records(), row, None), None)
        return f"row {row + 1} of the data" if record is None else record.name()

    def _open(self) -> None:
        if self.file.size <= SMALL_BYTES:
            self.rows = self.hold(range(len(self.names)))
        else:
            sql, parameters = self.scan([0])
            [(self.rows,)] = self.query(f"SELECT count(*) FROM ({sql})", parameters)

    def _records(self) -> Iterator[Record]:
        with self.file.text() as text:
            found = records(text, self._layout.separator)
            yield from (record for record in found if record.row > self._layout.skip)

    def _count_even_rows(self) -> int:
        """Count the rows, and refuse the first that does not have a cell for each column."""
        count, width = 0, len(self.names)
        for record in self._records():
            count += 1
            cells = record.cells
            if len(cells) < width or "".join(cells[width:]).strip():
                raise InputError(
                    f"{self.name}, {record.name()} has {len(cells)} cells, but the header has "
                    f"{width}."
                ) from None
        return count
