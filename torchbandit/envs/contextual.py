"""Arms whose means are a function of random features, with weights that each run draws."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import MAX_REWARD, RewardKind
from torchbandit.core.random import Random

# Arms times features: what one run holds, or draws at a step.
MAX_WEIGHTS = 10**7
# Learners with features cost far more than those without, of which a job has 2000.
CONTEXTUAL_RUNS = 100
# Both are even functions, so a straight line through the features explains nothing of them.
CURVES: dict[str, Callable[[Tensor], Tensor]] = {
    "square": torch.square,
    "cosine": lambda score: torch.cos(2 * score),
}


class Scored(Environment):
    """Arm a has the score x·θ_a + z_a·β, for a context x and the arm's own features z_a.

    Features are N(0, 1). Each run draws its weights from N(0, 1 / all features), so scores have
    variance 1 at any size. The arguments are those of `Linear`.
    """

    def __init__(
        self,
        arms: int,
        features: int,
        arm_features: int,
        fixed_arms: bool,
        drift: PerRun | None,
        rewards: RewardKind,
    ) -> None:
        super().__init__(arms, rewards, features=features, arm_features=arm_features)
        self.features, self.arm_features = self._kind.features, self._kind.arm_features
        self.fixed_arms = bool(one_of("fixed_arms", fixed_arms, (False, True)))
        size = self.features + self.arm_features
        if not size:
            raise InputError("features or arm_features must be at least 1, and both are 0.")
        if self.arms * size > MAX_WEIGHTS:
            raise InputError(
                f"{self.arms:,} arms with {size:,} features are too many: their product can be "
                f"up to {MAX_WEIGHTS:,}."
            )
        if self.fixed_arms and not self.arm_features:
            raise InputError("fixed_arms keeps each arm's own features: set arm_features too.")
        self.drift = None if drift is None else hyperparameter(drift, low=0, high=1e6)
        self.stationary = self.fixed_arms and not self.features and drift is None
        if self.features:
            self.weights = state(0.0, "runs", "arms", "features")
        if self.arm_features:
            self.shared_weights = state(0.0, "runs", "arm_features")
        if self.fixed_arms:
            self.arm_context = state(0.0, "runs", "arms", "arm_features")

    def breadth(self, arms: int) -> int:
        return max(self.features, self.arm_features)

    def natural_runs(self) -> int:
        return CONTEXTUAL_RUNS

    def start(self, random: Random) -> None:
        self._move_weights(random, 1.0)
        if self.fixed_arms:
            self.arm_context = self._per_arm(random, self.arm_features)

    def observe(self, step: Tensor, random: Random) -> Observation:
        context = random.normal(self.features) if self.features else None
        arm_context = None
        if self.fixed_arms:
            arm_context = self.arm_context.expand(*step.shape[:-2], -1, -1, -1)
        elif self.arm_features:
            arm_context = self._per_arm(random, self.arm_features)
        return Observation(step, context, arm_context=arm_context)

    def expected_rewards(self, observation: Observation) -> Tensor:
        return self.mean(self.scores(observation))

    def scores(self, observation: Observation, arm: Tensor | None = None) -> Tensor:
        """Return each arm's score, `(..., runs, arms)`, or only that of `arm`, `(..., runs, 1)`."""
        parts = []
        if (context := observation.context) is not None:
            parts.append((_of(self.weights, arm) * context[..., None, :]).sum(-1))
        if (arm_context := observation.arm_context) is not None:
            parts.append((_of(arm_context, arm) * self.shared_weights[:, None]).sum(-1))
        return sum(parts[1:], parts[0])

    def mean(self, score: Tensor) -> Tensor:
        """Return the expected reward of an arm with this `score`."""
        return score

    def advance(self, random: Random) -> None:
        if self.drift is not None:
            self._move_weights(random, self.drift)

    def _move_weights(self, random: Random, distance: Tensor | float) -> None:
        """Add to the weights what adds a variance of `distance`² to a score."""
        scale = distance / math.sqrt(self.features + self.arm_features)
        if self.features:
            moves = scale * random.normal(self.arms * self.features)
            self.weights += moves.unflatten(-1, (self.arms, -1))
        if self.arm_features:
            self.shared_weights += scale * random.normal(self.arm_features)

    def _per_arm(self, random: Random, size: int) -> Tensor:
        return random.normal(self.arms * size).unflatten(-1, (self.arms, size))


class Linear(Scored):
    """Arm a pays x·θ_a + z_a·β plus N(0, noise²), for a context x and its own features z_a.

    Features are N(0, 1), and each run draws weights that give the means a variance of 1.

    >>> import torchbandit as tb
    >>> env = Linear(arms=2, features=0, arm_features=5)
    >>> result = tb.simulate(env, tb.policies.Uniform(), runs=500, steps=20)
    >>> round(float(result.optimal_rate.mean()), 1)
    0.5

    Args:
        features: The length of x, for which each arm has its own weights θ_a. It may be 0.
        arm_features: The length of each z_a, for which all arms share the weights β.
        fixed_arms: Whether a run draws each z_a once, and not at every step.
        drift: After every reward the weights take a random step, which adds a variance of
            drift² to the means.
    """

    def __init__(
        self,
        arms: int = 10,
        features: int = 10,
        arm_features: int = 0,
        noise: PerRun = 1.0,
        fixed_arms: bool = False,
        drift: PerRun | None = None,
    ) -> None:
        super().__init__(arms, features, arm_features, fixed_arms, drift, "real")
        self.noise = hyperparameter(noise, low=0, high=MAX_REWARD)

    def largest_noise(self) -> float | None:
        return float(self.noise.max())

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return self.mean(self.scores(observation, arm)) + self.noise * random.normal()


class Nonlinear(Linear):
    """An arm pays a `curve` of the mean m that it has in `Linear`, plus N(0, noise²).

    Args:
        curve: "square" is m², and "cosine" is cos 2m. No linear model can learn either.
    """

    def __init__(
        self,
        arms: int = 4,
        features: int = 5,
        arm_features: int = 0,
        noise: PerRun = 0.1,
        fixed_arms: bool = False,
        drift: PerRun | None = None,
        curve: Literal["square", "cosine"] = "square",
    ) -> None:
        super().__init__(arms, features, arm_features, noise, fixed_arms, drift)
        self.curve = one_of("curve", curve, CURVES)

    def mean(self, score: Tensor) -> Tensor:
        return CURVES[self.curve](score)


class Logistic(Scored):
    """An arm pays 1 with probability sigmoid(center + spread * m), where m is as in `Linear`.

    Args:
        center: The average log-odds. At -4, with a spread of 1, about 3% of pulls pay.
        spread: Their standard deviation.
    """

    def __init__(
        self,
        arms: int = 10,
        features: int = 10,
        arm_features: int = 0,
        center: PerRun = 0.0,
        spread: PerRun = 2.0,
        fixed_arms: bool = False,
        drift: PerRun | None = None,
    ) -> None:
        super().__init__(arms, features, arm_features, fixed_arms, drift, "binary")
        self.center = hyperparameter(center, low=-MAX_REWARD, high=MAX_REWARD)
        self.spread = hyperparameter(spread, low=0, high=MAX_REWARD)

    def mean(self, score: Tensor) -> Tensor:
        return torch.sigmoid(self.center + self.spread * score)

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return (random.uniform() < self.mean(self.scores(observation, arm))).double()


def _of(values: Tensor, arm: Tensor | None) -> Tensor:
    """Keep only the row of each run's `arm`, if there is one, of `(..., runs, arms, size)`."""
    if arm is None:
        return values
    index = arm[..., None].expand(*arm.shape, values.shape[-1])
    return values.expand(*arm.shape[:-1], -1, -1).gather(-2, index)
