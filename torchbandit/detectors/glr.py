"""The generalised likelihood ratio test for a change in the mean."""

import math

import torch
from torch import Tensor

from torchbandit.core.arithmetic import TINY
from torchbandit.core.arms import put, take
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.host import where_needed
from torchbandit.core.messages import Feedback
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful
from torchbandit.detectors.hull import LowerHull
from torchbandit.models import Divergence


class GLR(Stateful):
    """An arm with n rewards of mean μ has changed if, for some split after its first s rewards,

        s d(mean before, μ) + (n - s) d(mean after, μ) > ln(n^1.5 / δ)

    Besson, Kaufmann, Maillard and Seznec (2022). d is the `Divergence`, which takes `noise`.

    The left side is convex in s and the sum of the first s rewards. So it is highest at a corner of
    the convex hull of those points, and only the corners are kept.

    Args:
        delta: δ. A lower one raises fewer false alarms, and later true ones. None is 1 / sqrt(T).
        every: Test only at steps that are a multiple of this.
        stride: Try only splits s that are a multiple of this.
        slots: How many corners are kept on each side of the hull.
    """

    only_for_updates = True

    def __init__(
        self,
        delta: PerRun | None = None,
        every: int = 1,
        stride: int = 1,
        noise: PerRun | None = None,
        slots: int = 16,
    ) -> None:
        super().__init__()
        self.delta = state(_delta) if delta is None else hyperparameter(delta, above=0, high=1)
        self.every = whole_number("every", every, high=2**31 - 1)
        self.stride = whole_number("stride", stride, high=2**31 - 1)
        self.slots = whole_number("slots", slots, low=2, high=1000)
        self.divergence = Divergence(noise)
        self._below, self._above = LowerHull(self.slots), LowerHull(self.slots)
        self.rewards = state(0, "runs", "arms", dtype=torch.int64)
        self.count = state(0.0, "runs", "arms")
        # Sums are of the excess over an arm's first reward, so a constant adds no rounding error.
        self.first = state(0.0, "runs", "arms")
        self.total = state(0.0, "runs", "arms")

    def reset(self, problem: Problem) -> None:
        try:
            self.divergence.reset(problem)
        except InputError as error:
            raise InputError(f"{error} For restarts, that is policy.detector.noise.") from None
        super().reset(problem)

    def breadth(self, arms: int) -> int:
        return math.ceil(self.slots / arms)

    def detect(self, feedback: Feedback) -> Tensor:
        """Take in one reward of each run, and say whether its arm has changed: `(runs, 1)`."""
        arm, weight, counts = feedback.arm, feedback.weight, feedback.weight > 0
        rewards, count, total = (take(kept, arm) for kept in (self.rewards, self.count, self.total))
        first = feedback.reward.where(counts & (rewards == 0), take(self.first, arm))

        is_split = counts & (rewards > 0) & (rewards % self.stride == 0)
        below = self._below.extend(arm, count, total, is_split)
        splits, mirrored = self._above.extend(arm, count, -total, is_split)
        above = splits, -mirrored

        count, total = count + weight, total + (weight * (feedback.reward - first)).where(counts, 0)
        put(self.rewards, arm, rewards + counts)
        put(self.count, arm, count)
        put(self.first, arm, first)
        put(self.total, arm, total)

        def changed() -> Tensor:
            return self._test(*below, count, total, first) | self._test(*above, count, total, first)

        due = (counts & (feedback.observation.step % self.every == 0)).expand_as(arm)
        return where_needed(due, changed, torch.zeros_like(due))

    def _test(self, s: Tensor, sums: Tensor, n: Tensor, total: Tensor, first: Tensor) -> Tensor:
        """Try the splits `s`, `(runs, slots)`, up to which the rewards had these `sums`."""
        threshold = 1.5 * n.clamp(min=1).log() - self.delta.log()
        excess = total / n.clamp(min=TINY)
        mean, rest = first + excess, n - s

        def exceeded() -> Tensor:
            before = self.divergence(first + sums / s.clamp(min=TINY), mean)
            after = self.divergence(first + (total - sums) / rest.clamp(min=TINY), mean)
            statistic = (s * before + rest * after).where((s > 0) & (rest > 0), 0)
            return statistic.amax(-1, keepdim=True) > threshold

        # d(p, q) <= (p - q)² / V(q), which takes no logarithm and rules out nearly every step.
        bar = threshold * self.divergence.variance(mean) / n.clamp(min=TINY)
        possible = ((sums - s * excess).square() > bar * s * rest).any(-1, keepdim=True)
        return where_needed(possible, exceeded, torch.zeros_like(possible))


def _delta(problem: Problem) -> Tensor:
    return problem.run_horizon("The change detector, unless it has a delta,") ** -0.5
