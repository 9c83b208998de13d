"""Rewards as a linear function of features."""

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import MAX_REWARD
from torchbandit.core.random import Random
from torchbandit.models.linear.regression import Prior, Regression, Weights
from torchbandit.models.linear.rewards import Rewards

# The share of xᵀA⁻¹x that a default draw has. Contexts that vary explore much by themselves.
TEMPERED = 0.1
LEVEL = 0.9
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
        return self._reward(self._fit.mean(*self._design(observation)))

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        mean, variance = self._fit.moments(*self._design(observation))
        if self._rewards is not None:
            level = variance if self._shared else self._rewards.level()
            variance = torch.addcmul(variance, level, self.elapsed(observation).log()) * 0.5
        return self._reward(mean), variance.sqrt() * self._noise()

    def draw(self, observation: Observation, random: Random) -> Tensor:
        x, z = self._design(observation)
        if self._shared or self._rewards is None:
            return self._reward(self._fit.draw(x, z, self._noise(), random))
        mean, variance = self._fit.moments(x, z)
        deviation = (TEMPERED * variance + LEVEL * self._rewards.level()).sqrt() * self._noise()
        return self._reward(torch.addcmul(mean, deviation, random.normal(self.problem.arms)))

    def elapsed(self, observation: Observation) -> Tensor:
        if self._rewards is None:
            return super().elapsed(observation)
        return self._rewards.sums[:, :1] + 1

    def update(self, feedback: Feedback) -> None:
        self.problem.check_rewards(feedback)
        weight = feedback.weight.to(feedback.reward).expand_as(feedback.arm)
        counts = weight > 0
        if self.discount is not None:
            self._fade(self.discount.where(counts, 1))
        x, z = self._design(feedback.observation, counts)
        if self._rewards is None:
            self._fit.add(feedback.arm, x, z, feedback.reward, weight)
            return
        target = self._rewards.target(feedback.reward, counts)
        loss = self._fit.add(feedback.arm, x, z, target, weight)
        self._rewards.add(feedback.arm, target, weight, loss)

    def update_many(self, feedback: Feedback) -> None:
        self.problem.check_rewards(feedback)
        weight, reward = feedback.weights(), feedback.reward.expand_as(feedback.arm)
        if not len(weight):
            return
        counts = weight > 0
        if self.discount is not None:
            since = counts.sum(0) - counts.cumsum(0)
            weight = weight * self.discount**since
            self._fade((self.discount ** counts.sum(0)).clamp(min=FORGOTTEN))
        x, z = self._design(feedback.observation, counts)
        if self._rewards is None:
            self._fit.add_many(feedback.arm, x, z, reward, weight)
            return
        self._rewards.target(reward.gather(0, counts.byte().argmax(0)[None])[0], counts.any(0))
        target = reward - self._rewards.origin
        loss = self._fit.add_many(feedback.arm, x, z, target, weight)
        self._rewards.add(feedback.arm, target, weight, loss)

    def _fade(self, discount: Tensor) -> None:
        loss = self._fit.fade(discount)
        if self._rewards is not None:
            self._rewards.fade(discount, loss)

    def _reward(self, target: Tensor) -> Tensor:
        return target if self._rewards is None else target + self._rewards.origin

    def _noise(self) -> Tensor:
        return self._rewards.noise() if self.noise is None else self.noise
