"""Upper confidence bounds."""

import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.messages import Observation
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.models import Tabular


class UCB(Policy):
    """Pull untried arms first, then the one with the highest Q(a) + c * sqrt(ln t / N(a)).

    Sutton and Barto (2018), section 2.7. The square root is the tabular model's `width`.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 0, 1]), UCB(c=0), runs=10, steps=100)
    >>> float(result.regret[-1])  # one try of each bad arm
    2.0
    """

    def __init__(
        self, c: PerRun = 1.0, model: Model | None = None, ties: choices.Ties = "random"
    ) -> None:
        super().__init__(ties)
        self.c = hyperparameter(c, low=0, high=1e30)
        self.model = require(Tabular() if model is None else model, "mean", "width")

    def forward(self, observation: Observation) -> choices.Choice:
        mean, width = self.model.mean_and_width(observation)
        return choices.Greedy(mean + _scaled(width, self.c))


def _scaled(width: Tensor, c: Tensor) -> Tensor:
    """Return c * width, where an infinite width stays infinite even if c is 0."""
    # The square of the floor underflows, so finite widths then give exactly 0.
    root = c.sqrt().to(width.dtype).clamp(min=torch.finfo(width.dtype).tiny ** 0.75)
    return width * root * root
