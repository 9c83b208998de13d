"""How a module declares its hyperparameters and its state.

    self.c = hyperparameter(c, low=0)
    self.count = state(0.0, "runs", "arms")

Like `nn.Parameter`, a declaration takes effect when it is assigned to an attribute. From then on
the attribute is a plain tensor.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import torch
from torch import Tensor

from torchbandit.core.errors import InputError, numbers, one_of, whole_number
from torchbandit.core.problem import Problem

# One number for all runs, or one per run.
PerRun = float | Sequence[float] | Tensor
Axis = Literal["runs", "arms", "features", "arm_features"] | int
Initial = float | str | Tensor | Callable[[Problem], Tensor | float]


@dataclass(frozen=True)
class Hyperparameter:
    """A setting and its bounds."""

    value: Any
    low: float
    high: float
    above: float

    def column(self, name: str, value: Any) -> Tensor:
        """Check `value`, and return it as `(1, 1)` or `(runs, 1)`."""
        values = numbers(name, value, self.low, self.high, self.above)
        if values.shape[1:] not in ((), (1,)):
            raise InputError(f"{name} must be a number or one number per run, not {value!r}.")
        return values.reshape(-1, 1)


@dataclass(frozen=True)
class State:
    """The first value, axes and type of a piece of state."""

    initial: Initial
    axes: tuple[Axis, ...]
    dtype: torch.dtype
    parameter: bool

    def shape(self, problem: Problem) -> tuple[int, ...]:
        """Return the shape for `problem`. A value per run is a column."""
        sizes = [getattr(problem, axis) if isinstance(axis, str) else axis for axis in self.axes]
        return (*sizes, 1) if self.axes == ("runs",) else tuple(sizes)


def hyperparameter(
    value: PerRun, low: float = -math.inf, high: float = math.inf, above: float = -math.inf
) -> Tensor:
    """Declare a finite setting with `low <= value <= high` and `value > above`.

    It is held as a float64 buffer, `(1, 1)` or `(runs, 1)`, so each run can have its own value
    and a new value needs no new compiled code.
    """
    return cast(Tensor, Hyperparameter(value, low, high, above))


def state(
    initial: Initial, *axes: Axis, dtype: torch.dtype = torch.float64, parameter: bool = False
) -> Tensor:
    """Declare a tensor that `reset` creates and that may change from step to step.

    Args:
        initial: A number, a tensor, the name of a hyperparameter, or a function of the `Problem`.
        axes: Each is "runs" (first, if at all), "arms", "features", "arm_features" or a size.
            State without "runs" is shared, and must not depend on what happens in any one run.
        dtype: Keep float64 or an integer type for whatever accumulates.
        parameter: Hold it as an `nn.Parameter`, for autograd, instead of a buffer.
    """
    for position, axis in enumerate(axes):
        if isinstance(axis, int):
            whole_number(f"Axis {position} of a state", axis, low=0)
        else:
            names = ("runs", "arms", "features", "arm_features")[bool(position) :]
            one_of(f"Axis {position} of a state", axis, names)
    return cast(Tensor, State(initial, axes, dtype, parameter))
