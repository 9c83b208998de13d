"""What linear and logistic models share: from an observation to the rows of a regression."""

import math
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.model import Model
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.models.linear.hybrid import Hybrid
from torchbandit.models.linear.units import Units

Weights = Literal["auto", "per_arm", "shared", "both"]

# Without a ridge, exploration along the features sets in over so many steps for each weight.
BOUND_ONSET, DRAW_ONSET = 16.0, 300.0
# The shares of v, at first, and of 1 / N in the variance of a draw.
FIRST_SHARE, LEVEL_SHARE = 0.07, 0.7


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
    they explore little along the features at first, which contexts that vary mostly do by
    themselves. In the end they explore fully, which a few recurring contexts need. And they never
    take an arm's level to be better known than its N rewards alone would make it. With k weights
    in all, the variance is

        of a bound    max(g v, ln t / N) / 2,  where g = 3 ln(1.25 + t / 16k)
        of a draw     max(v (t + 21k) / (t + 300k), 0.7 / N)

    With β no reward belongs to one arm: v stands in for 1 / N, and a draw has the variance v.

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

    @property
    def compiles(self) -> bool:  # type: ignore[override]
        """Forgetting takes a Cholesky factor, which only eager steps have."""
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

    def _bound(self, observation: Observation, variance: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return how far a bound lies above the score, for a noise of 1; and g."""
        if self.ridge is not None:
            return variance.sqrt(), 1.0
        steps, level = self.elapsed(observation), variance if self._shared else self._level()
        growth = (steps / (BOUND_ONSET * self._weight_count()) + 1.25).log() * 3.0
        return ((variance * growth).maximum(level * steps.log()) * 0.5).sqrt(), growth

    def _draw(self, observation: Observation, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        """Return each arm's score, its variance, and how far a draw lies off for a noise of 1."""
        x, z = self._design(observation)
        score, variance = self._fit.moments(x, z)
        if self._shared:
            return score, variance, self._fit.deviation(x, z, random)
        spread = variance
        if self.ridge is None:
            steps, onset = self.elapsed(observation), DRAW_ONSET * self._weight_count()
            share = (steps + FIRST_SHARE * onset) / (steps + onset)
            spread = (variance * share).maximum(self._level() * LEVEL_SHARE)
        return score, variance, spread.sqrt() * random.normal(self.problem.arms)

    def _weight_count(self) -> int:
        return self.problem.arms * self._own + self._shared

    def _level(self) -> Tensor:
        """Return about 1 / N: the variance that an arm's score would have without features."""
        return (self._fit.count + 1 / self.prior.intercept).reciprocal()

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


def rounded(values: Tensor) -> Tensor:
    """Keep 11 digits, so that arms which had the same rewards in another order tie."""
    return ((values.view(torch.int64) + 2**15) & -(2**16)).view(torch.float64)


def _given(part: Tensor | None, name: str, *shape: int) -> Tensor:
    if part is None or part.shape[-len(shape) :] != shape:
        found = "None" if part is None else f"shape {tuple(part.shape)}"
        raise InputError(f"observation.{name} must have shape {shape} here, not {found}.")
    return part.detach().double() if part.requires_grad or part.dtype != torch.float64 else part
