"""Environments: the problems that policies face."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.messages import Observation
from torchbandit.core.problem import MAX_ARMS, Problem, RewardKind
from torchbandit.core.random import Random
from torchbandit.core.stateful import Stateful, nearest_below


class Environment(Stateful):
    """Many independent bandit problems of one kind.

    A subclass defines `expected_rewards` and `forward`. The arguments are those of `Problem`.

    Attributes:
        stationary: A promise that after `start` the means never change and all arms are always
            available, which makes the metrics cheaper. Finding the best arm needs it. Subclasses
            do not inherit it.
    """

    stationary = False

    def __init_subclass__(cls) -> None:
        cls.stationary = vars(cls).get("stationary", False)
        if "lower_bound" not in vars(cls):
            cls.lower_bound = Environment.lower_bound  # type: ignore[method-assign]

    def __init__(
        self,
        arms: int,
        rewards: RewardKind = "real",
        bounds: tuple[float, float] = (0.0, 1.0),
        features: int = 0,
        noise: float | None = None,
        arm_features: int = 0,
    ) -> None:
        super().__init__()
        self.arms = whole_number("arms", arms, high=MAX_ARMS)
        self._kind = Problem(
            1, self.arms, features, rewards, bounds, noise=noise, arm_features=arm_features
        )

    def describe(
        self, runs: int, horizon: int | None = None, device: torch.device | str = "cpu"
    ) -> Problem:
        """Return the problem to reset this environment and a policy with."""
        sizes = replace(self._kind, runs=runs, arms=self.arms, horizon=horizon)
        return replace(sizes, device=device, noise=self.largest_noise(), stationary=self.stationary)

    def settings(self) -> dict[str, Any]:
        sizes = {name: getattr(self._kind, name) for name in ("features", "arm_features")}
        return super().settings() | {name: size for name, size in sizes.items() if size}

    def largest_noise(self) -> float | None:
        """Return `Problem.noise`. A subclass whose noise is a hyperparameter reads it here."""
        return self._kind.noise

    def natural_runs(self) -> int | None:
        """Return the number of runs for a user who gives none, if it has one of its own."""
        return None if (inner := self._wrapped()) is None else inner.natural_runs()

    def natural_steps(self, runs: int) -> int | None:
        """Return the number of steps for a user who gives none, such as the rows of its data."""
        return None if (inner := self._wrapped()) is None else inner.natural_steps(runs)

    def start(self, random: Random) -> None:
        """Draw each run's own problem. Called once, after `reset`."""

    def lengths(self) -> Tensor | None:
        """Return each run's last step, `(runs, 1)` int64, if some end before the job does.

        Later steps are still taken, but count for nothing. Called once, after `start`.
        """
        return None if (inner := self._wrapped()) is None else inner.lengths()

    def observe(self, step: Tensor, random: Random) -> Observation:
        """Return what the policy sees at `step`."""
        return Observation(step)

    def expected_rewards(self, observation: Observation) -> Tensor:
        """Return the true mean of each arm's next reward, `(..., runs, arms)`."""
        raise InputError(f"{type(self).__name__} must define expected_rewards(self, observation).")

    def standings(self, observation: Observation) -> Tensor | None:
        """Return what ranks the arms, `(..., runs, arms)`, if not their expected rewards.

        The highest is the optimal arm, against whose expected reward regret is measured.
        """
        return None

    def lower_bound(self) -> Tensor | None:
        """Return Lai and Robbins's C of each run, `(runs, 1)`, if their bound applies.

        In the long run, no policy that does well on all problems has regret below C ln t.
        Call it after `start`. Subclasses, whose rewards may differ, do not inherit it.
        """
        return None

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        """Return the reward of each run's `arm`, `(..., runs, 1)`."""
        raise InputError(f"{type(self).__name__} must define forward(observation, arm, random).")

    def advance(self, random: Random) -> None:
        """Let the world change between one reward and the next observation."""

    def _wrapped(self) -> Environment | None:
        return next(nearest_below(self, Environment), None)
