"""What linear and logistic models share: from an observation to the rows of a regression."""

import math
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.model import Model
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear.hybrid import Hybrid
from torchbandit.models.linear.units import Units

Weights = Literal["auto", "per_arm", "shared", "both"]

# The shares of v and of 1 / N in the variance of a draw, where no ridge is given.
DRAW_SHARES = 0.15, 0.5


class Prior(NamedTuple):
    """The prior of a score where no ridge is given, as variances.

    Attributes:
        intercept: Of the score at the features' origin.
        features: Of what all features add to it, if each is one unit from its origin.
    """

    intercept: float
    features: float


class Regression(Model):
    """Arm a has the score x·θ_a + z_a·β, with a normal posterior over θ_a and β.

    Given a ridge, bounds and draws use the score's posterior variance v as it is. Without one,
    they explore less along the features, which contexts that vary mostly do by themselves, and
    more in an arm's level, which only pulling that arm can show. For its N rewards:

                       a bound                a draw
        per arm        (v + ln t / N) / 2     0.15 v + 0.5 / N
        with β         (v + v ln t) / 2       v

    The arguments are those of `Linear`.
    """

    prior: Prior

    def __init__(
        self, ridge: PerRun | None, intercept: bool, discount: PerRun | None, weights: Weights
    ) -> None:
        super().__init__()
        self.ridge = None if ridge is None else hyperparameter(ridge, low=1e-30, high=1e30)
        self.intercept = bool(one_of("intercept", intercept, (False, True)))
        self.discount = None if discount is None else hyperparameter(discount, low=1e-3, high=1)
        self.weights = one_of("weights", weights, get_args(Weights))
        if ridge is None:
            self.count = state(0.0, "runs", "arms")

    @property
    def compiles(self) -> bool:  # type: ignore[override]
        """Forgetting takes a QR decomposition, which only eager steps have."""
        return self.discount is None

    def reset(self, problem: Problem) -> None:
        self._own, self._shared = self._sizes(problem)
        self._fit = Hybrid(self._own, self._shared)
        columns = [max(size - self.intercept, 0) for size in (self._own, self._shared)]
        stretch = math.sqrt(sum(columns) / self.prior.features)
        self._units, self._arm_units = (
            Units(size, self.intercept, stretch) if size and self.ridge is None else None
            for size in columns
        )
        super().reset(problem)

    def breadth(self, arms: int) -> int:
        return self._own + self._shared + 1 if "problem" in vars(self) else 1

    def elapsed(self, observation: Observation) -> Tensor:
        step = super().elapsed(observation)
        return step if self.discount is None else step.minimum(1 / (1 - self.discount))

    def _bound(self, observation: Observation, variance: Tensor) -> Tensor:
        """Return how far a bound lies above the score, for a noise of 1."""
        if self.ridge is not None:
            return variance.sqrt()
        level = variance if self._shared else self._level()
        return (torch.addcmul(variance, level, self.elapsed(observation).log()) * 0.5).sqrt()

    def _draw(self, observation: Observation, noise: Tensor | float, random: Random) -> Tensor:
        """Return a draw of each arm's score."""
        x, z = self._design(observation)
        if self.ridge is not None or self._shared:
            return self._fit.draw(x, z, noise, random)
        score, variance = self._fit.moments(x, z)
        variance = (variance * DRAW_SHARES[0]).add(self._level(), alpha=DRAW_SHARES[1])
        return torch.addcmul(score, variance.sqrt() * noise, random.normal(self.problem.arms))

    def _level(self) -> Tensor:
        """Return about 1 / N: the variance that an arm's score would have without features."""
        return (self.count + 1 / self.prior.intercept).reciprocal()

    def _add(self, arm: Tensor, x: Tensor, z: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        """Learn from one decision or several, and return what that adds to the loss."""
        loss = self._fit.add(arm, x, z, target, weight)
        if self.ridge is None:
            if arm.ndim == 3:
                arm, weight = arm[..., 0].T, weight[..., 0].T
            self.count.scatter_add_(1, arm, weight)
        return loss

    def _fade(self, discount: Tensor) -> Tensor:
        """Multiply the weight of all rewards by `discount`, and return the ridge's new loss."""
        if self.ridge is None:
            self.count.mul_(discount)
        return self._fit.fade(discount)

    def _sizes(self, problem: Problem) -> tuple[int, int]:
        """Return how many weights each arm has, and how many all share."""
        name, kind = type(self).__name__, self.weights
        if kind == "auto":
            kind = ("both" if problem.features else "shared") if problem.arm_features else "per_arm"
        if kind != "per_arm" and not problem.arm_features:
            raise InputError(
                f"{name} with weights={kind} needs features of each arm, as "
                "env=linear env.arm_features=5 gives, and here there are none."
            )
        if kind != "shared" and not self.intercept:
            problem.require_context(f"{name} without an intercept")
        return (
            (problem.features + self.intercept) * (kind != "shared"),
            (problem.arm_features + self.intercept) * (kind != "per_arm"),
        )

    def _design(
        self, observation: Observation, counts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return x and z for `Hybrid`. The runs in which a decision `counts` learn their units."""
        problem, x, z = self.problem, observation.step, observation.step
        if self._own:
            if problem.features:
                x = _given(observation.context, "context", problem.runs, problem.features)
            else:
                x = x.new_empty(problem.runs, 0, dtype=torch.float64)
            # Beside a shared intercept, that of an arm has to be earned like any other weight.
            variance = self.prior.features / 2 if self._shared else self.prior.intercept
            x = self._columns(x.unsqueeze(-2), self._units, counts, variance)
        if self._shared:
            shape = problem.runs, problem.arms, problem.arm_features
            z = _given(observation.arm_context, "arm_context", *shape)
            z = self._columns(z, self._arm_units, counts, self.prior.intercept)
        return x, z

    def _columns(
        self, x: Tensor, units: Units | None, counts: Tensor | None, variance: float
    ) -> Tensor:
        """Return the rows x behind an intercept, on a scale that makes the ridge 1."""
        if counts is not None and counts.ndim == 3:
            x = x.expand(len(counts), *x.shape[-3:])
        if units is not None:
            x = units.measure(x) if counts is None else units.learn(x, counts)
        if self.ridge is None:
            return pad(x, (1, 0), value=math.sqrt(variance)) if self.intercept else x
        return (pad(x, (1, 0), value=1.0) if self.intercept else x) * self.ridge.rsqrt()[..., None]


def _given(part: Tensor | None, name: str, *shape: int) -> Tensor:
    if part is None or part.shape[-len(shape) :] != shape:
        found = "None" if part is None else f"shape {tuple(part.shape)}"
        raise InputError(f"observation.{name} must have shape {shape} here, not {found}.")
    return part.detach().double() if part.requires_grad or part.dtype != torch.float64 else part
