"""The origin and the noise of rewards, for a linear model that is told no scale."""

import torch
from torch import Tensor

from torchbandit.core.declarations import state
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.units import Origin

# The reach fades this much more slowly than rewards do, so that it outlasts an idle arm's count.
REACH_MEMORY = 8
# The share of reach² that shared weights count as noise in a direction that they have not seen.
SHARED_REACH = 0.2


class Rewards(Stateful):
    """Measures a run's rewards from the first of them, and estimates their noise.

    Args:
        shifts: False measures from 0, for a model without an intercept.

    Attributes:
        reach: The greatest distance of a reward from the origin.
    """

    def __init__(self, shifts: bool) -> None:
        super().__init__()
        self.shifts = shifts
        self.origin = Origin()
        self.reach = state(0.0, "runs")

    def learn(self, reward: Tensor, counts: Tensor, age: Tensor | None) -> Tensor:
        """Take in `reward`, `(..., runs, 1)`, and return it as measured from the origin.

        Args:
            counts: Which rewards count.
            age: What later rewards of the same batch leave of each one's weight.
        """
        origin, reach = self.origin, self.reach
        if self.shifts:
            origin.learn(reward, counts)
        target = reward - origin.value
        distance = target.abs() * counts
        if age is not None:
            distance = distance * age ** (1 / REACH_MEMORY)
        reach.clamp_(min=distance.amax(0) if distance.ndim == 3 else distance)
        return target

    def fade(self, discount: Tensor) -> None:
        """Follow the weight of all rewards, which was multiplied by `discount`."""
        self.reach.mul_(discount ** (1 / REACH_MEMORY))

    def noise(
        self, loss: Tensor, count: Tensor, caution: Tensor | float, variance: Tensor | None
    ) -> Tensor:
        """Return each arm's σ, from the regression's `loss` and `count`.

        σ² is that of all arms together, or if that is more, (loss + caution reach²) / (N + 1)
        of the arm's own N rewards. The first alone would let an arm that always pays the same take
        away the doubt about all others. The second alone would be too small where rewards are rare.

        Args:
            variance: Where no reward belongs to one arm, that of each score for a noise of 1.
        """
        reach = self.reach
        if variance is None:
            own = torch.addcmul(loss, reach, reach * caution) / (count + 1.0)
            loss, count = loss.sum(-1, keepdim=True), count.sum(-1, keepdim=True)
        else:
            own = reach * reach * SHARED_REACH * variance / (variance + 1)
        square = own.maximum(loss / (count + 1.0))
        # Until rewards differ all means are equal, and any σ above 0 gives the same choices.
        return square.sqrt().where(square > 0.0, 1.0)
