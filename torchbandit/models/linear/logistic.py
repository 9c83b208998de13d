"""The log-odds of a reward as a linear function of features."""

import math

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear.regression import Prior, Regression, Weights

# Beyond these log-odds p (1 - p) would round to 0.
LARGEST_LOG_ODDS = 30.0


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
        chance = torch.sigmoid(score * _damping(variance))
        above = (torch.sigmoid(score + self._bound(observation, variance)) - chance).clamp(min=0)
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
        damping = _damping(variance)
        chance = torch.sigmoid((score * damping).clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        slope = damping * chance * (1 - chance)
        target = score + (self.problem.scaled(feedback.reward) - chance) / slope
        curvature = damping * slope
        weight = feedback.weight * curvature / (1 - variance * curvature)
        self._fit.add(feedback.arm, x, z, target, weight)


def _damping(variance: Tensor) -> Tensor:
    """Return κ: the mean of sigmoid(score) is close to sigmoid(κ m)."""
    return (variance * (math.pi / 8) + 1).rsqrt()
