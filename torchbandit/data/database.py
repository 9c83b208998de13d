"""Files as DuckDB reads them.

Columns are called c0, c1, ... and whatever a user wrote goes in as a parameter, never as SQL.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbandit.core.errors import InputError
from torchbandit.data.files import File
from torchbandit.data.source import Source, Texts

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A file up to this size is read once, whole. A larger one is read again for each request.
SMALL_BYTES = 2**24
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
# DuckDB's cast would take 1_000 for a number. It knows no decimal commas.
PLAIN = {
    ".": "CASE WHEN NOT contains({0}, '_') THEN TRY_CAST({0} AS DOUBLE) END",
    ",": "CASE WHEN NOT (contains({0}, '_') OR contains({0}, '.')) "
    "THEN TRY_CAST(replace({0}, ',', '.') AS DOUBLE) END",
    None: "CASE WHEN NOT (contains({0}, '_') OR contains({0}, '.')) "
    "THEN TRY_CAST({0} AS DOUBLE) END",
}


class UnreadableError(InputError):
    """DuckDB's complaint about a file, for which a reader may find a better one."""


def connect(file: File) -> DuckDBPyConnection:
    """Start a database in memory that can open this file and nothing else."""
    import duckdb

    # Each thread has buffers of its own, so memory would grow with the machine's cores.
    threads = 1 if file.size <= SMALL_BYTES else min(os.cpu_count() or 1, 4)
    database = duckdb.connect(config=SETTINGS | {"threads": threads})
    database.execute("SET allowed_paths = $1", [[str(file.path), file.pattern]])
    database.execute(
        "SET enable_progress_bar = false; SET enable_external_access = false; "
        "SET lock_configuration = true"
    )
    return database


class Scanned(Source):
    """A file whose columns are copied to a temporary table, `held`, while they are needed."""

    def __init__(self, file: File) -> None:
        self.file, self.name = file, file.name
        self._connection = connect(file)
        self._held: set[int] = set()

    def scan(self, columns: Sequence[int]) -> tuple[str, list[Any]]:
        """Return a query for some columns of every row, in order, and its parameters."""
        raise NotImplementedError

    def is_typed(self, column: int) -> bool:
        """Say whether `scan` gives the column as numbers, and not as text."""
        return False

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Return the rows of a query."""
        with self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    def arrays(self, sql: str, parameters: Sequence[Any] = ()) -> list[np.ndarray]:
        """Return the columns of a query."""
        with self._explained():
            found = self._connection.execute(sql, parameters).fetchnumpy()
        return list(map(np.asarray, found.values()))

    def hold(self, columns: Sequence[int], rows: int | None = None) -> int:
        """Read some columns, or their first `rows`, into `held`. Return the number of rows."""
        sql, parameters = self.scan(columns)
        limit = "" if rows is None else f"LIMIT {rows}"
        [(count,)] = self.query(f"CREATE OR REPLACE TEMP TABLE held AS {sql} {limit}", parameters)
        self._held = set(columns)
        return count

    @contextmanager
    def holding(self, columns: Sequence[int], rows: int | None = None) -> Iterator[None]:
        if self._held.issuperset(columns):
            yield
            return
        # Rows that were added since the file was opened are in no column, rather than in some.
        rows = min(rows or self.rows, self.rows)
        try:
            self.file.check_unchanged(self.hold(sorted(set(columns)), rows) == rows)
            yield
        finally:
            self._held = set()
            self.query("DROP TABLE IF EXISTS held")

    def plain(self, column: int, decimal: str | None) -> np.ndarray:
        select = f"SELECT coalesce({self._plain(column, decimal)}, 'nan') FROM"
        if column in self._held:
            [values] = self.arrays(f"{select} held")
        else:  # Holding the text would take three times the memory of the numbers.
            sql, parameters = self.scan([column])
            [values] = self.arrays(f"{select} ({sql}) LIMIT {self.rows}", parameters)
            self.file.check_unchanged(len(values) == self.rows)
        values[np.isinf(values)] = np.nan
        return values

    def rest(self, column: int, decimal: str | None, rows: int | None = None) -> Texts:
        return self._texts(column, rows, f"isfinite({self._plain(column, decimal)}) IS NOT TRUE")

    def texts(self, column: int, rows: int | None = None) -> Texts:
        return self._texts(column, rows, "true")

    def _plain(self, column: int, decimal: str | None) -> str:
        return (
            f"c{column}::DOUBLE" if self.is_typed(column) else PLAIN[decimal].format(f"c{column}")
        )

    def _texts(self, column: int, rows: int | None, condition: str) -> Texts:
        cells = (
            f"(SELECT rowid AS place, coalesce(c{column}::VARCHAR, '') AS cell FROM held "
            f"WHERE {condition} AND rowid < {rows or self.rows})"
        )
        with self.holding([column], rows):
            self.query(f"CREATE OR REPLACE TEMP TABLE kinds AS SELECT DISTINCT cell FROM {cells}")
            [spellings] = self.arrays("SELECT cell FROM kinds")
            # A join keeps no order. Putting its rows back here takes far less memory than sorting.
            places, found = self.arrays(
                f"SELECT place::UINTEGER, kinds.rowid::INTEGER FROM {cells} JOIN kinds USING (cell)"
            )
            self.query("DROP TABLE kinds")
        codes = np.full(self.rows, -1, np.int32)
        codes[places] = found
        return Texts(codes[codes >= 0], spellings.tolist())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].partition("Error: ")[2]
            raise UnreadableError(f"Cannot read {self.name}: {cause:.300}") from None
