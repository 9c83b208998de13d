"""Bayesian linear regression on the features that a network has learned."""

from dataclasses import replace

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, state
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear import Linear
from torchbandit.models.neural import inputs
from torchbandit.models.neural.body import Factory
from torchbandit.models.neural.host import runs_where
from torchbandit.models.neural.networks import Networks
from torchbandit.models.neural.optimizer import Maker
from torchbandit.models.neural.regression import (
    BATCH_SIZE,
    BUFFER,
    LR,
    WEIGHT_DECAY,
    Loss,
    NetworkRegression,
)

# The regression is fitted anew once the rows since the last time are this share of the buffer's.
STALE = 0.1
# How many rows of each run it takes at a time.
CHUNK = 512


class NeuralLinear(NetworkRegression):
    """A `Linear` model on the last hidden layer φ of a network (Riquelme, Tucker and Snoek, 2018).

    The network trains as that of `Neural` does. The regression reads a copy of φ, and learns from
    every reward. Once a tenth of the buffer is newer than that copy, it takes a new one and is
    fitted to the whole buffer again, which costs ten rows for each reward.

    If arms have features, they share the weights of φ, and each has its own for the plain context.

    Args:
        ridge, noise: Those of `Linear`. The other arguments are those of `Neural`.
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
        ridge: PerRun | None = None,
        noise: PerRun | None = None,
    ) -> None:
        training = lr, optimizer, weight_decay, batch_size, train_steps, train_every, buffer, loss
        super().__init__(network, hidden, layers, *training, standardize)
        self.head = Head(ridge=ridge, noise=noise)
        vars(self.head)["networks"] = self._networks  # It reads their size, and does not own them.
        self._copied_features = inputs.Moments(of_inputs=True) if standardize else None
        self.copied_at = state(0, "runs", dtype=torch.int64)

    def reset(self, problem: Problem) -> None:
        super().reset(problem)
        first, _ = self._networks.body.first
        self.copied_weights = state(first, "runs", 1, len(first), dtype=torch.float32)

    def mean(self, observation: Observation) -> Tensor:
        return self.head.mean(self._embedded(observation))

    def width(self, observation: Observation) -> Tensor:
        return self.mean_and_width(observation)[1]

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        return self.head.mean_and_width(self._embedded(observation))

    def draw(self, observation: Observation, random: Random) -> Tensor:
        return self.head.draw(self._embedded(observation), random)

    def update(self, feedback: Feedback) -> None:
        super().update(feedback)
        self.head.update(replace(feedback, observation=self._embedded(feedback.observation)))
        due = self._replay.count - self.copied_at > STALE * self._replay.held()
        if runs_where(due):
            self._copy(due)
            self._fit_again(due, feedback)

    def _copy(self, due: Tensor) -> None:
        self.copied_at = self._replay.count.where(due, self.copied_at)
        self.copied_weights = self._networks.weights.where(due[..., None], self.copied_weights)
        if self._features is not None and self._copied_features is not None:
            for name, old in self._copied_features.named_buffers():
                old.copy_(self._features.get_buffer(name).where(due[..., None], old))

    def _fit_again(self, due: Tensor, feedback: Feedback) -> None:
        held, problem = self._replay.held() * due, self.problem
        self.head.restart(due)
        for places in torch.arange(int(held.max()), device=due.device).split(CHUNK):
            ages = held - 1 - places
            rows = self._replay.recall(ages)
            context = rows.inputs[..., : problem.features].transpose(0, 1)
            seen = self._seen(
                Observation(places[:, None, None], context), rows.inputs, places.shape
            )
            known, arm = rows.pulled.max(-1, keepdim=True)
            weight = rows.weights * known * (ages >= 0)[..., None]
            arm, reward, weight = (part.transpose(0, 1) for part in (arm, rows.reward, weight))
            self.head.update_many(Feedback(seen, arm, reward, feedback.random, weight=weight))

    def _embedded(self, observation: Observation) -> Observation:
        rows, leading = inputs.of_arms(observation, self.problem)
        return self._seen(observation, rows, leading)

    def _seen(self, observation: Observation, rows: Tensor, leading: torch.Size) -> Observation:
        """Return what the regression sees of `rows`: one for each decision, or for each arm."""
        rows = inputs.prepared(rows, self._copied_features)
        embedded = self._networks.embed(rows, self.copied_weights)[:, 0, :-1].mT
        if not self.problem.arm_features:
            return replace(observation, context=inputs.as_scores(embedded, leading))
        per_arm = inputs.as_scores(embedded.unflatten(1, (leading.numel(), -1)), leading)
        shape = *per_arm.shape[:-2], self.problem.arms, -1
        return replace(observation, arm_context=per_arm.expand(shape))


class Head(Linear):
    """A linear model whose features are the outputs of some `networks`."""

    networks: Networks

    def reset(self, problem: Problem) -> None:
        size = self.networks.body.outputs
        if problem.arm_features:
            super().reset(replace(problem, arm_features=size))
        else:
            super().reset(replace(problem, features=size))
