"""Which spellings in a column are the same category, and the order of categories."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from torchbandit.data.numerals import Notation, is_missing, is_numeral, numeral
from torchbandit.data.source import Texts

Label = str | int | float
# A spelling, and what is to be said of it.
Doubt = tuple[str, str] | None
WHOLE = re.compile(r"([-+]?[0-9]{1,100})(?:[.,]0{1,2})?")
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))
# With this many letters in both cases, a column is about letters.
ALPHABET = 20


def tidy(text: str) -> str:
    """Drop stray spaces, and write accents one way."""
    return " ".join(unicodedata.normalize("NFC", text).translate(INVISIBLE).split())


class Categories(NamedTuple):
    """Each cell's place among the `labels`, or -1 if it has none.

    Attributes:
        wrong: The first row that cannot be trusted, and why.
        unsure: Likewise, a spelling that is near enough another for a feature, but not for an arm.
    """

    codes: np.ndarray
    labels: list[Label]
    wrong: tuple[int, str] | None
    unsure: tuple[int, str] | None


def categorised(texts: Texts, notation: Notation, exact: bool) -> Categories:
    """Sort cells into categories, in natural order. If `exact`, every spelling is meant."""
    spellings = [tidy(text) for text in texts.spellings]
    counts: dict[str, int] = defaultdict(int)
    for spelling, count in zip(spellings, texts.counts().tolist(), strict=True):
        counts[spelling] += count
    counts.pop("", None)
    # Among words, NA may be a country and "-" a sign.
    meanings = _numbers([each for each in counts if exact or not is_missing(each)], notation)
    wrong = unsure = None
    if not meanings:
        groups = [] if exact else _near_spellings(counts)
        usual = {each: group[0] for group in groups for each in group}
        meanings = {each: usual.get(each, each) for each in counts}
        if not exact:
            wrong = _stray_word(counts) or _doubt(groups, _is_code)
            unsure = _doubt(groups, _is_phrase)
    labels = sorted(set(meanings.values()), key=_natural)
    places = {label: code for code, label in enumerate(labels)}
    recoded = [places[meanings[each]] if each in meanings else -1 for each in spellings]

    def located(doubt: Doubt) -> tuple[int, str] | None:
        if doubt is None:
            return None
        marked = np.array([each == doubt[0] for each in spellings])
        return int(marked[texts.codes].argmax()), f'"{doubt[0]:.60}" {doubt[1]}'

    codes = np.array(recoded, np.int64)[texts.codes]
    return Categories(codes, labels, located(wrong), located(unsure))


def in_order_of_rows(codes: np.ndarray, labels: list[Label]) -> tuple[np.ndarray, list[Label]]:
    """Number the labels as they first appear."""
    order = np.unique(codes[codes >= 0], return_index=True)[1].argsort()
    return np.append(order.argsort(), -1)[codes], [labels[place] for place in order]


def _numbers(spellings: Sequence[str], notation: Notation) -> dict[str, Label] | None:
    """Return the number that each spelling is, unless one is none or two would become one."""
    meanings: dict[str, Label] = {}
    kept = set()
    for spelling in spellings:
        if whole := WHOLE.fullmatch(spelling):  # as an int, or long ids would be rounded
            meanings[spelling] = int(whole[1])
            kept.add(whole[1])
            continue
        cell = numeral(spelling)
        if cell is None or cell.unit:
            return None
        mark = cell.proves() or notation.decimal
        if cell.two_ways() and not notation.sure and cell.digits[-4] != mark:
            return None
        value = cell.value(mark or ".")
        if np.isnan(value):
            return None
        meanings[spelling] = int(value) if value.is_integer() and abs(value) < 2**53 else value
        kept.add(spelling)
    # 1 and 1.0 are one arm. The codes 07 and 7, or the versions 1.1 and 1.10, are two.
    return meanings if len(kept) == len(set(meanings.values())) else None


def _stray_word(counts: dict[str, int]) -> Doubt:
    """Find the one cell that is no number, in a column of numbers that recur."""
    words = list(itertools.islice(itertools.filterfalse(is_numeral, counts), 2))
    if len(words) == 1 and counts[words[0]] == 1 and sum(counts.values()) > 2 * len(counts):
        return words[0], "is not a number, as every other cell of the column is."
    return None


def _near_spellings(counts: dict[str, int]) -> list[list[str]]:
    """Return the spellings that differ only in case or a final period, the most usual first.

    There are none in an alphabet, or among ids such as aBc and abC.
    """

    def irregular(text: str) -> bool:
        return text not in (text.lower(), text.upper(), text.title(), text.capitalize())

    by_word = defaultdict(list)
    for spelling in counts:
        by_word[unicodedata.normalize("NFKC", spelling).casefold().removesuffix(".")].append(
            spelling
        )
    groups = [group for word, group in sorted(by_word.items()) if len(group) > 1]
    letters = sum(len(group[0]) == 1 for group in groups)
    if letters >= ALPHABET or any(sum(map(irregular, group)) > 1 for group in groups):
        return []
    return [sorted(group, key=lambda each: (counts[each], each), reverse=True) for group in groups]


def _doubt(groups: list[list[str]], may_differ: Callable[[str, str], bool]) -> Doubt:
    for usual, *others in groups:
        for other in (other for other in others if may_differ(usual, other)):
            return other, (
                f'may be the same as "{usual:.60}", or not. Write them alike, or rename one.'
            )
    return None


def _is_code(usual: str, other: str) -> bool:
    """Say whether it is so short that its case may be its meaning, as in the genotype Aa."""
    return len(usual) <= 2 and usual.lower() not in ("no", "ok")


def _is_phrase(usual: str, other: str) -> bool:
    """Say whether they may be two headlines, such as "Buy now" and "BUY NOW"."""
    return " " in usual or usual.endswith(".") != other.endswith(".")


def _natural(label: Label) -> tuple[object, ...]:
    """Sort "arm 2" before "arm 10"."""
    if not isinstance(label, str):
        return (label,)
    parts = re.split(r"([0-9]{1,100})", label.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], label
