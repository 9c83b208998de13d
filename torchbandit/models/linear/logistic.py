"""The log-odds of a reward as a linear function of features."""

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun
from torchbandit.core.host import readable
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear.filtering import damping_of, row, rows_in_turn
from torchbandit.models.linear.regression import Prior, Regression, Weights, rounded

# Up to so many runs learn from so many decisions at once. More runs fill the operations anyway.
FEW_RUNS, PIECE = 4, 128
# Subtracting from a larger variance would lose the digits of what is left.
LARGEST_VARIANCE = 1e4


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
        chance = rounded(torch.sigmoid(score * damping_of(variance)))
        bound, _ = self._bound(observation, variance)
        above = (rounded(torch.sigmoid(score + bound)) - chance).clamp(min=0)
        return self.problem.unscaled(chance), above * self.problem.span

    def draw(self, observation: Observation, random: Random) -> Tensor:
        score, _, deviation = self._draw(observation, random)
        return self.problem.unscaled(torch.sigmoid(score + deviation))

    def update(self, feedback: Feedback) -> None:
        self.problem.check_arms(feedback)
        self.problem.check_rewards(feedback)
        weight = feedback.weight.to(feedback.reward).expand_as(feedback.arm)
        x, z = self._design(feedback.observation, weight > 0)
        self._learn(feedback.arm, x, z, self.problem.scaled(feedback.reward), weight)

    def update_many(self, feedback: Feedback) -> None:
        self.problem.check_arms(feedback)
        self.problem.check_rewards(feedback)
        if not len(weights := feedback.weights()):
            return
        x, z = self._design(feedback.observation, weights > 0)
        # That of an absent term is ignored, but it is split like the rest.
        x, z = x if self._own else weights, z if self._shared else weights
        columns = feedback.arm, x, z, self.problem.scaled(feedback.reward), weights
        for piece in zip(*(column.split(PIECE) for column in columns), strict=True):
            if not self._learn_together(*piece):
                for decision in zip(*piece, strict=True):
                    self._learn(*decision)

    def _learn(self, arm: Tensor, x: Tensor, z: Tensor, success: Tensor, weight: Tensor) -> None:
        if self.discount is not None:
            self._fit.fade(self.discount.where(weight > 0, 1))
        found = row(*self._fit.moments(x, z, arm), success, weight)
        self._fit.add(arm, x, z, found[..., :1], found[..., 1:])

    def _learn_together(
        self, arm: Tensor, x: Tensor, z: Tensor, successes: Tensor, weights: Tensor
    ) -> bool:
        """Do as `_learn` does in turn, if that is quicker and as accurate; and say whether."""
        if self.discount is not None or self.problem.runs > FEW_RUNS or not readable(arm):
            return False
        scores, covariance = self._fit.joint(arm, x, z)
        if not covariance.max() < LARGEST_VARIANCE:
            return False
        found = rows_in_turn(scores, covariance, successes.transpose(0, 1), weights.transpose(0, 1))
        self._fit.add(arm, x, z, *found.transpose(0, 1).split(1, -1))
        return True
