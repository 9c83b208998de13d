"""Numbers as people and spreadsheets write them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

OTHER = {".": ",", ",": "."}
CURRENCY = "[$€£¥₹]"
NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?)(?:(?P<before>{CURRENCY})\s?(?P<late_sign>-?))?"
    r"(?P<digits>[.,]?[0-9][0-9.,'\s]*?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?:\s?(?P<after>%|{CURRENCY}))?(?(open)\))"
)
# Digits in groups of three, or as in India, and then the decimals.
DIGITS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other}'\s])"
        rf"(?:(?:[0-9]{{3}}(?P=gap))*|(?:[0-9]{{2}}(?P=gap))+)[0-9]{{3}})"
        rf"(?:[{mark}](?P<part>[0-9]*))?"
    )
    for mark, other in OTHER.items()
}
# 1,234 and 1.234 are a thousand in one country and one in the next.
TWO_WAYS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
MISSING = {"", "?", "-", "–", "—", ".", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n"}
LONGEST = 400


class Numeral(NamedTuple):
    """A cell that has the look of a number."""

    sign: str
    digits: str
    exponent: str
    unit: str

    def value(self, decimal: str) -> float:
        """Return its value with this decimal mark, or NaN if it has none."""
        found = DIGITS[decimal].fullmatch(self.digits)
        if found is None:
            return math.nan
        whole = found["whole"].replace(found["gap"] or " ", "")
        # Moving the point gives 7.3% the very value of 0.073, which dividing does not.
        exponent = int(self.exponent[1:] or 0) - 2 * (self.unit == "%")
        value = float(f"{self.sign}0{whole}.{found['part'] or 0}e{exponent}")
        return value if math.isfinite(value) else math.nan

    def two_ways(self) -> bool:
        """Say whether each decimal mark gives it another value."""
        return not self.exponent and bool(TWO_WAYS.fullmatch(self.digits))

    def proves(self) -> str | None:
        """Return the decimal mark that it cannot do without, if there is one."""
        if self.two_ways() or not ("." in self.digits or "," in self.digits):
            return None
        if self.exponent and TWO_WAYS.fullmatch(self.digits):
            return self.digits[-4]
        return next((mark for mark in OTHER if DIGITS[mark].fullmatch(self.digits)), None)


def numeral(text: str) -> Numeral | None:
    """Take a cell apart, if it is a number with one of the decimal marks.

    >>> numeral("−1.234,5 €").value(","), numeral("7.3%").value("."), numeral("1.2.3")
    (-1234.5, 0.073, None)
    """
    # A spreadsheet keeps a number as text with an apostrophe before it.
    text = text.strip().replace("−", "-").replace("’", "'").removeprefix("'")
    found = NUMERAL.fullmatch(text) if len(text) <= LONGEST else None
    if found is None or not any(digits.fullmatch(found["digits"]) for digits in DIGITS.values()):
        return None
    signs = ("-" if found["open"] else "") + found["sign"] + (found["late_sign"] or "")
    if len(signs) > 1 or (found["before"] and found["after"]):
        return None
    unit = found["before"] or found["after"] or ""
    return Numeral(signs, found["digits"], found["exponent"] or "", unit)


def is_numeral(text: str) -> bool:
    """Say whether a cell is a number with one of the decimal marks."""
    return numeral(text) is not None


def is_missing(text: str) -> bool:
    """Say whether a cell among numbers stands for no value."""
    return text.strip().lower() in MISSING


@dataclass(frozen=True)
class Notation:
    """What is known of how a table writes numbers.

    Attributes:
        decimal: The decimal mark to assume, if there is reason to assume one.
        sure: Whether that is certain enough to take the other mark for a thousands separator.
        stated: Whether the user said so. Otherwise a column may show that it has the other mark.
    """

    decimal: str | None
    sure: bool = False
    stated: bool = False

    @classmethod
    def shown_by(cls, cells: Iterable[str], separator: str) -> Notation:
        """Judge by some of the cells of a file, and by what separates them."""
        marked = {cell for cell in cells if "," in cell or "." in cell}
        commas = [cell for cell in marked if "," in cell]
        if not commas and separator != ";":
            return cls(".", sure=any(x.proves() for x in map(numeral, marked) if x))
        proofs = Counter(x.proves() for x in map(numeral, marked) if x and x.proves())
        usual = {",": ".", ";": ","}.get(separator)
        if not proofs:
            return cls(None if separator == ";" else ".")
        mark = max(OTHER, key=lambda mark: proofs[mark])
        return cls(mark, sure=len(proofs) == 1 and usual in (mark, None))
