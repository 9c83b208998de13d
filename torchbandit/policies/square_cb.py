"""SquareCB: exploration by inverse gap weighting, over any model that predicts rewards."""

import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.models import Linear


class SquareCB(Policy):
    """Pull each arm a but the best with probability 1 / (K + γ gap(a)), and the best with the rest.

    K arms are available, gap(a) is how far a's estimate is below the best, and γ = gamma t^exponent
    (Foster and Rakhlin, 2020). Gaps are measured in the range of the rewards. Arms that tie for
    the best share the rest.

    >>> import torchbandit as tb
    >>> policy = SquareCB(gamma=8, exponent=0, model=tb.models.Tabular())
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), policy, 500, 100, compile=False)
    >>> round(float(result.optimal_rate[-50:].mean()), 2)  # 1 - 1 / (2 + 8)
    0.9
    """

    def __init__(
        self, gamma: PerRun = 30.0, exponent: PerRun = 0.5, model: Model | None = None
    ) -> None:
        super().__init__()
        self.gamma = hyperparameter(gamma, low=0, high=1e30)
        self.exponent = hyperparameter(exponent, low=0, high=2)
        self.model = require(Linear() if model is None else model, "mean")
        self.lowest = state(torch.inf, "runs")
        self.highest = state(-torch.inf, "runs")

    def forward(self, observation: Observation) -> choices.Choice:
        mean, available = self.model.mean(observation), observation.available
        arms: Tensor | int = self.problem.arms
        if available is not None:
            mean, arms = mean.where(available, -torch.inf), available.sum(-1, keepdim=True)
        gap = (mean.amax(-1, keepdim=True) - mean) / self._range()
        gamma = self.gamma * (self.exponent * self.model.elapsed(observation).log()).exp()
        share = (1 / (arms + gamma * gap)).where(gap < torch.inf, 0)
        best = (gap == 0).double()
        rest = (1 - share.sum(-1, keepdim=True)).clamp(min=0)
        return choices.Categorical(share + best * (rest / best.sum(-1, keepdim=True)))

    def update(self, feedback: Feedback) -> None:
        self.model.update(feedback)
        self._widen(feedback.reward[None], feedback.weight.to(feedback.reward))

    def update_many(self, feedback: Feedback) -> None:
        self.model.update_many(feedback)
        if len(feedback.arm):
            self._widen(feedback.reward, feedback.weights())

    def _widen(self, rewards: Tensor, weights: Tensor) -> None:
        """Take in the range of `rewards`, `(decisions, runs, 1)`."""
        self.lowest = rewards.where(weights > 0, torch.inf).amin(0).minimum(self.lowest)
        self.highest = rewards.where(weights > 0, -torch.inf).amax(0).maximum(self.highest)

    def _range(self) -> Tensor | float:
        """Return the distance between the bounds, or else between the rewards so far."""
        if self.problem.rewards != "real":
            return self.problem.span
        return (self.highest - self.lowest).where(self.highest > self.lowest, 1)
