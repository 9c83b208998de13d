"""Rewards as a linear function of features."""

from typing import cast

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import MAX_REWARD
from torchbandit.core.random import Random
from torchbandit.models.linear.regression import Prior, Regression, Weights, rounded
from torchbandit.models.linear.rewards import Rewards

# No batch makes earlier rows count less than this, so that the factor stays finite.
FORGOTTEN = 1e-100


class Linear(Regression):
    """Ridge regression of the reward on x·θ_a + z_a·β: a context x, and the arm's features z_a.

        A = λI + Σ x xᵀ      θ = A⁻¹ Σ r x      mean = x·θ      width = σ sqrt(xᵀA⁻¹x)

    A draw is normal, with that mean and width. With a `ridge`, this is all there is to it:

    >>> import torchbandit as tb
    >>> model = Linear(ridge=1, intercept=False)
    >>> model.reset(tb.Problem(runs=1, arms=2, features=1))
    >>> one, random = torch.ones(1, 1, dtype=torch.float64), tb.Stream(0, "example", runs=1)(1)
    >>> seen = tb.Observation(step=torch.tensor(1), context=one)
    >>> model.update(tb.Feedback(seen, arm=torch.tensor([[0]]), reward=one, random=random))
    >>> (model.mean(seen) + model.width(seen)).round(decimals=3).tolist()
    [[1.207, 1.0]]

    Without one, the model assumes no scale. Features are measured in their own `Units`, the
    intercept is free, σ is estimated, and an arm that was unlucky at first is tried again.

    Args:
        ridge: λ, for features as they are and for the intercept.
        intercept: Whether there is one more feature, which is always 1.
        noise: σ. None is 1 with a `ridge`, and otherwise estimated.
        discount: Forget gradually: each update first multiplies the weight of all earlier rewards
            by this, whichever arms paid them. The ridge stays (Russac, Vernade and Cappé, 2019).
        weights: "per_arm" keeps θ_a only, "shared" β only, or "both". "auto" goes by the features
            that there are.
    """

    prior = Prior(intercept=1e6, features=8.0)

    def __init__(
        self,
        ridge: PerRun | None = None,
        intercept: bool = True,
        noise: PerRun | None = None,
        discount: PerRun | None = None,
        weights: Weights = "auto",
    ) -> None:
        super().__init__(ridge, intercept, discount, weights)
        noise = 1.0 if noise is None and ridge is not None else noise
        self.noise = None if noise is None else hyperparameter(noise, low=0, high=MAX_REWARD)
        self._rewards = Rewards(shifts=self.intercept) if ridge is None else None

    def mean(self, observation: Observation) -> Tensor:
        return self._reward(rounded(self._fit.mean(*self._design(observation))))

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        mean, variance = self._fit.moments(*self._design(observation))
        bound, growth = self._bound(observation, variance)
        return self._reward(rounded(mean)), rounded(bound * self._noise(variance, growth))

    def draw(self, observation: Observation, random: Random) -> Tensor:
        mean, variance, deviation = self._draw(observation, random)
        return torch.addcmul(self._reward(mean), deviation, self._noise(variance))

    def update(self, feedback: Feedback) -> None:
        self._learn(feedback, feedback.weight.to(feedback.reward).expand_as(feedback.arm))

    def update_many(self, feedback: Feedback) -> None:
        if len(weight := feedback.weights()):
            self._learn(feedback, weight)

    def _learn(self, feedback: Feedback, weight: Tensor) -> None:
        """Learn from one decision of each run, or from several."""
        self.problem.check_arms(feedback)
        self.problem.check_rewards(feedback)
        counts, fit, rewards, age = weight > 0.0, self._fit, self._rewards, None
        x, z = self._design(feedback.observation, counts)
        if (discount := self.discount) is not None:
            if weight.ndim == 3:
                age = discount ** (counts.sum(0) - counts.cumsum(0))
                weight, discount = weight * age, (discount ** counts.sum(0)).clamp(min=FORGOTTEN)
            else:
                discount = discount.where(counts, 1)
            fit.fade(discount)
            if rewards is not None:
                rewards.fade(discount)
        target = feedback.reward.expand_as(weight)
        if rewards is not None:
            target = rewards.learn(target, counts, age)
        fit.add(feedback.arm, x, z, target, weight)

    def _reward(self, target: Tensor) -> Tensor:
        rewards = self._rewards
        return target if rewards is None else target + rewards.origin.value

    def _noise(self, variance: Tensor, caution: Tensor | float = 1.0) -> Tensor:
        if self.noise is not None:
            return self.noise
        rewards, fit = cast(Rewards, self._rewards), self._fit
        return rewards.noise(fit.loss, fit.count, caution, variance if self._shared else None)
