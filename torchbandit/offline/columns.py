"""From a table's columns to a `Log`. A value that cannot be right names its row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from torchbandit.core.errors import InputError, numbers
from torchbandit.core.problem import MAX_REWARD, RewardKind
from torchbandit.data import Table, read
from torchbandit.experiments.rebuild import suggestion
from torchbandit.offline.labels import arm_labels
from torchbandit.offline.log import Log

# The square of the largest reward, with the weight that this gives, still fits a float64.
LEAST_PROPENSITY = 1e-40
# What rounding may add to or take from the sum of a row's probabilities.
SUM_TOLERANCE = 0.02
# In a dict of arrays, these keys mean what they say.
IMPLIED = ("context", "target", "available", "arm_context")


@dataclass(frozen=True)
class Columns:
    """Where a table has each part of a log. `evaluate` describes them."""

    arm: str = "arm"
    reward: str = "reward"
    propensity: str = "propensity"
    context: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    available: tuple[str, ...] = ()
    arm_context: tuple[str, ...] = ()

    @classmethod
    def given(cls, columns: Mapping[str, Any] | None) -> Self:
        """Check what a user wrote. None leaves a default as it is."""
        if not isinstance(columns, Mapping | None):
            raise InputError(f"columns must hold names, such as columns.arm=item, not {columns!r}.")
        defaults = {field.name: field.default for field in fields(cls)}
        found: dict[str, Any] = {}
        for part, value in (columns or {}).items():
            if part not in defaults:
                raise InputError(f"There is no columns.{part}. {suggestion(part, list(defaults))}")
            one = isinstance(value, str | int | float)
            if value is None:
                continue
            if isinstance(defaults[part], tuple) and not isinstance(value, Mapping | set):
                found[part] = tuple(map(str, [value] if one else value))
            elif one:
                found[part] = str(value)
            else:
                wanted = "one name" if isinstance(defaults[part], str) else "a list of names"
                raise InputError(f"columns.{part} must be {wanted}, not {value!r}.")
        return cls(**found)


def from_table(
    source: Any,
    named: Columns,
    logged: bool,
    arms: int | Sequence[Any] | None,
    bounds: Sequence[float] | None,
    decimal: str | None,
) -> Log:
    """Return the log in a table. Unless propensities were `logged`, they are all 1 for now."""
    table = read(source, decimal)
    if isinstance(source, Mapping):
        implied: dict[str, Any] = {
            n: (n,) for n in IMPLIED if n in source and not getattr(named, n)
        }
        named = replace(named, **implied)
    named = _found(table, named, logged)
    reward, kind, ends = _rewards(table, named.reward, bounds)
    propensity = _propensities(table, named.propensity) if logged else np.ones(len(table))
    target = _shares(table, named.target, "target probability")
    available = _shares(table, named.available, "sign of availability")
    by_arm = {"available": (named.available, available)}
    if target is not None and target.shape[1] > 1:
        by_arm["target"] = (named.target, target)
    sizes = {
        f"columns.{p}": (names, v.shape[1]) for p, (names, v) in by_arm.items() if v is not None
    }
    arm, labels, places = arm_labels(table, named.arm, arms, sizes)
    if available is not None:
        available = _available(table, available[:, places["columns.available"]], arm, labels)
    if target is not None:
        order = places.get("columns.target")
        target = target[:, 0] if order is None else _target(table, target[:, order], available)
    notes = []
    if not logged and table.has(named.propensity):
        notes.append(f'The column "{table.find(named.propensity)}" is not used.')
    return Log(
        table.name,
        labels,
        arm,
        reward,
        propensity,
        _context(table, named),
        available,
        _arm_context(table, named.arm_context, len(labels)),
        target,
        kind,
        ends,
        notes,
    )


def _found(table: Table, named: Columns, logged: bool) -> Columns:
    """Spell the names as the table does, and refuse those that would give the answer away."""
    arm, reward = (table.find(getattr(named, p), f"columns.{p}") for p in ("arm", "reward"))
    propensity = named.propensity
    if logged and propensity == Columns.propensity and not table.has(propensity):
        similar = [
            name for name in table.columns if "prop" in name.lower() or "prob" in name.lower()
        ]
        raise InputError(
            f"{table.name} has no propensities: the probability that each row's arm had of being "
            "chosen. Without them a good arm cannot be told from a favoured one. Name their "
            f"column with columns.propensity={similar[0] if similar else 'NAME'}, state that all "
            "arms were equally likely with propensities=uniform, or ask for propensities=estimate."
        )
    outcomes = {"arm": arm, "reward": reward}
    if logged:
        outcomes["propensity"] = propensity = table.find(propensity, "columns.propensity")
    if len(set(outcomes.values())) < len(outcomes):
        raise InputError(f"The columns of {', '.join(outcomes)} must differ from each other.")
    lists = {
        part: tuple(table.find(name, f"columns.{part}") for name in getattr(named, part))
        for part in (*IMPLIED, "categories")
    }
    lists["context"] += tuple(n for n in lists["categories"] if n not in lists["context"])
    for part, name in outcomes.items():
        if name in lists["context"] + lists["arm_context"]:
            raise InputError(
                f'The {part}, "{name}", cannot be a feature: it is not known before the decision.'
            )
    return Columns(arm, reward, propensity, **lists)


def _rewards(
    table: Table, column: str, bounds: Sequence[float] | None
) -> tuple[np.ndarray, RewardKind, tuple[float, float] | None]:
    reward, (low, high) = table.numbers(column), (-MAX_REWARD, MAX_REWARD)
    if bounds is not None:
        ends = numbers("bounds", bounds, low, high)
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise InputError(f"bounds must be the lowest and highest reward, not {bounds!r}.")
        low, high = ends.tolist()
    wrong = (reward < low) | (reward > high)
    _refuse(table, column, reward, wrong, f"a reward must be from {low:g} to {high:g}")
    if (bounds is None or (low, high) == (0, 1)) and ((reward == 0) | (reward == 1)).all():
        return reward, "binary", (0.0, 1.0)
    return (reward, "real", None) if bounds is None else (reward, "bounded", (low, high))


def _propensities(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    _refuse(table, column, values, (values <= 0) | (values > 1), "a propensity must be in (0, 1]")
    rule = f"a propensity must be at least {LEAST_PROPENSITY:g}"
    _refuse(table, column, values, values < LEAST_PROPENSITY, rule)
    return values


def _numbers(table: Table, column: str) -> np.ndarray:
    """Return a column of numbers, or of lists of them, as `(rows, size)`."""
    values, names = table.features([column])
    return values if names[0] in (column, f"{column}[0]") else table.numbers(column)[:, None]


def _shares(table: Table, columns: Sequence[str], what: str) -> np.ndarray | None:
    parts = [_numbers(table, column) for column in columns]
    for column, part in zip(columns, parts, strict=True):
        _refuse(table, column, part, (part < 0) | (part > 1), f"a {what} must be from 0 to 1")
    return np.hstack(parts) if parts else None


def _available(table: Table, signs: np.ndarray, arm: np.ndarray, labels: list[Any]) -> np.ndarray:
    _refuse(table, None, signs, (signs != 0) & (signs != 1), "availability must be 0 or 1")
    if not (pulled := signs[np.arange(len(arm)), arm]).all():
        row = int(pulled.argmin())
        raise InputError(f"{table.place(row)}: the logged arm, {labels[arm[row]]}, is unavailable.")
    return signs == 1


def _target(table: Table, target: np.ndarray, available: np.ndarray | None) -> np.ndarray:
    sums = (target if available is None else target * available).sum(1)
    rule = f"the target probabilities of the{' available' * (available is not None)} arms"
    _refuse(table, None, sums, abs(sums - 1) > SUM_TOLERANCE, f"{rule} must sum to 1")
    return (target if available is None else target * available) / sums[:, None]


def _context(table: Table, named: Columns) -> np.ndarray | None:
    if not named.context:
        return None
    values, names = table.features(named.context, named.categories)
    for column in named.context:
        if f"{column}=" in names and values[:, names.index(f"{column}=")].all():
            raise InputError(f'The feature "{column}" of {table.name} is empty in every row.')
    return values


def _arm_context(table: Table, columns: Sequence[str], arms: int) -> np.ndarray | None:
    if not columns:
        return None
    values = np.hstack([_numbers(table, column) for column in columns])
    if values.shape[1] % arms:
        raise InputError(
            f"columns.arm_context has {values.shape[1]} numbers in a row, which {arms} arms cannot "
            "share evenly. List all features of the first arm, then those of the second, and so on."
        )
    return values.reshape(len(table), arms, -1)


def _refuse(
    table: Table, column: str | None, values: np.ndarray, wrong: np.ndarray, rule: str
) -> None:
    if wrong.any():
        rows = np.asarray(wrong.reshape(len(wrong), -1).any(1))
        others = int(rows.sum()) - 1
        raise InputError(
            f"{table.place(int(rows.argmax()), column)}: {rule}, not {values[wrong][0]:.15g}."
            + f" {others:,} more of the {len(rows):,} rows break{'s' * (others == 1)} that rule."
            * bool(others)
        )
