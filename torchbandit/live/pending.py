"""The decisions that wait for their rewards."""

from typing import Any

import numpy as np

from torchbandit.core.errors import InputError
from torchbandit.live.decisions import Parts

# The arm of a decision whose arm has been removed since.
REMOVED = -1


class Pending:
    """Open decisions as columns, in the order of their ids.

    A closed decision keeps its row until the columns are full. Then all such rows go at once.
    """

    def __init__(self) -> None:
        self.count = 0
        self._columns: Parts = {"id": np.zeros(0, np.int64)}
        self._open = np.zeros(0, bool)
        # All open decisions lie between these rows.
        self._start = self._end = 0

    def reserve(self, rows: int) -> None:
        """Make room for more `rows`. Rows that were found before may move."""
        if self._end + rows > len(self._open):
            self._refill(self.columns(), max(2 * self.count + rows, 1024))

    def add(self, columns: Parts) -> None:
        """Open decisions whose ids are higher than all before."""
        count = len(columns["id"])
        self.reserve(count)
        for name, values in columns.items():
            if name not in self._columns:
                # Ones, because earlier decisions without a mask had every arm available.
                self._columns[name] = np.ones((len(self._open), *values.shape[1:]), values.dtype)
        rows = slice(self._end, self._end + count)
        for name, column in self._columns.items():
            column[rows] = columns.get(name, True)
        self._open[rows] = True
        self._end, self.count = rows.stop, self.count + count

    def find(self, ids: np.ndarray) -> np.ndarray:
        """Return the rows of open decisions, or refuse an id that is not open or comes twice."""
        known = self._columns["id"][self._start : self._end]
        # Rewards often come in the order of their decisions.
        row = known.searchsorted(ids[0]) + self._start
        run = slice(row, min(row + len(ids), self._end))
        if self._columns["id"][run].tobytes() == ids.tobytes() and self._open[run].all():
            return np.arange(run.start, run.stop)
        rows = np.minimum(known.searchsorted(ids), len(known) - 1) + self._start
        found = np.zeros(len(ids), bool)
        if self.count:
            found = (self._columns["id"][rows] == ids) & self._open[rows]
        if not found.all():
            raise InputError(
                f"No open decision has the id {ids[~found][0]}. It is unknown, has had its reward "
                "already, or was closed with the default reward because of max_open."
            )
        if len(ids) > 1 and (twice := np.diff(ordered := np.sort(ids)) == 0).any():
            raise InputError(f"The id {ordered[1:][twice][0]} is given twice.")
        return rows

    def oldest(self, count: int) -> np.ndarray:
        """Return the rows of the `count` oldest open decisions."""
        reach = count
        while len(rows := np.flatnonzero(self._open[self._start : self._start + reach])) < count:
            reach *= 4
        rows = rows[:count] + self._start
        self._start = int(rows[0])
        return rows

    def get(self, rows: np.ndarray) -> Parts:
        """Return a copy of `rows`."""
        return {name: column.take(rows, 0) for name, column in self._columns.items()}

    def columns(self) -> Parts:
        """Return a copy of all open decisions."""
        return self.get(np.flatnonzero(self._open))

    def close(self, rows: np.ndarray) -> None:
        """Forget the decisions in `rows`."""
        self._open[rows] = False
        self.count -= len(rows)
        if not self.count:
            self._start = self._end = 0
            self._columns.pop("available", None)

    def mark(self) -> dict[str, Any]:
        """Return what `go_back` needs."""
        return vars(self) | {"_columns": dict(self._columns)}

    def go_back(self, mark: dict[str, Any], closed: np.ndarray | None) -> None:
        """Undo, wholly or in part, one `add` and then the closing of the `closed` rows."""
        vars(self).update(mark)
        self._open[self._end :] = False
        if closed is not None:
            self._open[closed] = True

    def resized(self, sources: list[int | None], arms: int) -> Pending:
        """Return a copy for other arms: arm i was `sources[i]` of the old `arms`, or is new."""
        changed, columns = Pending(), self.columns()
        if not self.count:
            return changed
        old = np.array([source is not None for source in sources])
        staying = [source for source in sources if source is not None]
        places = np.full(arms + 1, REMOVED)  # REMOVED, as an index, finds the last.
        places[staying] = np.flatnonzero(old)
        columns["arm"] = places[columns["arm"]]
        if "available" not in columns and not old.all():
            columns["available"] = np.ones((self.count, arms), bool)
        for name in columns.keys() & {"available", "arm_context"}:
            values = columns[name]
            columns[name] = np.zeros((self.count, len(sources), *values.shape[2:]), values.dtype)
            columns[name][:, old] = values[:, staying]
        changed.add(columns)
        return changed

    def _refill(self, columns: Parts, size: int) -> None:
        if "available" in columns and columns["available"].all():
            del columns["available"]
        roomy = {
            name: np.empty((size, *values.shape[1:]), values.dtype)
            for name, values in columns.items()
        }
        for name, values in columns.items():
            roomy[name][: self.count] = values
        still_open = np.arange(size) < self.count
        self._columns, self._open, self._start, self._end = roomy, still_open, 0, self.count
