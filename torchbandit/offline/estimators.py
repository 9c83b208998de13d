"""From weights, rewards and predictions to estimates of a policy's mean reward.

With w = π(a | x) / propensity, a reward model q, and q(x, π) = Σ π(a | x) q(x, a):

    ips        mean of w r                               Horvitz and Thompson (1952)
    snips      Σ w r / Σ w                               Swaminathan and Joachims (2015)
    dm         mean of q(x, π)
    dr         mean of q(x, π) + w (r - q(x, a))         Dudík, Langford and Li (2011)
    switch_dr  dr without the corrections where w > τ    Wang, Agarwal and Dudík (2017)
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from torchbandit.offline import intervals
from torchbandit.offline.intervals import Bounds, Interval, Jumps
from torchbandit.offline.overlap import Overlap

ESTIMATORS = ("ips", "snips", "dm", "dr", "switch_dr", "replay")
WITH_MODEL = ("dm", "dr", "switch_dr")


class Estimate(NamedTuple):
    """A policy's mean reward by one estimator, and its 95% interval."""

    policy: str
    estimator: str
    value: float
    low: float
    high: float
    effective_rows: float


class Mean(NamedTuple):
    """A value and its interval."""

    value: float
    interval: Interval


@dataclass(frozen=True)
class Sample:
    """The rows on which one policy is scored. Each array is `(rows,)`.

    >>> Sample(weight=np.array([0.975 / 0.5]), reward=np.array([1.0]), bounds=(0, 1)).ips().value
    1.95

    Attributes:
        expected: q(x, π), what the reward model expects of the policy.
        residual: r - q(x, a), by how much it missed the logged reward.
    """

    weight: np.ndarray
    reward: np.ndarray
    bounds: Bounds | None
    expected: np.ndarray | None = None
    residual: np.ndarray | None = None

    def last(self, rows: int) -> Sample:
        """Return the last so many `rows`."""
        if rows == len(self.weight):
            return self
        expected, residual = (p if p is None else p[-rows:] for p in (self.expected, self.residual))
        return Sample(self.weight[-rows:], self.reward[-rows:], self.bounds, expected, residual)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap.of(self.weight)

    def ips(self) -> Mean:
        terms = self.weight * self.reward
        value, reach = float(terms.mean()), intervals.reach(self.reward, 0, self.bounds)
        down, up = self._weighted(reach)
        return self._mean(value, intervals.standard_error(terms), Jumps(down + value, up - value))

    def snips(self) -> Mean | None:
        """Return None if no row has any weight."""
        if (scale := self.overlap.mean) == 0:
            return None
        value = float(self.weight @ self.reward / self.weight.sum())
        residuals = self.reward - value
        down, up = self._weighted(intervals.reach(residuals, value, self.bounds))
        error = intervals.standard_error(np.multiply(residuals, self.weight, out=residuals))
        return self._mean(value, error / scale, Jumps(down / scale, up / scale))

    def dr(self) -> Mean:
        return self._dr

    def dm(self) -> Mean:
        return self._biased(self._model[0].mean())

    def switch_dr(self, threshold: float | None = None) -> Mean:
        """The default `threshold`, √rows, lets no one row outweigh the noise of all others."""
        threshold = math.sqrt(len(self.weight)) if threshold is None else threshold
        expected, residual = self._model
        kept = np.where(self.weight <= threshold, self.weight, 0)
        return self._biased(expected.mean() + kept @ residual / len(kept))

    def dr_terms(self) -> np.ndarray:
        expected, residual = self._model
        return self.weight * residual + expected

    @cached_property
    def dr_jumps(self) -> Jumps:
        expected, residual = self._model
        return self._weighted(intervals.reach(residual, float(expected.mean()), self.bounds))

    @cached_property
    def _dr(self) -> Mean:
        terms = self.dr_terms()
        return self._mean(float(terms.mean()), intervals.standard_error(terms), self.dr_jumps)

    @property
    def _model(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.expected is not None
        assert self.residual is not None
        return self.expected, self.residual

    def _biased(self, value: float) -> Mean:
        """The spread of predictions says nothing about their bias. Only dr can check that."""
        return Mean(float(value), self._dr.interval.including(float(value)))

    def _weighted(self, reach: Jumps) -> Jumps:
        return Jumps(self.overlap.heavy * reach.down, self.overlap.heavy * reach.up)

    def _mean(self, value: float, error: float, jumps: Jumps) -> Mean:
        z = intervals.quantile(self.overlap.effective_rows, self.bounds)
        interval = intervals.around(value, error, jumps, len(self.weight), z)
        if self._unseen is not None:
            interval = interval.including(*self._unseen)
        return Mean(value, interval.within(self.bounds).including(value))

    @cached_property
    def _unseen(self) -> Interval | None:
        """Return what every interval must hold besides, if the rows' spread cannot be trusted."""
        bounds = self.bounds or (float(self.reward.min()), float(self.reward.max()))
        if self.bounds is None and bounds[0] == bounds[1]:
            return Interval(-math.inf, math.inf)
        if self.overlap.unreliable:
            return intervals.whatever_is_unseen(self.weight, self.reward, bounds)
        return None
