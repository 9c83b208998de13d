"""Confidence intervals, and a ranking whose intervals hold for all pairs at once."""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from torchbandit.engine.outcome import Outcome

LEVEL = 0.95


def margin[Error: (float, np.ndarray)](error: Error, runs: int, comparisons: int = 1) -> Error:
    """Return half the width of Student's 95% interval; NaN for a single run.

    With Bonferroni's correction, that many intervals all hold at once, however they are related.
    """
    return error * float(stdtrit(runs - 1, 1 - (1 - LEVEL) / (2 * comparisons)))


def share_interval[Error: (float, np.ndarray)](count: Error, runs: int) -> tuple[Error, Error]:
    """Return Clopper and Pearson's 95% interval for the share of `count` in `runs`.

    Unlike Student's, it holds for rare events, and has a width when there are none.
    """
    tail = (1 - LEVEL) / 2
    low = betaincinv(np.maximum(count, 1), runs - count + 1, tail) * (count > 0)
    high = 1 - betaincinv(np.maximum(runs - count, 1), count + 1, tail) * (count < runs)
    return low, high


def measure(outcomes: Sequence[Outcome]) -> str:
    """Return which of the totals ranks `outcomes`.

    Searches go by their draws, unless those say nothing: a budget has set them, or no run stopped.
    """
    if not all(outcome.is_search for outcome in outcomes):
        return "regret"
    budget = any(outcome.fixed_budget for outcome in outcomes)
    early = any((outcome.totals["draws"] < outcome.steps).any() for outcome in outcomes)
    return "draws" if early and not budget else "simple_regret"


def ranked(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return finished `outcomes` from the least of their `measure` to the most."""
    name = measure(outcomes)
    # Searches that never err are told apart by their draws.
    names = [name, "draws"] if name == "simple_regret" else [name]
    return sorted(outcomes, key=lambda outcome: [outcome.totals[n].mean() for n in names])


class Difference(NamedTuple):
    """How much more of the `measure` one policy has than another, on the same runs."""

    mean: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0


class Ranking:
    """Finished outcomes on the same runs, from the least of their `measure` to the most.

    The leader is picked from the data, so an interval for any pair must hold for all pairs.
    """

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes, self.measure = ranked(outcomes), measure(outcomes)
        costs = np.array([outcome.totals[self.measure] for outcome in self.outcomes], float)
        policies, runs = costs.shape
        # Measured from the leader, what the runs' problems add to everyone's cost cancels.
        costs -= costs[0].copy()
        self._means = costs.mean(1)
        costs -= self._means[:, None]
        products = costs @ costs.T
        own = products.diagonal()
        squares = np.maximum(own[:, None] + own - 2 * products, 0)
        errors = np.sqrt(squares / max(runs - 1, 1) / runs)
        self._margins = margin(errors, runs, max(policies * (policies - 1) // 2, 1))

    def difference(self, place: int, other: int = 0) -> Difference:
        """Return the measure at `place` less that at `other`, both counted from 0."""
        mean, half = self._means[place] - self._means[other], self._margins[place, other]
        return Difference(float(mean), float(mean - half), float(mean + half))

    def ties(self, place: int) -> list[int]:
        """Return the other places that cannot be told apart from `place`."""
        clear = np.abs(self._means - self._means[place]) > self._margins[place]
        return [other for other in np.flatnonzero(~clear).tolist() if other != place]


def spread(outcome: Outcome) -> list[float]:
    """Return the 5% quantile, the median and the 95% quantile of the runs' regret."""
    return np.quantile(outcome.totals["regret"], [0.05, 0.5, 0.95]).tolist()


def finished(outcomes: Sequence[Outcome]) -> bool:
    """Say whether there are outcomes, and all have taken their last step."""
    return bool(outcomes) and all(outcome.totals for outcome in outcomes)
