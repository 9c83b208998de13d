"""A user's table, whose columns are found by name and read as numbers, labels or features."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import psutil

from torchbandit.core.errors import InputError
from torchbandit.data.categories import Categories, categorised, in_order_of_rows, tidy
from torchbandit.data.numerals import is_numeral
from torchbandit.data.quantities import Quantities, quantities
from torchbandit.data.source import Source

MAX_CATEGORIES = 1000
# So many rows show whether a long column is one of ids.
HEAD = 20_000
TOTALS = ("total", "totals", "grand total", "sum")
# The cells of a large file that are held as text at one time.
BATCH_CELLS = 10**7
# What pandas calls a frame's index once it has been saved.
INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
# Sorting these as text would give each way to spell a date another order of features.
DATE = re.compile(r"\w{1,9}[-/. ]+\w{1,9}[-/., ]+[0-9]{2,4}\b")


class MissingError(InputError):
    """A cell without the number that is needed there."""


class SpellingError(InputError):
    """A label that may be a slip, and that would pass if every spelling were meant."""


class Table:
    """What `read` returns. A column's name may be given in any letter case.

    Attributes:
        name: What messages call it: the path, if it is a file.
        columns: The names of its columns, without stray spaces.
        unnamed: Those of `columns` that are a saved frame's index.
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
                name = name or f"column {place + 1}"
                if self.unnamed == list(self._places) or name.startswith("__"):
                    self.unnamed.append(name)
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
        if words := self._many_words(place):
            raise InputError(
                f'Column "{self.find(column)}" of {self.name} holds text, such as '
                f'"{words[0]:.40}", where numbers are needed.'
            )
        return self._checked(column, quantities(self._source, place), missing)

    def matrix(self, columns: Sequence[str]) -> np.ndarray:
        """Return the `numbers` of several columns, `(rows, columns)`."""
        names = [self.find(column) for column in columns]
        self._require_room(len(names))
        matrix = np.empty((len(self), len(names)))
        for place, name in enumerate(self._in_batches(names)):
            matrix[:, place] = self.numbers(name)
        return matrix

    def labels(
        self, column: str, missing: bool = False, exact: bool = False, most: int | None = None
    ) -> tuple[np.ndarray, list[Any]]:
        """Return an int64 code for each row, and the distinct values in natural order.

        The values are numbers if all cells are, and else text.

        Args:
            missing: Whether an empty cell has the code -1, or is an error.
            exact: Whether every spelling is meant. Otherwise "Red" is "red", and one word among
                many numbers is an error.
            most: A limit on the number of distinct values.
        """
        found = self._categories(self.find(column), exact, most)
        self._refuse(column, found.unsure, SpellingError)
        if not missing and found.codes.min() < 0:
            fault = "the cell is empty, or stands for no value."
            self._refuse(column, (int(found.codes.argmin()), fault))
        return found.codes, found.labels

    def features(
        self, columns: Sequence[str], categories: Sequence[str] = (), missing: bool = False
    ) -> tuple[np.ndarray, list[str]]:
        """Return a float64 array, `(rows, features)`, and the name of each feature.

        Numbers stay as they are, and `missing` is as in `numbers`. Text, and the columns among
        `categories`, are one-hot.
        """
        names = [self.find(column) for column in columns]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f'The column "{twice[0]}" is among the features twice.')
        coded = {self.find(column, "categories") for column in categories}
        self._require_room(len(names))
        parts = [self._feature(name, name in coded, missing) for name in self._in_batches(names)]
        features = [feature for _, named in parts for feature in named]
        self._require_room(len(features))
        matrix, start = np.zeros((len(self), len(features))), 0
        for values, named in parts:
            if values.ndim == 1:
                matrix[np.arange(len(self)), start + values] = 1
            else:
                matrix[:, start : start + len(named)] = values
            start += len(named)
        return matrix, features

    def require_no_totals(self, column: str, codes: np.ndarray, labels: list[Any]) -> None:
        """Refuse a last row that alone has a label such as Total. The rest is from `labels`."""
        last = str(labels[codes[-1]]) if codes[-1] >= 0 else ""
        if last.casefold().rstrip(":") in TOTALS and (codes == codes[-1]).sum() == 1:
            fault = f'"{last}" seems to head a row of totals. Remove that row.'
            self._refuse(column, (len(self) - 1, fault), SpellingError)

    def _in_batches(self, names: list[str]) -> Iterator[str]:
        """Yield each of `names` while its column is at hand, reading a few in each pass."""
        batch = max(BATCH_CELLS // len(self), 1)
        for start in range(0, len(names), batch):
            some = names[start : start + batch]
            with self._source.holding([self._places[name] for name in some]):
                yield from some

    def _feature(self, name: str, coded: bool, missing: bool) -> tuple[np.ndarray, list[str]]:
        """Return `(rows, size)` numbers or `(rows,)` codes, and the names of their features."""
        place = self._places[name]
        if (vectors := self._source.vectors(place)) is not None:
            if (wrong := np.isinf(vectors) if missing else ~np.isfinite(vectors)).any():
                row, value = int(wrong.any(1).argmax()), vectors[wrong][0]
                kind = MissingError if np.isnan(value) else InputError
                self._refuse(name, (row, f"{value} is not a finite number."), kind)
            return vectors, [f"{name}[{n}]" for n in range(vectors.shape[1])]
        if not coded:
            if words := self._many_words(place):
                raise self._too_many(name, words[0], MAX_CATEGORIES)
            found = quantities(self._source, place)
            if found.numerals >= max(found.words, 1) or found.truths:
                if found.wrong and found.words:
                    advice = " If the column is one of categories, list it under categories."
                    found.wrong = found.wrong[0], found.wrong[1] + advice
                return self._checked(name, found, missing)[:, None], [name]
        codes, values, _, _ = self._categories(name, coded, MAX_CATEGORIES)
        if not coded:
            self.require_no_totals(name, codes, values)
        if all(DATE.match(str(value)) for value in values):
            codes, values = in_order_of_rows(codes, values)
        empty = bool(codes.min() < 0)
        return codes + empty, [f"{name}={value}" for value in [""] * empty + values]

    def _categories(self, name: str, exact: bool, most: int | None) -> Categories:
        source, place = self._source, self._places[name]
        if most is not None and len(self) > HEAD:  # This spares sorting millions of ids.
            head = source.texts(place, HEAD).spellings
            if len(head) > max(most, HEAD / 2):
                raise self._too_many(name, max(head), most)
        found = categorised(source.texts(place), source.notation, exact)
        if most is not None and len(found.labels) > most:
            raise self._too_many(name, found.labels[0], most)
        self._refuse(name, found.wrong, SpellingError)
        return found

    def _many_words(self, place: int) -> list[str]:
        """Return the words in the first rows of a long column, if they are mostly ids or such."""
        if len(self) <= HEAD:
            return []
        cells = self._source.rest(place, self._source.notation.decimal, HEAD).spellings
        words = [cell for cell in cells if not is_numeral(cell)] if len(cells) > HEAD / 2 else []
        return sorted(words) if len(words) > HEAD / 2 else []

    def _too_many(self, name: str, example: Any, most: int) -> InputError:
        return InputError(
            f'Column "{name}" of {self.name} has over {most:,} different values, such as '
            f'"{example!s:.40}", which is the limit for categories. Ids, dates, free text and '
            "measurements are no categories: leave the column out, or name another."
        )

    def _require_room(self, features: int) -> None:
        needed, free = 8 * len(self) * features, psutil.virtual_memory().available
        # The columns are read before they are joined.
        if 2 * needed > free:
            raise InputError(
                f"{len(self):,} rows of {features:,} numbers from {self.name} take "
                f"{needed / 1e9:,.1f} GB, and reading them twice that, but {free / 1e9:,.1f} GB "
                "of memory is free. Leave out some columns or rows."
            )

    def _checked(self, column: str, found: Quantities, missing: bool) -> np.ndarray:
        self._refuse(column, found.wrong)
        self._refuse(column, None if missing else found.missing, MissingError)
        return found.values

    def _refuse(
        self, column: str, fault: tuple[int, str] | None, kind: type[InputError] = InputError
    ) -> None:
        if fault:
            raise kind(f"{self.place(fault[0], column)}: {fault[1]}")

    def _place(self, column: str) -> int:
        return self._places[self.find(column)]

    def _matches(self, column: str) -> list[str]:
        if (name := tidy(str(column))) in self._places:
            return [name]
        return [other for other in self.columns if _key(other) == _key(name)]

    def _is_empty(self, place: int) -> bool:
        parts = (self._source.texts(place, rows).spellings for rows in (100, None))
        return not any("".join(spellings).strip() for spellings in parts)

    def _header_hint(self) -> str:
        headless = any(map(is_numeral, self._source.names))
        return "If the first row is data, put a row of names above it." if headless else ""


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold())


def _listed(names: Iterable[str], most: int = 30) -> str:
    quoted = [f'"{name:.60}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" * (len(quoted) > most))
