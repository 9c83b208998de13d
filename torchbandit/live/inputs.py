"""From an application's plain values to checked arrays, before anything is changed."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.problem import MAX_REWARD, Problem
from torchbandit.live.decisions import Label, Parts

MAX_ARMS = 10**6
# Above a Unix time in nanoseconds, and still a finite float32.
MAX_FEATURE = 1e20
NUMBER = Real | Decimal | np.bool_


class Arms:
    """The labels of the arms, in order. A number of arms stands for the labels 0, 1, 2, ..."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Real):
            given = range(whole_number("arms", given, high=MAX_ARMS))
        if isinstance(given, Set):
            given = sorted(given, key=str)  # A set's order changes from process to process.
        self.labels = tuple(map(_label, listed("arms", given)))
        if not 0 < len(self.labels) <= MAX_ARMS:
            raise InputError(f"An agent needs from 1 to {MAX_ARMS:,} arms.")
        self.places: dict[Label, int] = {}
        texts: set[str] = set()
        for place, label in enumerate(self.labels):
            if label in self.places or str(label) in texts:
                raise InputError(f"There is already an arm {label!r}.")
            self.places[label] = place
            texts.add(str(label))

    def find(self, labels: Iterable[Any]) -> list[int]:
        """Return the place of each of the `labels`."""
        places = []
        for label in labels:
            try:
                places.append(self.places[label])
            except KeyError, TypeError:
                known = ", ".join(map(repr, self.labels[:20])) + ", ..." * (len(self.labels) > 20)
                raise InputError(f"There is no arm {label!r}. The arms are {known}.") from None
        return places

    def mask(self, available: Any, rows: int) -> np.ndarray:
        """Return `(rows, arms)` from one list of labels for all decisions, or a list for each."""
        given = listed("available", available)
        shared = not given or isinstance(given[0], str) or not isinstance(given[0], Iterable | None)
        if not shared and len(given) != rows:
            raise InputError(f"available has {len(given):,} lists for {rows:,} decisions.")
        lists = [given] if shared else given
        mask = np.zeros((len(lists), len(self.labels)), bool)
        for row, labels in zip(mask, lists, strict=True):
            labels = self.labels if labels is None else listed("available", labels)
            if not labels:
                raise InputError("available is empty: a decision needs at least one arm.")
            # True equals 1, so a mask would be taken for the arms 0 and 1.
            if isinstance(labels[0], bool | np.bool_):
                raise InputError("available must list the labels of arms, not True and False.")
            row[self.find(labels)] = True
        return np.broadcast_to(mask, (rows, len(self.labels)))


def listed(name: str, values: Any) -> Sequence[Any]:
    """Return a collection as a list of plain values."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {reprlib.repr(values)}.")
    return list(values)


def parts(
    problem: Problem, arms: Arms, rows: int | None, context: Any, available: Any, arm_context: Any
) -> Parts:
    """Return the circumstances of `rows` decisions, or of a single one if that is None."""
    found: Parts = {}
    front, plural = ((), "") if rows is None else ((rows,), "s")
    for name, values, option, shape in (
        ("context", context, "features", (problem.features,)),
        ("arm_context", arm_context, "arm_features", (problem.arms, problem.arm_features)),
    ):
        if values is None and shape[-1]:
            raise InputError(f"This agent has {option}={shape[-1]}, so it needs {name}{plural}=.")
        if values is not None and not shape[-1]:
            raise InputError(f"To take {name}{plural}=, an agent must be built with {option}=.")
        if values is not None:
            array = _numbers(name + plural, values, (*front, *shape), -MAX_FEATURE, MAX_FEATURE)
            found[name] = array.reshape(-1, *shape)
    if available is not None:
        found["available"] = arms.mask(available, 1 if rows is None else rows)
    return found


def rewards(problem: Problem, values: Any, rows: int | None, name: str = "reward") -> np.ndarray:
    """Return `rows` rewards of the problem's kind, or a single one if that is None."""
    low, high = (-MAX_REWARD, MAX_REWARD) if problem.rewards == "real" else problem.bounds
    name, shape = (name, ()) if rows is None else (f"{name}s", (rows,))
    array = _numbers(name, values, shape, low, high)
    if problem.rewards == "binary" and np.count_nonzero(wrong := array != array.round()):
        raise _refusal(name, array, wrong, '0 or 1 with rewards="binary"')
    return array.reshape(-1)


def propensities(values: Any, rows: int) -> np.ndarray:
    """Return `rows` probabilities above 0."""
    array = _numbers("propensities", values, (rows,), 0, 1)
    if not array.all():
        raise _refusal("propensities", array, array == 0, "above 0")
    return array


def share(name: str, value: Any) -> float:
    """Return a number from 0 to 1."""
    return _numbers(name, value, (), 0, 1).item()


def ids(values: Any) -> np.ndarray:
    """Return the ids of decisions. One that has come back as a float, such as 17.0, counts."""
    plain = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 1)
    given = values if plain else listed("ids", values)
    try:
        array = np.asarray(given)
        if array.ndim == 1 and array.dtype.kind == "i":
            return array.astype(np.int64, copy=False)
    except ValueError:
        pass
    return np.array([whole_number("A decision's id", id_, low=0) for id_ in given], np.int64)


def _numbers(name: str, values: Any, shape: tuple[int, ...], low: float, high: float) -> np.ndarray:
    """Return a float64 copy, so that the caller may use its own array again."""
    if not shape and type(values) in (bool, int, float) and low <= values <= high:
        return np.array(values, np.float64)
    try:
        array = np.asarray(values.tolist() if isinstance(values, Tensor) else values)
        if array.dtype == object and all(isinstance(x, NUMBER) for x in array.flat):
            array = array.astype(np.float64)
        plain = array.dtype.kind in "biuf" and not np.ma.is_masked(values)
    except ValueError, OverflowError:
        plain = False
    if not plain:
        wanted = "numbers" if shape else "a number"
        raise InputError(f"{name} must be {wanted}, not {reprlib.repr(values)}.")
    if array.shape != shape and (array.size or math.prod(shape)):
        wanted = f"have shape {shape}" if shape else "be one number"
        raise InputError(f"{name} must {wanted}, but has shape {array.shape}.")
    array = array.astype(np.float64, order="C").reshape(shape)
    if array.size and not low <= array.min() <= array.max() <= high:
        within = (array >= low) & (array <= high)
        raise _refusal(name, array, ~within, f"a number from {low:g} to {high:g}")
    return array


def _refusal(name: str, array: np.ndarray, wrong: np.ndarray, wanted: str) -> InputError:
    place = tuple(np.argwhere(wrong)[0])
    where = "".join(f"[{index}]" for index in place)
    return InputError(f"{name}{where} must be {wanted}, not {array[place]:g}.")


def _label(value: Any) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    value = value.value if isinstance(value, Enum) and isinstance(value, str | int) else value
    kind = type(value)
    text = kind is str and value.encode(errors="replace").decode() == value
    if not (text or kind is int or (kind is float and math.isfinite(value))):
        raise InputError(f"An arm's label must be plain text or a number, not {value!r}.")
    return value
