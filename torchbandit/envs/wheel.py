"""A problem that punishes too little exploration."""

from torch import Tensor

from torchbandit.core.arms import one_hot, take
from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.environment import Environment
from torchbandit.core.messages import Observation
from torchbandit.core.problem import MAX_REWARD
from torchbandit.core.random import Random
from torchbandit.envs.contextual import CONTEXTUAL_RUNS


class Wheel(Environment):
    """The wheel bandit of Riquelme, Tucker and Snoek (2018), with five arms.

    The context is a uniform point of the unit disc. Arm 0 always has the mean `safe`, and the
    others have `low`. But further than `delta` from the centre, one of those has `high`: arm 1 in
    the quadrant (+, +), 2 in (+, -), 3 in (-, +) and 4 in (-, -). Rewards are N(mean, noise²).

    >>> import torch
    >>> import torchbandit as tb
    >>> points = torch.tensor([[0.3, -0.3], [0.7, -0.7]])
    >>> Wheel().expected_rewards(tb.Observation(torch.tensor(1), points)).tolist()
    [[1.2, 1.0, 1.0, 1.0, 1.0], [1.2, 1.0, 50.0, 1.0, 1.0]]

    Args:
        delta: From 0 to 1. A share of 1 - delta² of the contexts has an arm that pays `high`.
    """

    def __init__(
        self,
        delta: PerRun = 0.95,
        safe: PerRun = 1.2,
        low: PerRun = 1.0,
        high: PerRun = 50.0,
        noise: PerRun = 0.01,
    ) -> None:
        super().__init__(5, "real", features=2)
        self.delta = hyperparameter(delta, low=0, high=1)
        self.safe = hyperparameter(safe, low=-MAX_REWARD, high=MAX_REWARD)
        self.low = hyperparameter(low, low=-MAX_REWARD, high=MAX_REWARD)
        self.high = hyperparameter(high, low=-MAX_REWARD, high=MAX_REWARD)
        self.noise = hyperparameter(noise, low=0, high=MAX_REWARD)

    def largest_noise(self) -> float | None:
        return float(self.noise.max())

    def natural_runs(self) -> int:
        return CONTEXTUAL_RUNS

    def observe(self, step: Tensor, random: Random) -> Observation:
        direction, squared_radius = random.normal(2), random.uniform()
        return Observation(step, direction * (squared_radius / _squared_length(direction)).sqrt())

    def expected_rewards(self, observation: Observation) -> Tensor:
        point = observation.context
        assert point is not None
        quadrant = 1 + 2 * (point[..., :1] < 0).long() + (point[..., 1:] < 0).long()
        prize = one_hot(quadrant, self.arms) & (_squared_length(point) > self.delta.square())
        usual = self.safe.where(one_hot(0 * quadrant, self.arms), self.low)
        return self.high.where(prize, usual)

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return take(self.expected_rewards(observation), arm) + self.noise * random.normal()


def _squared_length(point: Tensor) -> Tensor:
    return point.square().sum(-1, keepdim=True)
