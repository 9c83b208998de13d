"""A user's table, whose columns are found by name and read as numbers, labels or features."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from torchbandit.core.errors import InputError
from torchbandit.data.categories import categories, tidy
from torchbandit.data.numerals import is_numeral
from torchbandit.data.quantities import quantities
from torchbandit.data.source import Source

MAX_CATEGORIES = 1000
# Rows times features: 4 GB.
MAX_VALUES = 5 * 10**8
# The cells of a large file that are held as text at one time.
BATCH_CELLS = 10**7
# What pandas calls a frame's index once it has been saved.
INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


class Table:
    """What `read` returns. A column's name may be given in any letter case.

    Attributes:
        name: What messages call it: the path, if it is a file.
        columns: The names of its columns, without stray spaces.
        unnamed: Those of `columns` that had no name, such as a saved frame's index.
    """

    def __init__(self, source: Source) -> None:
        self._source, self.name = source, source.name
        given = [tidy(name) for name in source.names]
        if not source.rows:
            raise InputError(f"There are no rows of data in {self.name}.")
        self._places: dict[str, int] = {}
        self.unnamed: list[str] = []
        for place, name in enumerate(given):
            if INDEX.fullmatch(name):
                if self._is_empty(place):
                    continue
                self.unnamed.append(name := name or f"column {place + 1}")
            if name in self._places:
                raise InputError(
                    f"Columns {self._places[name] + 1} and {place + 1} of {self.name} are both "
                    f'called "{name}". {self._header_hint() or "Rename one."}'
                )
            self._places[name] = place
        self.columns = list(self._places)

    def __len__(self) -> int:
        return self._source.rows

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows from {self.name}: {_listed(self.columns)}>"

    def has(self, column: str) -> bool:
        """Say whether there is such a column."""
        return bool(self._matches(column))

    def find(self, column: str, what: str | None = None) -> str:
        """Return a column's name as it is in `columns`. `what` is the setting that names it."""
        matches = self._matches(column)
        if len(matches) == 1:
            return matches[0]
        wanted = f'"{column}"' + (f" ({what})" if what else "")
        if matches:
            raise InputError(f"In {self.name}, {wanted} may be any of {_listed(matches)}.")
        raise InputError(
            f"There is no column {wanted} in {self.name}. Its columns are "
            f"{_listed(self.columns)}. {self._header_hint()}".strip()
        )

    def place(self, row: int, column: str | None = None) -> str:
        """Say where the user finds a row of data, counted here from 0, or one of its cells."""
        where = f"{self.name}, {self._source.row_name(int(row))}"
        return where if column is None else f'{where}, column "{self.find(column)}"'

    def numbers(self, column: str, missing: bool = False) -> np.ndarray:
        """Return a column as finite float64 numbers. True and yes are 1, and false and no 0.

        With `missing`, an empty cell, or one such as NA, is NaN and no error.
        """
        place = self._place(column)
        with self._source.holding([place]):
            found = quantities(self._source, place)
        self._refuse(column, [found.wrong, None if missing else found.missing])
        return found.values

    def labels(self, column: str, missing: bool = False) -> tuple[np.ndarray, list[Any]]:
        """Return an int64 code for each row, and the distinct values in natural order.

        The values are numbers if all cells are, and else text. With `missing`, an empty cell has
        the code -1 and is no error.
        """
        place = self._place(column)
        with self._source.holding([place]):
            texts = self._source.texts(place)
        codes, values = categories(texts, self._source.notation)
        if not missing and codes.min() < 0:
            self._refuse(column, [(int(codes.argmin()), "the cell is empty.")])
        return codes, values

    def features(
        self, columns: Sequence[str], categories: Sequence[str] = (), missing: bool = False
    ) -> tuple[np.ndarray, list[str]]:
        """Return a float64 array, `(rows, features)`, and the name of each feature.

        Numbers stay as they are. Text, and the columns among `categories`, are one-hot.
        """
        names = [self.find(column) for column in columns]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f'The column "{twice[0]}" is among the features twice.')
        coded = {self.find(column, "categories") for column in categories}
        parts: list[tuple[np.ndarray, list[str]]] = []
        batch = max(BATCH_CELLS // len(self), 1)
        for start in range(0, len(names), batch):
            some = names[start : start + batch]
            with self._source.holding([self._places[name] for name in some]):
                parts += [self._feature(name, name in coded, missing) for name in some]
        features = [feature for _, named in parts for feature in named]
        if len(self) * len(features) > MAX_VALUES:
            raise InputError(
                f"{len(self):,} rows of {len(features):,} features from {self.name} are too many: "
                f"their product can be up to {MAX_VALUES:,}. Leave out some columns."
            )
        matrix, start = np.zeros((len(self), len(features))), 0
        for values, named in parts:
            if values.ndim == 1:
                matrix[np.arange(len(self)), start + values] = 1
            else:
                matrix[:, start : start + len(named)] = values
            start += len(named)
        return matrix, features

    def _feature(self, name: str, coded: bool, missing: bool) -> tuple[np.ndarray, list[str]]:
        """Return `(rows, size)` numbers or `(rows,)` codes, and the names of their features."""
        place = self._places[name]
        if (vectors := self._source.vectors(place)) is not None:
            wrong = np.isinf(vectors) if missing else ~np.isfinite(vectors)
            if wrong.any():
                row = int(wrong.any(1).argmax())
                self._refuse(name, [(row, f"{vectors[wrong][0]} is not a finite number.")])
            return vectors, [f"{name}[{n}]" for n in range(vectors.shape[1])]
        if not coded:
            found = quantities(self._source, place)
            if found.numerals >= max(found.words, 1) or found.spellings <= {"true", "false"}:
                advice = " If the column is one of categories, list it under categories."
                self._refuse(name, [found.wrong], advice if found.words else "")
                self._refuse(name, [None if missing else found.missing])
                return found.values[:, None], [name]
        codes, values = self.labels(name, missing=True)
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f'Column "{name}" of {self.name} has {len(values):,} different values, such as '
                f'"{values[0]!s:.40}". Each would be a feature, and the limit is '
                f"{MAX_CATEGORIES:,}. If they are ids, dates or free text, leave the column out."
            )
        empty = bool(codes.min() < 0)
        return codes + empty, [f"{name}={value}" for value in [""] * empty + values]

    def _refuse(self, column: str, faults: list[tuple[int, str] | None], advice: str = "") -> None:
        if fault := min(filter(None, faults), default=None):
            raise InputError(f"{self.place(fault[0], column)}: {fault[1]}{advice}")

    def _place(self, column: str) -> int:
        return self._places[self.find(column)]

    def _matches(self, column: str) -> list[str]:
        if (name := tidy(str(column))) in self._places:
            return [name]
        return [other for other in self.columns if _key(other) == _key(name)]

    def _is_empty(self, place: int) -> bool:
        with self._source.holding([place]):
            return not "".join(self._source.texts(place).spellings).strip()

    def _header_hint(self) -> str:
        headless = any(map(is_numeral, self._source.names))
        return "If the first row is data, put a row of names above it." if headless else ""


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold())


def _listed(names: Iterable[str], most: int = 30) -> str:
    quoted = [f'"{name:.60}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" * (len(quoted) > most))
