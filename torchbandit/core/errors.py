"""The errors that torchbandit raises on purpose, and the checks that several parts share."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor


class BanditError(Exception):
    """A failure whose message says all that a user needs."""


class InputError(BanditError, ValueError):
    """A setting, policy or environment that cannot be used."""


class CompileError(BanditError, RuntimeError):
    """A step that cannot be compiled, or not without changing its result."""


def whole_number(name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    """Return `value` as an `int`. A float with nothing after the point, like 1e4, counts."""
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (low <= number <= high and number == int(number)):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(number)


def one_of[Option](name: str, value: Option, options: Collection[Any]) -> Option:
    """Return `value` if it is among `options`."""
    if not any(value == option for option in options):
        raise InputError(f"{name} must be one of {', '.join(map(str, options))}, not {value!r}.")
    return value


def numbers(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    above: float = -math.inf,
) -> Tensor:
    """Return a number or (nested) list as a new float64 tensor, finite and within bounds."""
    given = _array(name, value)
    array = given.astype(np.float64)
    wrong = given[~(np.isfinite(array) & (array >= low) & (array <= high) & (array > above))]
    if wrong.size:
        bounds = {"above": above, "at least": low, "at most": high}
        wanted = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        if not (wanted and math.isfinite(wrong[0])):
            wanted.insert(0, "a finite number")
        raise InputError(f"{name} must be {' and '.join(wanted)}, not {wrong[0]}.")
    return torch.from_numpy(array)


def _array(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value.tolist() if isinstance(value, Tensor) else value)
        # NumPy holds fractions, and integers beyond 64 bits, as objects.
        if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
            array = array.astype(np.float64)
    except ValueError:
        raise InputError(f"The rows of {name} must have the same length: {value!r}.") from None
    except OverflowError:
        raise InputError(f"{name} must be a finite number, and this one is too large.") from None
    if array.dtype.kind not in "iuf" or array.size == 0:
        raise InputError(f"{name} must be a number or a list of numbers, not {value!r}.")
    return array
