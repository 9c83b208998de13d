"""Compare policies on the same rows, where much of their noise is the same and cancels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from torchbandit.offline import intervals
from torchbandit.offline.estimators import Mean, Sample
from torchbandit.offline.intervals import Bounds, Interval, Jumps

# Rows are summed in so many groups, so that memory does not grow with policies times rows.
GROUPS = 4096


class Standing(NamedTuple):
    """A policy's value on the shared rows, and how much the best one earns beyond that."""

    policy: str
    value: float
    low: float
    high: float
    behind: float
    behind_low: float
    behind_high: float


@dataclass(frozen=True)
class Entrant:
    """All that a comparison needs of one policy. `sums` add up its terms less their mean."""

    label: str
    mean: Mean
    sums: np.ndarray
    jumps: Jumps
    sample_rows: int
    effective_rows: float
    unreliable: bool

    @classmethod
    def of(cls, label: str, sample: Sample) -> Self:
        """Enter the dr estimate of `sample`."""
        terms, mean, overlap = sample.dr_terms(), sample.dr(), sample.overlap
        starts = np.linspace(0, len(terms), min(len(terms), GROUPS), endpoint=False).astype(int)
        sums = np.add.reduceat(np.subtract(terms, mean.value, out=terms), starts)
        unreliable = overlap.unreliable or math.isinf(mean.interval.high)
        return cls(
            label, mean, sums, sample.dr_jumps, len(terms), overlap.effective_rows, unreliable
        )

    @classmethod
    def logged(cls, label: str, reward: np.ndarray, bounds: Bounds | None) -> Self:
        """Enter the policy that made the log. Its weights are 1, and its value is a plain mean."""
        ones = np.broadcast_to(1.0, len(reward))
        expected = np.broadcast_to(reward.mean(), len(reward))
        return cls.of(label, Sample(ones, reward, bounds, expected, reward - expected))


def standings(entrants: Sequence[Entrant], bounds: Bounds | None) -> list[Standing]:
    """Return the best first. The intervals of `behind` hold for all pairs at once."""
    best, *others = sorted(entrants, key=lambda entrant: -entrant.mean.value)
    pairs = math.comb(len(entrants), 2)
    found = [Standing(best.label, best.mean.value, *best.mean.interval, *[math.nan] * 3)]
    for other in others:
        gap = _gap(best, other, bounds, pairs)
        found.append(
            Standing(other.label, other.mean.value, *other.mean.interval, gap.value, *gap.interval)
        )
    return found


def _gap(first: Entrant, second: Entrant, bounds: Bounds | None, pairs: int) -> Mean:
    value, rows, groups = first.mean.value - second.mean.value, first.sample_rows, len(first.sums)
    error = float(np.linalg.norm(first.sums - second.sums)) / rows
    error *= math.sqrt(groups / max(groups - 1, 1))
    jumps = Jumps(max(first.jumps.down, second.jumps.up), max(first.jumps.up, second.jumps.down))
    z = intervals.quantile(min(first.effective_rows, second.effective_rows), bounds, pairs)
    interval = intervals.around(value, error, jumps, rows, z)
    if first.unreliable or second.unreliable:
        (low, high), (other_low, other_high) = first.mean.interval, second.mean.interval
        interval = interval.including(*Interval(low - other_high, high - other_low))
    span = None if bounds is None else (bounds[0] - bounds[1], bounds[1] - bounds[0])
    return Mean(value, interval.within(span).including(value))
