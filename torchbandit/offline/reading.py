"""From a table, arrays or an agent's decision log to a checked `Log`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchbandit.core.errors import InputError, one_of
from torchbandit.live.log import is_decision_log, read_decisions
from torchbandit.offline.columns import Columns, from_table
from torchbandit.offline.log import Log, generator
from torchbandit.offline.propensities import SOURCES, as_uniform, estimated

# With so many rows outside the largest group, a log is not grouped by chance.
GROUPED_ROWS = 10


def read_log(
    source: Any,
    columns: Mapping[str, Any] | None = None,
    propensities: str = "logged",
    arms: int | Sequence[Any] | None = None,
    bounds: Sequence[float] | None = None,
    decimal: str | None = None,
    seed: int = 0,
) -> Log:
    """Return the log in `source`. The arguments are those of `evaluate`."""
    one_of("propensities", propensities, SOURCES)
    named = Columns.given(columns)
    if isinstance(source, str | os.PathLike) and is_decision_log(Path(source).expanduser()):
        settings = {"columns": named != Columns(), "propensities": propensities != "logged"}
        settings |= {"arms": arms is not None, "bounds": bounds is not None}
        if given := [name for name, is_set in settings.items() if is_set]:
            raise InputError(f"{source} is an agent's log, which says it all: drop {given[0]}.")
        return _of_agent(Path(source).expanduser())
    log = from_table(source, named, propensities == "logged", arms, bounds, decimal)
    if propensities != "logged":
        log = as_uniform(log) if propensities == "uniform" else estimated(log)
    return _in_order(log, seed)


def _of_agent(path: Path) -> Log:
    found = read_decisions(path)
    if not (rows := len(found["arm"])):
        raise InputError(f"{path} holds no decisions yet.")
    notes = []
    if (unrewarded := found["default"] | found["open"]).any():
        waiting, default = int(found["open"].sum()), found["reward"][unrewarded.argmax()]
        notes.append(
            f"Of {rows:,} decisions, {waiting:,} are still open and "
            f"{int(unrewarded.sum()) - waiting:,} were closed without a reward. They count with "
            f"the agent's default reward, {default:g}."
        )
    names = ("labels", "arm", "reward", "propensity", "context", "available", "arm_context")
    parts = {name: found[name] for name in names}
    return Log(path.name, **parts, kind=found["rewards"], bounds=found["bounds"], notes=notes)


def _in_order(log: Log, seed: int) -> Log:
    """Shuffle a log that was sorted. Its earlier rows would say nothing true of its later ones."""
    for name, values in (("arm", log.arm), ("reward", log.reward)):
        if _grouped(values):
            order = generator(seed, "order").permutation(len(log))
            note = (
                f"The rows are sorted by {name}, so they were shuffled. If a bandit made them, "
                "give them in the order of time."
            )
            return replace(log.select(order), notes=[*log.notes, note])
    return log


def _grouped(values: np.ndarray) -> bool:
    """Say whether equal values stand together, or all are in order, and hardly by chance."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    sizes = np.diff(changes, prepend=0, append=len(values))
    if len(values) - sizes.max() < GROUPED_ROWS:
        return False
    firsts = values[np.append(0, changes)]
    if values.dtype.kind == "i":
        return bool(sizes.max() > 1 and np.bincount(firsts).max() == 1)
    return bool((firsts[1:] > firsts[:-1]).all() or (firsts[1:] < firsts[:-1]).all())
