"""A bootstrapped ensemble of networks."""

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import whole_number
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.random import Random
from torchbandit.models.neural import inputs
from torchbandit.models.neural.body import Factory
from torchbandit.models.neural.optimizer import Maker
from torchbandit.models.neural.regression import (
    BATCH_SIZE,
    BUFFER,
    LR,
    WEIGHT_DECAY,
    Loss,
    NetworkRegression,
)
from torchbandit.models.neural.replay import Rows

MAX_MEMBERS = 1000


class Ensemble(NetworkRegression):
    """Each run trains several networks, each from its own first weights on its own resample.

    A reward counts for each member with a weight that is drawn once from Exp(1), as in the Bayesian
    bootstrap. A draw is the estimate of one member, picked at random (Osband and Van Roy, 2015).
    Resampling alone never doubts an arm whose few rewards were all bad. So a draw adds
    N(0, prior² / (1 + N)) to the score of an arm with N pulls, counted as `Neural` does.

    The mean and width are the average and the standard deviation of such draws, to first order.

    Args:
        members: How many networks a run has. The other arguments are those of `Neural`.
    """

    def __init__(
        self,
        network: Factory | None = None,
        hidden: int = 50,
        layers: int = 1,
        lr: PerRun = LR,
        optimizer: str | Maker = "Adam",
        weight_decay: PerRun = WEIGHT_DECAY,
        batch_size: int = BATCH_SIZE,
        train_steps: int = 1,
        train_every: int = 1,
        buffer: int = BUFFER,
        loss: Loss = "auto",
        standardize: bool = True,
        members: int = 5,
        prior: PerRun = 0.5,
    ) -> None:
        members = whole_number("members", members, high=MAX_MEMBERS)
        training = lr, optimizer, weight_decay, batch_size, train_steps, train_every, buffer, loss
        super().__init__(network, hidden, layers, *training, standardize, members)
        self.members = members
        self.prior = hyperparameter(prior, low=0, high=1e12)
        self.count = state(0.0, "runs", "arms")

    def mean(self, observation: Observation) -> Tensor:
        return self._reward(self._scores(observation).mean(-2))

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        spread, score = torch.std_mean(self._scores(observation), -2, correction=0)
        mean = self._reward(score)
        return mean, self._reward(score + spread.hypot(self._doubt())) - mean

    def draw(self, observation: Observation, random: Random) -> Tensor:
        member = (random.uniform() * self.members).long()[..., None]
        scores, member = torch.broadcast_tensors(self._scores(observation), member)
        score = scores.gather(-2, member[..., :1, :])[..., 0, :]
        return self._reward(score + self._doubt() * random.normal(self.problem.arms))

    def _scores(self, observation: Observation) -> Tensor:
        """Return each member's f, `(..., runs, members, arms)`."""
        rows, leading = self._rows(observation)
        return inputs.as_scores(self._networks(rows).transpose(1, 2), leading)

    def _doubt(self) -> Tensor:
        return self.prior * (1 + self.count).rsqrt()

    def _shares(self, feedback: Feedback) -> Tensor:
        return inputs.weights_of(feedback) * -(-feedback.random.uniform(self.members)).log1p()

    def _observe(self, rows: Rows, information: Tensor, embedded: Tensor) -> None:
        self.count += information.sum(-1)
