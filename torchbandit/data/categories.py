"""Which spellings in a column are the same category, and the order of categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from torchbandit.data.numerals import Notation, numeral
from torchbandit.data.source import Texts

Label = str | int | float
WHOLE = re.compile(r"([-+]?[0-9]{1,100})(?:[.,]0{1,2})?")
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
# With this many letters in both cases, a column is about letters.
ALPHABET = 20


def tidy(text: str) -> str:
    """Drop stray spaces, and write accents one way."""
    return " ".join(unicodedata.normalize("NFC", text).translate(INVISIBLE).split())


def categories(texts: Texts, notation: Notation) -> tuple[np.ndarray, list[Label]]:
    """Return the category of each cell, -1 if it is empty, and the categories in natural order."""
    spellings = [tidy(text) for text in texts.spellings]
    counts: dict[str, int] = defaultdict(int)
    for spelling, count in zip(spellings, texts.counts().tolist(), strict=True):
        counts[spelling] += count
    counts.pop("", None)
    meanings = _numbers(list(counts), notation) or _words(counts)
    labels = sorted(set(meanings.values()), key=_natural)
    codes = {label: code for code, label in enumerate(labels)}
    recoded = [codes[meanings[spelling]] if spelling else -1 for spelling in spellings]
    return np.array(recoded, np.int64)[texts.codes], labels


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


def _words(counts: dict[str, int]) -> dict[str, Label]:
    """Give spellings that differ only in letter case the most usual of them."""
    groups = defaultdict(list)
    for spelling in counts:
        groups[spelling.casefold()].append(spelling)
    if _case_matters([group for group in groups.values() if len(group) > 1]):
        return {spelling: spelling for spelling in counts}
    usual = {
        key: max(group, key=lambda spelling: (counts[spelling], spelling))
        for key, group in groups.items()
    }
    return {spelling: usual[spelling.casefold()] for spelling in counts}


def _case_matters(groups: list[list[str]]) -> bool:
    """Tell an alphabet, and ids such as aBc and abC, from words that were typed in two ways."""

    def irregular(text: str) -> bool:
        return text not in (text.lower(), text.upper(), text.title(), text.capitalize())

    letters = sum(len(group[0]) == 1 for group in groups)
    return letters >= ALPHABET or any(sum(map(irregular, group)) > 1 for group in groups)


def _natural(label: Label) -> tuple[object, ...]:
    """Sort "arm 2" before "arm 10"."""
    if not isinstance(label, str):
        return (label,)
    parts = re.split(r"([0-9]{1,100})", label.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], label
