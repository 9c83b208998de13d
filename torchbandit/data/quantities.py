"""Read a column as numbers, and keep what is wrong with the cells that are none."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from torchbandit.data.numerals import OTHER, Notation, Numeral, is_missing, numeral
from torchbandit.data.source import Source

TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
SET_DECIMAL = "Write it without a thousands separator, or set decimal to point or comma."


@dataclass
class Quantities:
    """A column as numbers, as far as it goes.

    Attributes:
        values: NaN where a cell is missing or wrong.
        missing: The first row without a value, and what is to be said of it.
        wrong: Likewise, the first cell that cannot be read.
        numerals: How many cells have the look of a number.
        words: How many are neither that nor missing.
        truths: Whether most of those are true or false.
    """

    values: np.ndarray
    missing: tuple[int, str] | None = None
    wrong: tuple[int, str] | None = None
    numerals: int = 0
    words: int = 0
    truths: bool = False


def quantities(source: Source, column: int, notation: Notation | None = None) -> Quantities:
    """Read a column. Without a `notation`, its cells may show another than its table's."""
    notation, may_switch = notation or source.notation, notation is None
    values = source.plain(column, notation.decimal)
    rows = np.flatnonzero(np.isnan(values))
    if not len(rows):
        return Quantities(values, numerals=len(values))
    rest = source.rest(column, notation.decimal)
    texts, counts = [text.strip() for text in rest.spellings], rest.counts()
    numerals = [numeral(text) for text in texts]
    if may_switch and not notation.stated:
        shown = _shown(notation, values, numerals, counts)
        if shown.decimal != notation.decimal:
            return quantities(source, column, shown)
        notation = shown

    unit = _usual_unit(values, numerals, counts)
    binary = bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
    binary &= all(x is None or x.digits in ("0", "1") for x in numerals)
    read = [_read(text, x, notation, unit, binary) for text, x in zip(texts, numerals, strict=True)]
    values[rows] = np.array([np.nan if isinstance(x, str) else x for x in read])[rest.codes]

    def first(marked: np.ndarray) -> tuple[int, str] | None:
        place = int(marked[rest.codes].argmax())
        return (int(rows[place]), str(read[rest.codes[place]])) if marked.any() else None

    missing = np.array([is_missing(text) for text in texts])
    wrong = np.array([isinstance(x, str) for x in read]) & ~missing
    words = np.array([x is None for x in numerals]) & ~missing
    truths = np.array([text.lower() in ("true", "false") for text in texts])
    return Quantities(
        values,
        first(missing),
        first(wrong),
        numerals=len(values) - int(counts[missing | words].sum()),
        words=int(counts[words].sum()),
        truths=2 * counts[truths].sum() > counts[words].sum(),
    )


def _shown(
    notation: Notation, plain: np.ndarray, numerals: list[Numeral | None], counts: np.ndarray
) -> Notation:
    """Return the notation of most cells of a column, which need not be that of its table."""
    votes: Counter[str | None] = Counter({notation.decimal: int((plain % 1 > 0).sum())})
    grouped = set()
    for cell, count in zip(numerals, counts, strict=True):
        if cell and (mark := cell.proves()):
            votes[mark] += count
            grouped |= {mark} if OTHER[mark] in cell.digits else set()
    mark = max([notation.decimal, *OTHER], key=lambda mark: votes[mark])
    return Notation(mark, sure=mark in grouped or (notation.sure and mark == notation.decimal))


def _usual_unit(plain: np.ndarray, numerals: list[Numeral | None], counts: np.ndarray) -> str:
    """Return the sign that the numbers of a column may have, such as % or $."""
    units: Counter[str] = Counter()
    for cell, count in zip(numerals, counts, strict=True):
        if cell and cell.digits.strip("0.,"):
            units[cell.unit] += count
    # Beside 5%, a bare 5 may be 5 or 0.05. Beside $5 it is 5.
    if units.pop("", 0) or (np.abs(plain) > 0).any():
        del units["%"]
    return max(sorted(units), key=lambda unit: units[unit], default="")


def _read(
    text: str, cell: Numeral | None, notation: Notation, unit: str, binary: bool
) -> float | str:
    """Return the value of a cell, or else what is wrong with it."""
    shown = f'"{text:.60}"'
    if cell is None:
        if binary and text.lower() in TRUTHS:
            return TRUTHS[text.lower()]
        finite = "finite " if text.lower().lstrip("+-") in ("inf", "infinity", "nan") else ""
        return f"{shown} is not a {finite}number." if text else "the cell is empty."
    if cell.two_ways() and not notation.sure and cell.digits[-4] != notation.decimal:
        return f"{shown} may be {cell.value('.'):g} or {cell.value(','):g}. {SET_DECIMAL}"
    value = cell.value(notation.decimal or ".")
    if np.isnan(value):
        if cell.proves() in (None, notation.decimal):
            return f"{shown} is too large."
        return f'{shown} is not a number with the decimal mark "{notation.decimal}" of the others.'
    if cell.unit not in ("", unit) and value:
        return f"{shown} has {cell.unit}, but other numbers in the column do not."
    return value
