"""A few runs, taken through the engine's own step and watched."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torchbandit.checks.easy import FEATURES
from torchbandit.core.choices import Choice
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.random import Random, Stream
from torchbandit.engine.block import Block
from torchbandit.engine.delivery import Delivery
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.setup import Layout, Setup
from torchbandit.engine.tensors import kept


@dataclass(frozen=True)
class Pull:
    """What happened in one step. `means` are the expected rewards, if they are being noted."""

    observation: Observation
    means: Tensor | None
    arm: Tensor
    reward: Tensor
    propensity: Tensor | None


class Trial:
    """A block of runs with a log of its steps.

    Args:
        run: The number of its first run.
        means: Whether to note the expected rewards.
        features: Whether to note all features, which can be large, or only those with a fault.
    """

    def __init__(
        self, setup: Setup, layout: Layout, run: int = 0, means: bool = False, features: bool = True
    ) -> None:
        self.block, self.loop = Block(setup, layout, run), EagerLoop(setup, layout)
        self.log: list[Pull] = []
        self.block.delivery = _Logged(self, means, features)

    def until(self, step: int) -> Self:
        """Take the steps up to this one."""
        if step > len(self.log):
            self.loop.advance(self.block, len(self.log), step, None)
        return self

    def column(self, name: str) -> Tensor:
        """Return a field of the log, with the steps on a leading axis."""
        return torch.stack([getattr(pull, name) for pull in self.log])

    def next_observation(self) -> Observation:
        """Return what the policy is about to see."""
        block = self.block
        with torch.no_grad(), kept(block.env):
            return _copied(block.env.observe(block.step + 1, block.env_stream(block.step + 1)))

    def draws(self, step: int | Tensor) -> Random:
        """Return random numbers that the steps do not use."""
        return Stream(self.loop.setup.seed, "checks", self.block.layout.size)(step)


class _Logged(Delivery):
    """Stands between the block and its policy, and takes notes."""

    def __init__(self, trial: Trial, notes_means: bool, notes_features: bool) -> None:
        super().__init__()
        self.inner, self.log = trial.block.delivery, trial.log
        self.trial, self.notes_means, self.notes_features = trial, notes_means, notes_features

    def choose(self, policy: Policy, observation: Observation) -> Choice:
        means = None
        if self.notes_means:
            env = self.trial.block.env
            means = env.expected_rewards(observation).expand(env.problem.runs, env.arms).clone()
        noted = observation
        if not (self.notes_features or unsound_features(observation)):
            noted = Observation(observation.step, available=observation.available)
        self.seen = _copied(noted), means
        return self.inner.choose(policy, observation)

    def send(self, policy: Policy, feedback: Feedback, number: int) -> None:
        arm, reward = feedback.arm.clone(), feedback.reward.clone()
        self.log.append(Pull(*self.seen, arm, reward, feedback.propensity))
        self.inner.send(policy, feedback, number)


def unsound_features(observation: Observation) -> str | None:
    """Return the name of a part of `observation` with features that are not finite, if any."""
    parts = observation.parts()
    return next((n for n in FEATURES if n in parts and not parts[n].isfinite().all()), None)


def _copied(observation: Observation) -> Observation:
    """An environment may hand out its own state, and then change it in place."""
    parts = {name: part.clone() for name, part in observation.parts().items()}
    return Observation(observation.step, **parts)
