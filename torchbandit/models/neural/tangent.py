"""A network's estimate of each arm's reward, with the uncertainty of NeuralUCB and NeuralTS."""

from typing import Literal, get_args

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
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

Gradients = Literal["last", "all"]

# The width reaches this many σ above the score.
DEVIATIONS = 3.0
# How many entries of gradients are held at once, when many arms and decisions are scored.
MAX_GRADIENTS = 2**22


class Neural(NetworkRegression):
    """Each run trains a network f(x, a) = h_a · φ(x), whose gradient g says how unsure it is.

        Z = ridge + Σ g²        σ = scale sqrt(Σ g² / Z / m)        (m entries of h_a)

    Z has an entry per weight, and sums over the arms that were pulled: the diagonal form of Zhou,
    Li and Gu (2020) and Zhang, Zhou, Li and Gu (2021). Under the logistic loss a pull with the
    predicted chance p counts 4p(1 - p). A draw is the reward at a score from N(f, σ²), and the
    width reaches to that at f + 3σ.

    >>> import torchbandit as tb
    >>> policy = tb.policies.EpsilonGreedy(0.1, Neural(hidden=20))
    >>> result = tb.simulate(tb.envs.Linear(arms=2, features=2, noise=0.1), policy, 8, 100)
    >>> bool(result.optimal_rate[-30:].mean() > 0.8)
    True

    Args:
        network: Your own φ: a class or function that takes the number of inputs, and returns a
            new module from `(rows, inputs)` to `(rows, outputs)`. The heads h_a are added to it.
        hidden, layers: The rectified linear units of the default φ.
        lr: The first learning rate. With n rows in the buffer it is lr / sqrt(1 + n / 100).
        optimizer: The name of a torch optimiser, or a class or function that makes one.
        weight_decay: The penalty on |weights|² / 2, beside the loss summed over the buffer.
        batch_size: The rows of a training step: the newest, and others at random.
        train_steps, train_every: So many steps follow every so many rewards.
        buffer: How many of the latest rewards a run keeps.
        loss: "logistic" or "squared". "auto" is logistic for rewards of 0 and 1.
        standardize: Whether inputs are measured in their running standard deviation, from their
            running mean, and cut off at ±5.
        gradients: Whether g covers the "last" layer, or "all" weights as in the papers.
    """

    def __init__(
        self,
        network: Factory | None = None,
        hidden: int = 100,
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
        scale: PerRun = 1.0,
        ridge: PerRun = 0.3,
        gradients: Gradients = "last",
    ) -> None:
        training = lr, optimizer, weight_decay, batch_size, train_steps, train_every, buffer, loss
        super().__init__(network, hidden, layers, *training, standardize)
        self.scale = hyperparameter(scale, low=0, high=1e12)
        self.ridge = hyperparameter(ridge, low=1e-12, high=1e12)
        self.gradients = one_of("gradients", gradients, get_args(Gradients))

    def reset(self, problem: Problem) -> None:
        super().reset(problem)
        networks = self._networks
        self.head_squares = state(0.0, "runs", "arms", networks.size)
        if self.gradients == "all":
            self.body_squares = state(0.0, "runs", networks.weights.shape[-1], 1)

    def mean(self, observation: Observation) -> Tensor:
        rows, leading = self._rows(observation)
        return self._reward(inputs.as_scores(self._networks(rows)[:, 0], leading))

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        score, deviation = self._posterior(observation)
        mean = self._reward(score)
        return mean, self._reward(score.add(deviation, alpha=DEVIATIONS)) - mean

    def draw(self, observation: Observation, random: Random) -> Tensor:
        score, deviation = self._posterior(observation)
        return self._reward(torch.addcmul(score, deviation, random.normal(self.problem.arms)))

    def _posterior(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Return f and σ."""
        networks, (rows, leading) = self._networks, self._rows(observation)
        embedded = networks.embed(rows)
        score = networks.per_arm(embedded, networks.head())[:, 0]
        # The gradient with respect to an arm's head is φ.
        variance = networks.per_arm(embedded.square(), self._inverse(self.head_squares)[:, None])
        variance = variance[:, 0]
        if self.gradients == "all":
            variance = variance + self._body_variance(rows)
        deviation = inputs.as_scores((variance / networks.size).sqrt(), leading) * self.scale
        return inputs.as_scores(score, leading), deviation

    def _body_variance(self, rows: Tensor) -> Tensor:
        """Return Σ g² / Z over the weights of φ, `(runs, decisions, arms)`."""
        networks, arms, inverse = (
            self._networks,
            self.problem.arms,
            self._inverse(self.body_squares),
        )
        rows = rows if self.problem.arm_features else rows.repeat_interleave(arms, 1)
        heads, places = networks.head()[:, 0], torch.arange(rows.shape[1], device=rows.device)
        parts = [
            networks.gradients(rows[:, some], heads[:, some % arms]).square_() @ inverse
            for some in places.split(MAX_GRADIENTS // (inverse.numel() + 1) + 1)
        ]
        return torch.cat(parts, 1).view(len(rows), -1, arms)

    def _inverse(self, squares: Tensor) -> Tensor:
        return (squares + self.ridge[..., None]).float().reciprocal()

    def _observe(self, rows: Rows, information: Tensor, embedded: Tensor) -> None:
        self.head_squares.baddbmm_(information, embedded[:, 0].mT.double().square())
        if self.gradients == "all":
            heads = rows.pulled.float() @ self._networks.head()[:, 0]
            found = self._networks.gradients(inputs.prepared(rows.inputs, self._features), heads)
            self.body_squares.baddbmm_(found.mT.double().square(), information.sum(1)[..., None])
