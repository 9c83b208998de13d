"""The counts of finished A/B tests, read from a user's table and checked."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchbandit import data
from torchbandit.core.errors import InputError
from torchbandit.data.table import TOTALS

# The names under which each column is looked for. The first wins over the others.
COLUMNS = {
    "test": ("test_id", "test", "experiment_id", "experiment"),
    "arm": ("arm", "variant", "variation"),
    "impressions": ("impressions", "visitors", "views", "trials"),
    "clicks": ("clicks", "conversions", "successes"),
}
MAX_COUNT = 10**10
MAX_TEST_ARMS = 10_000


@dataclass(frozen=True, eq=False)
class Counts:
    """An entry per arm, test by test.

    Attributes:
        names, arms: Each test's name and number of arms, `(tests,)`.
        left_out: How many tests of the table had fewer than two arms with impressions.
    """

    names: list[str]
    arms: np.ndarray
    impressions: np.ndarray
    clicks: np.ndarray
    left_out: int = 0

    @property
    def first(self) -> np.ndarray:
        """The place of each test's first arm."""
        return self.arms.cumsum() - self.arms

    @property
    def digest(self) -> str:
        """A name for the numbers, by which a resumed job knows its table."""
        numbers = np.concatenate([self.arms, self.impressions, self.clicks], dtype=np.float64)
        return f"#{hashlib.sha256(numbers.data).hexdigest()[:12]}"

    def per_test(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per arm over each test."""
        return np.add.reduceat(values, self.first)


def read_counts(source: Any, given: Mapping[str, str | None], decimal: str | None) -> Counts:
    """Return the tests in a table. `given` has the user's name, or None, for each of `COLUMNS`."""
    table = data.read(source, decimal)
    columns = {role: _column(table, role, given[role]) for role in COLUMNS}
    named = [name for name in columns.values() if name is not None]
    if twice := [name for name in named if named.count(name) > 1]:
        roles = " and ".join(role for role, name in columns.items() if name == twice[0])
        raise InputError(f'The column "{twice[0]}" of {table.name} cannot be both {roles}.')
    impressions, clicks = (_counts(table, columns[role]) for role in ("impressions", "clicks"))
    for row in np.flatnonzero(clicks > impressions)[:1]:
        raise InputError(
            f"{table.place(int(row))} has {clicks[row]:,.0f} {columns['clicks']} for "
            f"{impressions[row]:,.0f} {columns['impressions']}. Each can give at most one."
        )
    arm, arm_names = table.labels(columns["arm"])
    test, names = table.labels(columns["test"]) if columns["test"] else (0 * arm, [table.name])
    order = np.lexsort((arm, test))
    for at in np.flatnonzero((np.diff(test[order]) == 0) & (np.diff(arm[order]) == 0))[:1]:
        row, again = order[at], order[at + 1]
        hint = (
            "" if columns["test"] else ", or name the column that tells tests apart: env.test=..."
        )
        raise InputError(
            f"{table.place(int(again))} repeats the arm {arm_names[arm[row]]!r} of "
            f"{table.place(int(row))}. Sum the counts to one row per arm and test{hint or '.'}"
        )

    if not columns["test"] and given["test"] is None:
        _require_one_test(table, named)
    totals = np.array([str(name).casefold().strip(" :") in TOTALS for name in arm_names])[arm]
    for values in (impressions, clicks):
        totals &= 2 * values == np.bincount(test, values)[test]
    for row in np.flatnonzero(totals & (np.bincount(test)[test] > 2))[:1]:
        raise InputError(f"{table.place(int(row))} is a row of totals for its test. Remove it.")

    order = order[impressions[order] > 0]
    arms = np.bincount(test[order], minlength=len(names))
    if not (kept := arms > 1).any():
        raise InputError(f"{table.name} has no test in which two arms or more have impressions.")
    if arms.max() > MAX_TEST_ARMS:
        raise InputError(
            f"{table.name} has a test of {arms.max():,} arms, and the limit is {MAX_TEST_ARMS:,}. "
            "If these are several tests, name the column that tells them apart: env.test=..."
        )
    order = order[kept[test[order]]]
    own = [str(names[place]) for place in np.flatnonzero(kept)]
    return Counts(own, arms[kept], impressions[order], clicks[order], int((~kept).sum()))


def _column(table: data.Table, role: str, name: str | None) -> Any:
    """Return the column for `role`. Only that of the tests may be absent, which gives None."""
    if role == "test" and str(name).casefold() == "none" and name and not table.has(name):
        return None
    if name is None:
        found = [usual for usual in COLUMNS[role] if table.has(usual)]
        if len(found) > 1 and found[0] != COLUMNS[role][0]:
            raise InputError(
                f"{table.name} has both {found[0]} and {found[1]}. Say which to use, as in "
                f"env.{role}={found[0]}."
            )
        if role == "test" and not found:
            return None
        name = (found or COLUMNS[role])[0]
    return table.find(str(name), what=f"env.{role}")


def _require_one_test(table: data.Table, used: Collection[str]) -> None:
    """Refuse to take all rows for one test if some column sorts most of them into groups."""
    for column in (name for name in table.columns if name not in used):
        codes = table.labels(column, missing=True, exact=True)[0]
        sizes = np.bincount(codes[codes >= 0])
        if (sizes > 1).sum() > 1 and sizes[sizes > 1].sum() > len(table) / 2:
            raise InputError(
                f'The column "{column}" of {table.name} may tell tests apart. If so, name it with '
                "env.test=NAME. If all rows are one test, say env.test=none."
            )


def _counts(table: data.Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    for row in np.flatnonzero(~((values >= 0) & (values <= MAX_COUNT) & (values % 1 == 0)))[:1]:
        raise InputError(
            f"{table.place(int(row), column)} must be a count, a whole number from 0 to "
            f"{MAX_COUNT:,}, not {values[row]:g}."
        )
    return values
