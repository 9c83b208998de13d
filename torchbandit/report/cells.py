"""How numbers are written in a table."""

import itertools
import math
from collections.abc import Sequence

MAX_SPANS = 4


def estimates(values: Sequence[float], margins: Sequence[float], whole: bool = False) -> list[str]:
    """Write each value ± its margin, to two digits of the typical margin.

    `whole` says that the values are averages of counts, which need no point if they are exact.
    """
    known = sorted(half for half in margins if half > 0)
    if whole and not known:
        return [f"{value:,.0f}" for value in values]
    if not known:
        return [
            cell + " ± 0" * (half == 0)
            for cell, half in zip(rounded(values, 4), margins, strict=True)
        ]
    form = _format(known[len(known) // 2], 2, max(map(abs, values)))
    halves = [format(half, form) for half in margins]
    width = max(map(len, halves))
    return [f"{value:{form}} ± {half:>{width}}" for value, half in zip(values, halves, strict=True)]


def rounded(values: Sequence[float], digits: int = 3) -> list[str]:
    """Write all values with the decimals that give the typical one so many `digits`."""
    sizes = sorted(abs(value) for value in values if value) or [1]
    form = _format(sizes[len(sizes) // 2], digits, sizes[-1])
    return [format(value, form) for value in values]


def _format(typical: float, digits: int, largest: float) -> str:
    decimals = digits - 1 - math.floor(math.log10(typical)) if math.isfinite(typical) else 0
    return "z.4g" if decimals > 8 or largest >= 1e12 else f"z,.{max(decimals, 0)}f"


def spans_of(numbers: Sequence[int]) -> str:
    """Write 1, 2, 3, 5 as "#1-3, #5". What would not fit is only counted."""
    spans: list[str] = []
    listed = 0
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        if len(spans) == MAX_SPANS:
            return f"{', '.join(spans)} and {len(numbers) - listed:,} more"
        first, *rest = (number for _, number in group)
        listed += 1 + len(rest)
        spans.append(f"#{first}-{rest[-1]}" if rest else f"#{first}")
    return ", ".join(spans)


def counted(number: int, noun: str) -> str:
    """Write "1 run" or "2,000 runs"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
