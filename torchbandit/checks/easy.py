"""The problem on which a policy is checked, unless another is given."""

import torch
from torch import Tensor

from torchbandit.core.arms import one_hot, take
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random

NOISE = 0.25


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
            # Each arm's first feature says how good it is.
            arm_context = NOISE * random.normal(self.arms * size).unflatten(-1, (self.arms, size))
            arm_context[..., 0] += self.shares
        if self.sleeping:
            luck = random.uniform(self.arms)
            available = (luck > 0.6) | (luck == luck.amax(-1, keepdim=True))
        return Observation(step, context, available, arm_context)

    def expected_rewards(self, observation: Observation) -> Tensor:
        return self._reward(self.shares)

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        share = take(self.shares, arm)
        if self.problem.rewards == "real":
            # With equal arms, the point is that all rewards are the same.
            return share + NOISE * (self.best != self.rest) * random.normal()
        return self._reward((random.uniform() < share).double())

    def _reward(self, share: Tensor) -> Tensor:
        low, high = (0, 1) if self.problem.rewards == "real" else self.problem.bounds
        return low * (1 - share) + high * share
