"""The problems on which a policy is checked, unless another is given."""

from collections.abc import Callable, Collection
from dataclasses import replace

import torch
from torch import Tensor

from torchbandit.core.arms import one_hot, take
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random

NOISE = 0.25
# The parts of an observation that hold features, and the names of their sizes in a `Problem`.
FEATURES = {"context": "features", "arm_context": "arm_features"}


class Easy(Environment):
    """One arm is far better than the rest: in each run the first, the middle or the last.

    Args:
        like: Gives the arms, the kind of reward, and the length of a context that says nothing.
        best, rest: The means, as shares of the way from the lowest reward to the highest.
        sleeping: Whether arms come and go.
    """

    def __init__(
        self, like: Problem, best: float = 0.9, rest: float = 0.05, sleeping: bool = False
    ) -> None:
        noise = NOISE if like.rewards == "real" else None
        super().__init__(
            like.arms, like.rewards, like.bounds, like.features, noise, like.arm_features
        )
        self.best, self.rest, self.sleeping, self.stationary = best, rest, sleeping, not sleeping
        self.shares = state(rest, "runs", "arms")
        self.winner = state(0, "runs", dtype=torch.int64)

    def start(self, random: Random) -> None:
        self.winner = (random.uniform() * 3).long() * (self.arms - 1) // 2
        self.shares = self.shares.masked_fill(one_hot(self.winner, self.arms), self.best)

    def observe(self, step: Tensor, random: Random) -> Observation:
        context = available = arm_context = None
        if features := self.problem.features:
            context = 1 + NOISE * random.normal(features)
        if size := self.problem.arm_features:
            # Each arm's features say how good it is.
            arm_context = NOISE * random.normal(self.arms * size).unflatten(-1, (self.arms, size))
            arm_context = arm_context + self.shares[..., None]
        if self.sleeping:
            luck = random.uniform(self.arms)
            available = (luck > 0.6) | (luck == luck.amax(-1, keepdim=True))
        return Observation(step, context, available, arm_context)

    def expected_rewards(self, observation: Observation) -> Tensor:
        return self._reward(self._shares(observation))

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        share = take(self._shares(observation), arm)
        if self.problem.rewards == "real":
            # With equal arms, the point is that all rewards are the same.
            return share + NOISE * (self.best != self.rest) * random.normal()
        return self._reward((random.uniform() < share).double())

    def _shares(self, observation: Observation) -> Tensor:
        return self.shares

    def _reward(self, share: Tensor) -> Tensor:
        low, high = (0, 1) if self.problem.rewards == "real" else self.problem.bounds
        return low * (1 - share) + high * share


class Altered(Easy):
    """Has the rewards of `Easy`, but shows some `parts` of the `FEATURES` after a `change`."""

    def __init__(
        self, like: Problem, change: Callable[[Tensor], Tensor], parts: Collection[str] = FEATURES
    ) -> None:
        super().__init__(like)
        self.change, self.parts = change, tuple(parts)

    def observe(self, step: Tensor, random: Random) -> Observation:
        parts = super().observe(step, random).parts()
        changed = {name: self.change(parts[name]) for name in self.parts if name in parts}
        return Observation(step, **parts | changed)


class Signalled(Easy):
    """A coin decides at each step which of two arms is far better. Only `part` shows it.

    All of the context is positive when arm 0 is better, or all features of the better arm are.
    """

    def __init__(self, like: Problem, part: str) -> None:
        super().__init__(replace(like, arms=2))
        self.part, self.stationary = part, False

    def start(self, random: Random) -> None:
        """No arm is the winner of a whole run."""

    def observe(self, step: Tensor, random: Random) -> Observation:
        parts, sign = super().observe(step, random).parts(), random.normal().sign()
        if self.part == "context":
            return Observation(step, **parts | {"context": sign * parts["context"].abs()})
        shown = torch.stack([sign, -sign], -2) * (1 + parts["arm_context"]).abs()
        return Observation(step, **parts | {"arm_context": shown})

    def better(self, observation: Observation) -> Tensor:
        """Return the better arm, `(runs, 1)`."""
        return (getattr(observation, self.part).flatten(1)[:, :1] < 0).long()

    def _shares(self, observation: Observation) -> Tensor:
        return self.shares.masked_fill(one_hot(self.better(observation), 2), self.best)
