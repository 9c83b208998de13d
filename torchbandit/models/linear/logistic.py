"""The log-odds of a reward as a linear function of features."""

import math
from functools import partial

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun
from torchbandit.core.host import where_needed
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear.regression import Prior, Regression, Weights, rounded

# Beyond these log-odds p (1 - p) would round to 0.
LARGEST_LOG_ODDS = 30.0
# A weight of up to 2^8 then at most doubles from one stage to the next.
STAGES = 8


class Logistic(Regression):
    """Bayesian logistic regression: a reward's chance is sigmoid(x·θ_a + z_a·β).

    The posterior stays normal by assumed-density filtering. If the score of the pulled arm is
    N(m, v), a reward r gives it the mean and variance

        m + v κ (r - p)   and   v - v² κ² p (1 - p)

    where κ = 1 / sqrt(1 + π v / 8) and p = sigmoid(κ m) (MacKay, 1992). One weighted row of a ridge
    regression does just that. The `mean` is p, and `width` reaches up to sigmoid(m + sqrt(v)).
    A reward between its bounds counts as part of a success.

    >>> import torchbandit as tb
    >>> env, policy = tb.envs.Logistic(arms=2, features=1), tb.policies.greedy(Logistic())
    >>> result = tb.simulate(env, policy, runs=50, steps=60, compile=False)
    >>> bool(result.optimal_rate[-20:].mean() > 0.7)
    True

    Args:
        ridge: Each weight has the prior N(0, 1 / ridge). None assumes no scale of the features.
        intercept, discount, weights: As in `Linear`.
    """

    prior = Prior(intercept=8.0, features=16.0)

    def __init__(
        self,
        ridge: PerRun | None = None,
        intercept: bool = True,
        discount: PerRun | None = None,
        weights: Weights = "auto",
    ) -> None:
        super().__init__(ridge, intercept, discount, weights)

    def reset(self, problem: Problem) -> None:
        problem.require_bounds("Logistic", "Linear takes any rewards, as in lin_ucb and lin_ts.")
        super().reset(problem)

    def mean(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[0]

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        score, variance = self._fit.moments(*self._design(observation))
        chance = rounded(torch.sigmoid(score * _damping(variance)))
        bound, _ = self._bound(observation, variance)
        above = (rounded(torch.sigmoid(score + bound)) - chance).clamp(min=0)
        return self.problem.unscaled(chance), above * self.problem.span

    def draw(self, observation: Observation, random: Random) -> Tensor:
        score, _, deviation = self._draw(observation, random)
        return self.problem.unscaled(torch.sigmoid(score + deviation))

    def update(self, feedback: Feedback) -> None:
        self.problem.check_rewards(feedback)
        counts = (feedback.weight > 0).to(feedback.arm.device).expand_as(feedback.arm)
        x, z = self._design(feedback.observation, counts)
        if self.discount is not None:
            self._fit.fade(self.discount.where(counts, 1))
        score, variance = self._fit.moments(x, z, feedback.arm)
        success, weight = self.problem.scaled(feedback.reward), feedback.weight
        in_stages = partial(_row_in_stages, score, variance, success, weight)
        row = where_needed(counts & (weight > 1), in_stages, _row(score, variance, success, weight))
        self._fit.add(feedback.arm, x, z, *row.split_with_sizes([1, 1], -1))


def _row(score: Tensor, variance: Tensor, success: Tensor, weight: Tensor) -> Tensor:
    """Return the target and the weight of the row that takes the filter's step, `(runs, 2)`."""
    damping = _damping(variance)
    chance = torch.sigmoid((score * damping).clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    slope = damping * chance * (1 - chance)
    curvature = damping * slope
    target = torch.addcdiv(score, success - chance, slope)
    return torch.cat([target, weight * curvature / (1 - variance * curvature)], -1)


def _row_in_stages(score: Tensor, variance: Tensor, success: Tensor, weight: Tensor) -> Tensor:
    """Do as `_row` in steps of growing weight. One step of a weight above 1 could overshoot."""
    growth, taken = (weight.clamp(min=1).log() / STAGES).exp(), torch.ones_like(score)
    part, total, precision = taken, torch.zeros_like(score), torch.zeros_like(score)
    for _ in range(STAGES + 1):
        target, added = _row(score, variance, success, part).split_with_sizes([1, 1], -1)
        total, precision = total + added * target, precision + added
        variance = variance / (1 + variance * added)
        score = score + variance * added * (target - score)
        part, taken = taken * (growth - 1), taken * growth
    return torch.cat([total / precision, precision], -1)


def _damping(variance: Tensor) -> Tensor:
    """Return κ: the mean of sigmoid(score) is close to sigmoid(κ m)."""
    return (variance * (math.pi / 8) + 1).rsqrt()
