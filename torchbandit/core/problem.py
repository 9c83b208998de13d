"""What a learner may know about a problem before the first step."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from torchbandit.core.errors import InputError, numbers, one_of, whole_number
from torchbandit.core.host import readable
from torchbandit.core.messages import Feedback, Observation

RewardKind = Literal["binary", "bounded", "real"]

MAX_ARMS = 10**7
MAX_RUNS = 10**10
MAX_STEPS = 10**12
# Squares of sums over the longest job still fit a float64.
MAX_REWARD = 1e100


@dataclass(frozen=True)
class Problem:
    """The sizes and kind of a bandit problem.

    Attributes:
        runs: Independent learners, held side by side.
        arms: Arms in each run.
        features: Length of a context; 0 without one.
        rewards: "binary" (0 or 1), "bounded" (within `bounds`) or "real".
        bounds: The lowest and highest reward, unless rewards are "real".
        horizon: The number of steps, or None if it is not known.
        device: Where the state lives.
        noise: For "real" rewards whose tails are normal or lighter, a bound on their standard
            deviation. None if the tails may be heavier, or nothing is known.
        stationary: Whether the means never change, and all arms are always available.
        arm_features: Length of each arm's own context; 0 without one.
    """

    runs: int
    arms: int
    features: int = 0
    rewards: RewardKind = "real"
    bounds: tuple[float, float] = (0.0, 1.0)
    horizon: int | None = None
    device: torch.device | str = "cpu"
    noise: float | None = None
    stationary: bool = True
    arm_features: int = 0

    def __post_init__(self) -> None:
        one_of("rewards", self.rewards, get_args(RewardKind))
        if not _is_interval(self.bounds):
            raise InputError(f"bounds must be the lowest and highest reward, not {self.bounds!r}.")
        if self.noise is not None:
            object.__setattr__(self, "noise", float(numbers("noise", self.noise, 0, MAX_REWARD)))
        if self.rewards == "binary":
            object.__setattr__(self, "bounds", (0.0, 1.0))
        sizes = {
            "runs": whole_number("runs", self.runs, high=MAX_RUNS),
            "arms": whole_number("arms", self.arms, high=MAX_ARMS),
            "features": whole_number("features", self.features, low=0),
            "arm_features": whole_number("arm_features", self.arm_features, low=0),
        }
        if self.horizon is not None:
            sizes["horizon"] = whole_number("horizon", self.horizon, high=MAX_STEPS)
        for name, size in sizes.items():
            object.__setattr__(self, name, size)

    @property
    def span(self) -> float:
        """The distance between the `bounds`; 1 if there is none."""
        return self.bounds[1] - self.bounds[0] or 1.0

    def scaled(self, reward: Tensor) -> Tensor:
        """Return a bounded reward, or an estimate of one, on the scale from 0 to 1."""
        if tuple(self.bounds) != (0, 1):
            reward = (reward - self.bounds[0]) / self.span
        return reward.clamp(0, 1)

    def unscaled(self, share: Tensor) -> Tensor:
        """Undo `scaled`."""
        return share if tuple(self.bounds) == (0, 1) else self.bounds[0] + share * self.span

    def check_rewards(self, feedback: Feedback) -> None:
        """Refuse a reward outside the `bounds`, if it is `readable`. The engine checks all."""
        if self.rewards != "real" and readable(reward := feedback.reward):
            if reward.clamp(*self.bounds).equal(reward):
                return
            wrong = ~self.within_bounds(reward) & (feedback.weight != 0)
            if wrong.any():
                raise InputError(
                    f"A reward must be from {self.bounds[0]:g} to {self.bounds[1]:g} here, "
                    f"not {reward.expand_as(wrong)[wrong][0]:g}."
                )

    def check_arms(self, feedback: Feedback) -> None:
        """Refuse an arm that does not exist, if it is `readable`."""
        if readable(arm := feedback.arm) and not (known := arm.clamp(0, self.arms - 1)).equal(arm):
            raise InputError(f"There is no arm {arm[known != arm][0]}.")

    def within_bounds(self, reward: Tensor) -> Tensor:
        """Return a mask of the rewards that lie within the `bounds`."""
        return (reward >= self.bounds[0]) & (reward <= self.bounds[1])

    def require_bounds(self, who: str, advice: str = "") -> None:
        """Refuse real rewards, on behalf of a policy or model that needs bounded ones."""
        if self.rewards == "real":
            raise InputError(
                f"{who} needs rewards between known bounds, as env=bernoulli has, and these can "
                f"be any number. {advice}".strip()
            )

    def require_context(self, who: str) -> None:
        """Refuse a problem without features, on behalf of a policy or model that needs them."""
        if not self.features:
            raise InputError(
                f"{who} needs a context, as env=digits and env=linear give, and here there is none."
            )

    def require_stationary(self, who: str) -> None:
        """Refuse arms that change, or come and go."""
        if not self.stationary:
            raise InputError(
                f"{who} needs arms whose means never change and that are always available, as "
                "env=bernoulli and env=gaussian have. An environment of your own promises that "
                "with the class attribute stationary = True."
            )

    def require_horizon(self, who: str) -> int:
        """Return the horizon, on behalf of a policy that cannot do without."""
        if self.horizon is None:
            raise InputError(f"{who} needs the number of steps in advance. Give it a horizon.")
        return self.horizon

    def run_horizon(self, who: str) -> Tensor:
        """Return the T to tune for, on the CPU: `()`, or `(runs, 1)` if runs differ in length."""
        return torch.tensor(self.require_horizon(who), dtype=torch.float64, device="cpu")

    def run_arms(self, observation: Observation | None = None) -> Tensor | int:
        """Return the K to tune for: `arms`, or a column if some runs have fewer.

        Within a step, give the `observation`.
        """
        return self.arms

    def for_runs(self, runs: Tensor) -> Problem:
        """Return the problem of the runs with these numbers, `(runs,)`."""
        return self


def _is_interval(bounds: Any) -> bool:
    try:
        low, high = bounds
        return bool(-math.inf < low <= high < math.inf)
    except TypeError, ValueError:
        return False
