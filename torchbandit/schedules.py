"""Schedules, which lower a setting such as ε or a temperature as the steps go by."""

import math
from typing import Any

from torch import Tensor

from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful

__all__ = ["Exponential", "Inverse", "Linear", "Logarithmic", "Schedule"]

# Going lower would end in subnormal numbers, which slow many processors down.
LOWEST_EXPONENT = -300.0


class Schedule(Stateful):
    """At step t, a setting is a share of its first value. A subclass defines that `share`.

    >>> import torch
    >>> Inverse(hold=2, floor=0.25)(torch.tensor(1.0), torch.arange(1, 11)[[0, 1, 3, 9]]).tolist()
    [[1.0, 1.0, 0.5, 0.25]]

    Args:
        floor: The setting falls no lower. One that starts lower stays where it is.
    """

    def __init__(self, floor: PerRun = 0.0) -> None:
        super().__init__()
        self.floor = hyperparameter(floor, low=0)

    def forward(self, first: Tensor, step: Tensor) -> Tensor:
        """Return the value at `step` of a setting that starts as `first`."""
        return (first * self.share(step.double())).maximum(self.floor).minimum(first)

    def share(self, t: Tensor) -> Tensor:
        """Return the share at step `t`, which counts from 1. It is cut off at 0 and 1."""
        raise InputError(f"{type(self).__name__} must define share(self, t).")


class Inverse(Schedule):
    """min(1, hold / t)^power. From ε = 1 it is Auer, Cesa-Bianchi and Fischer's (2002) εₙ."""

    def __init__(self, power: PerRun = 1.0, hold: PerRun = 1.0, floor: PerRun = 0.0) -> None:
        super().__init__(floor)
        self.power = hyperparameter(power, low=0, high=100)
        self.hold = hyperparameter(hold, low=1)

    def share(self, t: Tensor) -> Tensor:
        return _exp(self.power * (self.hold / t).log())


class Exponential(Schedule):
    """decay^(t - 1)."""

    def __init__(self, decay: PerRun = 0.99, floor: PerRun = 0.0) -> None:
        super().__init__(floor)
        self.decay = hyperparameter(decay, above=0, high=1)

    def share(self, t: Tensor) -> Tensor:
        return _exp((t - 1) * self.decay.log())


class Linear(Schedule):
    """1 - (t - 1) / steps, down to 0. By default `steps` is the horizon."""

    def __init__(self, steps: PerRun | None = None, floor: PerRun = 0.0) -> None:
        super().__init__(floor)
        self.steps = state(_steps) if steps is None else hyperparameter(steps, low=1)

    def share(self, t: Tensor) -> Tensor:
        return 1 - (t - 1) / self.steps


class Logarithmic(Schedule):
    """1 / ln(e + t - 1), the slow cooling of simulated annealing."""

    def share(self, t: Tensor) -> Tensor:
        return (t + (math.e - 1)).log().reciprocal()


def checked(schedule: Any) -> Schedule | None:
    """Return `schedule`, if it is one or None."""
    if schedule is None or isinstance(schedule, Schedule):
        return schedule
    raise InputError(f"schedule must be one such as tb.schedules.Inverse(), not {schedule!r}.")


def _exp(exponent: Tensor) -> Tensor:
    return exponent.clamp(min=LOWEST_EXPONENT, max=0).exp()


def _steps(problem: Problem) -> Tensor:
    return problem.run_horizon("A linear schedule, unless it is given its steps,")
