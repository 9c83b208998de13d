"""What the neural models share: networks that learn to predict rewards from a replay buffer."""

from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.errors import one_of, whole_number
from torchbandit.core.host import readable
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.model import Model
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.neural import inputs
from torchbandit.models.neural.body import Factory, chosen_factory
from torchbandit.models.neural.networks import Networks
from torchbandit.models.neural.optimizer import Maker
from torchbandit.models.neural.replay import Replay, Rows

Loss = Literal["auto", "logistic", "squared"]

LR = 0.02
WEIGHT_DECAY = 0.5
BATCH_SIZE = 32
BUFFER = 10_000
# With n rows in the buffer, the learning rate is lr / sqrt(1 + n / SETTLING).
SETTLING = 100


class NetworkRegression(Model):
    """Networks with scores f(x, a), which minimise Σ loss + weight_decay |weights|² / 2.

    A score is the log-odds of a reward under the logistic loss, and under the squared loss the
    reward in standard deviations from the average. The arguments are those of `Neural`.
    """

    compiles = False

    def __init__(
        self,
        network: Factory | None,
        hidden: int,
        layers: int,
        lr: PerRun,
        optimizer: str | Maker,
        weight_decay: PerRun,
        batch_size: int,
        train_steps: int,
        train_every: int,
        buffer: int,
        loss: Loss,
        standardize: bool,
        members: int = 1,
    ) -> None:
        super().__init__()
        factory = chosen_factory(network, hidden, layers)
        self._networks = Networks(factory, optimizer, members)
        vars(self).update(self._networks.description())
        self.lr = hyperparameter(lr, low=0, high=1e3)
        self.weight_decay = hyperparameter(weight_decay, low=0, high=1e9)
        self.batch_size = whole_number("batch_size", batch_size, high=10**5)
        self.train_steps = whole_number("train_steps", train_steps, high=10**4)
        self.buffer = whole_number("buffer", buffer, high=10**9)
        most = min(self.batch_size, self.buffer)  # A batch holds all the rows that are new.
        self.train_every = whole_number("train_every", train_every, high=most)
        self.loss = one_of("loss", loss, get_args(Loss))
        self.standardize = bool(one_of("standardize", standardize, (False, True)))
        self._replay = Replay(self.buffer, members)
        self._features = inputs.Moments(of_inputs=True) if standardize else None
        self._rewards = inputs.Moments(of_inputs=False)

    def reset(self, problem: Problem) -> None:
        if self.loss == "logistic":
            problem.require_bounds("The logistic loss", "Use loss=squared.")
        self._logistic = self.loss == "logistic" or (
            self.loss == "auto" and problem.rewards == "binary"
        )
        super().reset(problem)

    def breadth(self, arms: int) -> int:
        return self._networks.values(self.batch_size) // arms + 1

    def update(self, feedback: Feedback) -> None:
        self.problem.check_arms(feedback)
        self.problem.check_rewards(feedback)
        weight, row = inputs.weights_of(feedback), inputs.of_pulled(feedback, self.problem)
        active = weight > 0
        self._networks.start(feedback.random, active)
        if self._features is not None:
            self._features.add(row, weight)
        if not self._logistic:
            self._rewards.add(feedback.reward, weight)
        self._replay.add(row, feedback.arm, feedback.reward, self._shares(feedback), active)
        due = active & (self._replay.count % self.train_every == 0)
        luck = feedback.random.set_aside(self.train_steps * self.batch_size)
        if not readable(due) or due.any():
            for step in range(self.train_steps):
                self._train(luck, due, newest=0 if step else self.train_every)

    def _shares(self, feedback: Feedback) -> Tensor:
        """Return how much `feedback` counts for each member, `(runs, members)`."""
        return inputs.weights_of(feedback)

    def _observe(self, rows: Rows, information: Tensor, embedded: Tensor) -> None:
        """Take note of new `rows` before they are learned.

        Args:
            information: What each row says about each arm, `(runs, arms, rows)`: its weight times
                the curvature of the loss, which is at most 1.
            embedded: Each member's φ of the rows.
        """

    @torch.enable_grad()
    def _train(self, random: Random, due: Tensor, newest: int) -> None:
        """Take a step in the runs that are `due`, on their `newest` rows and others at random."""
        networks, held = self._networks, self._replay.held().clamp(min=1).double()
        ages = (random.uniform(self.batch_size) * held).long()
        ages[:, :newest] = torch.arange(newest, device=ages.device)
        rows = self._replay.recall(ages)
        learned = networks.learned()
        embedded = networks.embed(inputs.prepared(rows.inputs, self._features), learned["weights"])
        scores = (networks.head(learned) @ embedded * rows.pulled.mT[:, None]).sum(-2)
        if newest:
            new = Rows(*(part[:, :newest] for part in rows))
            information = new.weights.mean(-1) * due
            if self._logistic:  # 4p(1 - p)
                information /= (scores.detach()[..., :newest].mean(1) / 2).cosh().square()
            self._observe(
                new, new.pulled.mT * information[:, None], embedded.detach()[..., :newest]
            )
        if self._logistic:
            target = self.problem.scaled(rows.reward).mT.float().expand_as(scores)
            loss = binary_cross_entropy_with_logits(scores, target, reduction="none")
        else:
            loss = (scores - self._rewards(rows.reward).mT.float()).square() / 2
        shares = (rows.weights.mT / self.batch_size).float()
        lr = self.lr * (1 + held / SETTLING).rsqrt()
        networks.descend(loss, shares, learned, lr, due, (self.weight_decay / held).float())

    def _rows(self, observation: Observation) -> tuple[Tensor, torch.Size]:
        """Do as `inputs.of_arms`, with the rows ready for the networks."""
        rows, leading = inputs.of_arms(observation, self.problem)
        return inputs.prepared(rows, self._features), leading

    def _reward(self, scores: Tensor) -> Tensor:
        """Return the rewards that `(..., runs, arms)` scores stand for."""
        if self._logistic:
            return self.problem.unscaled(scores.sigmoid())
        return torch.addcmul(self._rewards.mean[:, 0], self._rewards.spread[:, 0], scores)
