"""Confidence intervals for a mean of weighted rewards.

The usual z standard errors fail on logs, because the rows that matter most are rare: a click with
a large weight. A log that lacks them has a low mean and a low variance at once. So each side of an
interval takes the variance that the rows would have if the truth lay there, and the gap h were made
up of the largest terms that are plausible, of size b. For n rows with variance s²,

    h² = z² (s² + h b) / n

That is the form of Bernstein's inequality, which holds for martingales too (Freedman, 1975), with
the normal quantile as its constant. For unweighted clicks it is close to Wilson's interval.
"""

__lazy_modules__ = ["scipy"]

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import special

Bounds = tuple[float, float]

LEVEL = 0.95


class Interval(NamedTuple):
    low: float
    high: float

    def including(self, *values: float) -> Self:
        """Return the smallest interval that holds this one and all `values`."""
        return type(self)(min(self.low, *values), max(self.high, *values))

    def within(self, bounds: Bounds | None) -> Self:
        """Return this interval without what the `bounds` rule out."""
        low, high = bounds or (-math.inf, math.inf)
        return type(self)(min(max(self.low, low), high), max(min(self.high, high), low))


class Jumps(NamedTuple):
    """How far one more term may lie below and above the mean."""

    down: float
    up: float


def quantile(effective_rows: float, bounds: Bounds | None, pairs: int = 1) -> float:
    """Return z. Without `bounds` the scale is estimated too, which takes Student's t."""
    level = 1 - (1 - LEVEL) / 2 / pairs
    if bounds is not None:
        return float(special.ndtri(level))
    return float(special.stdtrit(max(effective_rows - 1, 1), level))


def around(value: float, error: float, jumps: Jumps, rows: int, z: float) -> Interval:
    """Return the interval of a mean of `rows` terms, whose standard error is `error`.

    >>> around(0.0, 0.0, Jumps(0, 1), rows=1000, z=2)  # no click in 1000 rows
    Interval(low=0.0, high=0.004)
    """
    halves = (z * z * max(jump, 0) / rows / 2 for jump in jumps)
    below, above = (half + math.hypot(half, z * error) for half in halves)
    return Interval(value - below, value + above)


def standard_error(terms: np.ndarray) -> float:
    """Return the standard error of the mean of `terms`; 0 for a single one."""
    return float(terms.std()) / math.sqrt(max(len(terms) - 1, 1))


def reach(residuals: np.ndarray, centre: float, bounds: Bounds | None) -> Jumps:
    """Return how far a reward may lie from what is expected of it, which is about `centre`.

    Without `bounds` that is Σd³ / Σd² over the `residuals` d on each side: the size of those that
    the variance comes from. If these are only k, a larger one may be missing: it grows by 1 / k.
    """
    if bounds is not None:
        return Jumps(max(centre - bounds[0], 0), max(bounds[1] - centre, 0))
    return Jumps(_typical(-residuals[residuals < 0]), _typical(residuals[residuals > 0]))


def whatever_is_unseen(weights: np.ndarray, rewards: np.ndarray, bounds: Bounds) -> Interval:
    """Return an interval that holds whatever the decisions pay that the log does not show.

    The value is at least low + E[w (r - low)], and at most high - E[w (high - r)], even if the log
    never tries some arms. Both means are of terms that are never negative, so a missing large term
    can only widen the interval. Waudby-Smith et al. (2022) bound a value from both ends this way.
    """
    z, (low, high) = quantile(math.inf, bounds), bounds

    def at_least(terms: np.ndarray) -> float:
        return max(float(terms.sum() - z * np.linalg.norm(terms)) / len(terms), 0)

    gain, loss = at_least(weights * (rewards - low)), at_least(weights * (high - rewards))
    return Interval(*sorted((low + gain, high - loss)))


def _typical(sizes: np.ndarray) -> float:
    if not len(sizes):
        return 0.0
    largest = sizes.max()
    shares = sizes / largest
    squares = np.square(shares)
    rows = squares.sum() ** 2 / (squares @ squares)
    return float(largest * (squares @ shares) / squares.sum() * (1 + 1 / rows))
