"""Parquet and JSON Lines, whose values say what they are."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from torchbandit.core.errors import InputError
from torchbandit.data.database import SMALL_BYTES, Scanned, UnreadableError
from torchbandit.data.files import File

NUMBER_TYPES = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\S*\)")
PARQUET = "read_parquet($1, hive_partitioning = false)"
OBJECTS = "read_json_objects($1, format = $2, compression = $3, hive_partitioning = false)"


class Structured(Scanned):
    """A file in which a cell can be a list of numbers, such as an embedding."""

    def vectors(self, column: int) -> np.ndarray | None:
        if self.is_typed(column):
            return None
        [(first,)] = self.query(f"SELECT c{column} FROM held LIMIT 1")
        if not re.fullmatch(r"\[[-+.,\deE\s]+\]", first or ""):
            return None
        size, cell = first.count(",") + 1, f"TRY_CAST(c{column} AS DOUBLE[])"
        wrong = f"len({cell}) IS DISTINCT FROM {size}"
        [(row,)] = self.query(f"SELECT min(rowid) FROM held WHERE {wrong}")
        if row is not None:
            raise InputError(
                f'{self.name}, {self.row_name(row)}, column "{self.names[column]}": this is not '
                f"a list of {size} numbers, as in the first row."
            )
        [values] = self.arrays(f"SELECT coalesce(unnest({cell}), 'nan') FROM held")
        return values.reshape(self.rows, size)


class Parquet(Structured):
    """A Parquet file."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        schema = self.query(f"DESCRIBE FROM {PARQUET}", [file.pattern])
        self.names = [column[0] for column in schema]
        self._typed = [bool(NUMBER_TYPES.fullmatch(column[1])) for column in schema]
        [(self.rows,)] = self.query(f"SELECT count(*) FROM {PARQUET}", [file.pattern])

    def is_typed(self, column: int) -> bool:
        return self._typed[column]

    def scan(self, columns: Sequence[int]) -> tuple[str, list[Any]]:
        cells = (f"#{n + 1}{'' if self._typed[n] else '::VARCHAR'} AS c{n}" for n in columns)
        return f"SELECT {', '.join(cells)} FROM {PARQUET}", [self.file.pattern]


class JsonLines(Structured):
    """An object per line, or one list of objects. A key that an object lacks is an empty cell."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        with file.text() as text:
            self._list = text.read(4096).lstrip().startswith("[")
        layout = "array" if self._list else "newline_delimited"
        self._parameters = [file.pattern, layout, file.compression]
        try:
            shapes = self.query(
                f"SELECT json_keys(json), count(*) FROM {OBJECTS} GROUP BY 1 ORDER BY 2 DESC, 1",
                self._parameters,
            )
        except UnreadableError:
            self._name_the_bad_line()
            raise
        for keys, _ in shapes:
            if not keys:
                self._name_the_bad_line()
                raise InputError(f'Each row of {self.name} must be an object, such as {{"a": 1}}.')
            if len(set(keys)) < len(keys):
                twice = next(key for key in keys if keys.count(key) > 1)
                raise InputError(f'A row of {self.name} has the key "{twice}" twice.')
        self.names = list(dict.fromkeys(key for keys, _ in shapes for key in keys))
        self.rows = sum(count for _, count in shapes)
        if self.rows and file.size <= SMALL_BYTES:
            self.rows = self.hold(range(len(self.names)))

    def scan(self, columns: Sequence[int]) -> tuple[str, list[Any]]:
        # As JSON pointers, so that a key with a dot or a slash is not taken for a path.
        keys = ["/" + self.names[n].replace("~", "~0").replace("/", "~1") for n in columns]
        cells = ", ".join(f"cells[{place}] AS c{n}" for place, n in enumerate(columns, start=1))
        rows = f"SELECT json_extract_string(json, $4::VARCHAR[]) AS cells FROM {OBJECTS}"
        return f"SELECT {cells} FROM ({rows})", [*self._parameters, keys]

    def row_name(self, row: int) -> str:
        found = None if self._list else next(itertools.islice(self._lines(), row, None), None)
        return f"object {row + 1}" if found is None else f"line {found[0]}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.file.text() as text:
            yield from ((n, line) for n, line in enumerate(text, start=1) if line.strip())

    def _name_the_bad_line(self) -> None:
        for number, line in () if self._list else self._lines():
            try:
                row = json.loads(line)
            except ValueError, RecursionError:
                row = None
            if not (row and isinstance(row, dict)):
                raise InputError(
                    f"{self.name}, line {number}: each line must be one whole JSON object, such "
                    f'as {{"a": 1}}, not {line.strip():.60}'
                ) from None
