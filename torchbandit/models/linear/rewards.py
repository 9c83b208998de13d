"""The origin and the noise of rewards, for a linear model that is told no scale."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.declarations import state
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.units import Origin


class Rewards(Stateful):
    """Sums over a run's rewards, measured from the first of them.

    Args:
        shifts: False measures from 0, for a model without an intercept.

    Attributes:
        sums: Of the weights w, of w r and w r², and the loss of the regression.
    """

    def __init__(self, shifts: bool) -> None:
        super().__init__()
        self.shifts = shifts
        self.origin = Origin()
        self.sums = state(0.0, "runs", 4)

    def target(self, reward: Tensor, counts: Tensor) -> Tensor:
        """Return `reward`, `(..., runs, 1)`, from the origin: the first that `counts`."""
        origin = self.origin
        if self.shifts:
            origin.learn(reward, counts)
        return reward - origin.value

    def add(self, target: Tensor, weight: Tensor, loss: Tensor) -> None:
        """Count targets, `(..., runs, 1)`, and the `loss` that they added, `(runs, 1)`."""
        weighted = weight * target
        terms = [weight, weighted, weighted * target]
        self.sums.add_(torch.cat([*(t.sum(0) if t.ndim == 3 else t for t in terms), loss], -1))

    def fade(self, discount: Tensor, loss: Tensor) -> None:
        """Multiply all weights by `discount`. Keeping up the ridge added `loss`."""
        self.sums = torch.addcmul(pad(loss, (3, 0)), self.sums, discount)

    def noise(self) -> Tensor:
        """Return σ, where σ² = (loss + arms * variance of all rewards) / (Σ w + 2).

        An arm's first reward leaves no residual, and the variance stands in for it.
        """
        weight, total, squares, loss = self.sums.split_with_sizes([1, 1, 1, 1], -1)
        deviations = torch.addcmul(squares, total, total / weight, value=-1)
        square = torch.addcdiv(loss, deviations, weight, value=self.problem.arms) / (weight + 2)
        # Until rewards differ all means are equal, and any σ above 0 gives the same choices.
        return square.sqrt().where(square > 0, 1)
