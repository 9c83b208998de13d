"""The origin and the noise of rewards, for a linear model that is told no scale."""

import torch
from torch import Tensor

from torchbandit.core.arithmetic import TINY
from torchbandit.core.declarations import state
from torchbandit.core.stateful import Stateful


class Rewards(Stateful):
    """Sums over a run's rewards, measured from the first of them.

    Args:
        shifts: False measures from 0, for a model without an intercept.

    Attributes:
        sums: Of the weights w, of w r and w r², and the loss of the regression.
        count: The sum of each arm's weights, N.
    """

    def __init__(self, shifts: bool) -> None:
        super().__init__()
        self.shifts = shifts
        self.origin = state(0.0, "runs")
        self.sums = state(0.0, "runs", 4)
        self.count = state(0.0, "runs", "arms")

    def target(self, reward: Tensor, counts: Tensor) -> Tensor:
        """Return `reward`, `(runs, 1)`, from the origin. The first that `counts` becomes that."""
        if self.shifts:
            self.origin.copy_(reward.where(counts & (self.sums[:, :1] == 0), self.origin))
        return reward - self.origin

    def add(self, arm: Tensor, target: Tensor, weight: Tensor, loss: Tensor) -> None:
        """Count targets, `(..., runs, 1)`, and the `loss` that they added, `(runs, 1)`."""
        weighted = weight * target
        terms = torch.cat([weight, weighted, weighted * target], -1)
        if arm.ndim == 3:
            terms, arm, weight = terms.sum(0), arm[..., 0].T, weight[..., 0].T
        self.sums.add_(torch.cat([terms, loss], -1))
        self.count.scatter_add_(1, arm, weight)

    def fade(self, discount: Tensor, loss: Tensor) -> None:
        """Multiply all weights by `discount`. Keeping up the ridge added `loss`."""
        self.count.mul_(discount)
        self.sums.mul_(discount)[:, 3:].add_(loss)

    def level(self) -> Tensor:
        """Return 1 / N, at most 1: the variance of each arm's average reward, for a noise of 1."""
        return self.count.clamp(min=1).reciprocal()

    def noise(self) -> Tensor:
        """Return σ, where σ² = (loss + arms * variance of all rewards) / (Σ w + 2).

        An arm's first reward leaves no residual, and the variance stands in for it.
        """
        _, mean, square, _ = (self.sums / self.sums[:, :1].clamp(min=TINY)).split(1, -1)
        variance = torch.addcmul(square, mean, mean, value=-1)
        loss = self.sums[:, 3:].add(variance, alpha=self.problem.arms)
        # While all rewards are equal so are all means, and any σ above 0 gives the same choices.
        return (loss / (self.sums[:, :1] + 2)).where(variance > 0, 1).sqrt()
