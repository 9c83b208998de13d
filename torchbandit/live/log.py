"""The decision log, and reading it.

It is JSON Lines. Each call of an agent is one line, so a crash cannot leave half a batch:

    {"format":"torchbandit decision log","version":1,"log":"3f…","features":0,"arm_features":0}
    {"event":"agent","agent":"9c…","next":1,"arms":["red","blue"],"rewards":"binary",…}
    {"event":"decisions","time":1.8e9,"step":1,"id":[1,2],"arm":["red","red"],"propensity":[…]}
    {"event":"rewards","time":1.8e9,"id":[2],"reward":[1.0],"default":false}

An "agent" line is written when one takes up the log, and when its arms change. It holds for the
decisions from the id `next` on, whose "available" and "arm_context" follow the order of its arms.
"""

import gzip
import json
import math
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from torchbandit.core.errors import InputError
from torchbandit.live.scanning import Scanner

FORMAT = "torchbandit decision log"
VERSION = 1
MAX_HEADER = 4096
# The rows that each "agent" line stands for, and the codes of its arms.
Spans = list[tuple[slice, list[int]]]


def is_decision_log(path: str | PathLike[str]) -> bool:
    """Say whether `path` is a file that an agent has logged to, whatever its name."""
    try:
        with _opened(Path(path)) as file:
            return _first_line(file) is not None
    except OSError, EOFError, TypeError, ValueError:
        return False


def header(file: IO[bytes], path: Path) -> dict[str, Any]:
    """Read the first line of a log."""
    found = _first_line(file)
    if found is None:
        raise InputError(f"{path} is not a decision log.")
    if found["version"] != VERSION:
        raise InputError(
            f"{path} has format {found['version']}, from a newer torchbandit. Upgrade to read it."
        )
    return found


def read_decisions(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the decisions of a log as columns, in the order in which they were made.

    A last line that was cut short is left out. Damage anywhere else is an error.

    Returns:
        labels: Every arm that the log has had, as text.
        id, arm, propensity, reward: An entry per decision. `arm` is a place in `labels`.
        default: Whether the decision was closed with the default reward.
        open: Whether it has no reward yet. `reward` then holds the agent's default.
        context: `(rows, features)`, or None.
        arm_context: `(rows, labels, arm_features)`, or None.
        available: A `(rows, labels)` mask, or None if every arm always was.
        rewards, bounds: The kind of reward, and its bounds unless it is "real".
        floor: The least share of uniform choices.
    """
    path = Path(path)
    try:
        with _opened(path) as file:
            first = header(file, path)
            scanner = Scanner(path, file)
        with scanner:
            return _columns(scanner, first)
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _columns(scanner: Scanner, first: dict[str, Any]) -> dict[str, Any]:
    agents, masked = scanner.survey(first["features"], first["arm_features"])
    if not agents:
        raise InputError(f"{scanner.path} holds no decisions.")
    labels = list(dict.fromkeys(str(label) for agent in agents for label in agent["arms"]))
    made = scanner.decisions(labels)
    ids, rows = made["id"], len(made["id"])
    scanner.refuse(ids[1:], ids[1:] <= ids[:-1], "stands twice, or out of order")
    valid = (made["propensity"] > 0) & (made["propensity"] <= 1)
    scanner.refuse(ids, ~valid, "has a propensity outside (0, 1]")

    starts = [0, *ids.searchsorted([agent["next"] for agent in agents[1:]]), rows]
    codes = {label: code for code, label in enumerate(labels)}
    spans = [
        (slice(start, stop), [codes[str(label)] for label in agent["arms"]])
        for agent, start, stop in zip(agents, starts, starts[1:], strict=False)
    ]
    columns: dict[str, Any] = made | _rewards(scanner, ids, agents, spans) | {"labels": labels}
    columns["context"] = columns["arm_context"] = columns["available"] = None
    if features := first["features"]:
        columns["context"] = scanner.flat("context").reshape(rows, features)
    if first["arm_features"]:
        columns["arm_context"] = np.zeros((rows, len(labels), first["arm_features"]))
        _spread(scanner, "arm_context", np.arange(rows), spans, columns["arm_context"])
    if masked or any(len(arms) < len(labels) for _, arms in spans):
        columns["available"] = available = np.zeros((rows, len(labels)), bool)
        for span, arms in spans:
            available[span, arms] = True
        if masked:
            masks = ids.searchsorted(scanner.flat("id", where="available"))
            _spread(scanner, "available", masks, spans, available)
        scanner.refuse(ids, ~available[np.arange(rows), made["arm"]], "has an unavailable arm")
    return columns | _kind(agents)


def _rewards(
    scanner: Scanner, ids: np.ndarray, agents: list[dict[str, Any]], spans: Spans
) -> dict[str, np.ndarray]:
    given = scanner.rewards()
    # An agent that moves to a new log brings open decisions that this one has never seen.
    if not (ours := given["id"] >= agents[0]["next"]).all():
        given = {name: values[ours] for name, values in given.items()}
    rows = ids.searchsorted(given["id"])
    scanner.refuse(given["id"], np.append(ids, -1)[rows] != given["id"], "has only a reward")
    counts = np.bincount(rows, minlength=len(ids))
    scanner.refuse(ids, counts > 1, "has two rewards")
    reward, default = np.empty(len(ids)), np.zeros(len(ids), bool)
    for agent, (span, _) in zip(agents, spans, strict=True):
        reward[span] = agent["default_reward"]
    reward[rows], default[rows] = given["reward"], given["default"]
    scanner.refuse(ids, ~np.isfinite(reward), "has a reward that is not a finite number")
    return {"reward": reward, "default": default, "open": counts == 0}


def _spread(scanner: Scanner, name: str, rows: np.ndarray, spans: Spans, out: np.ndarray) -> None:
    """Put the values that `rows` have for the arms of their time under the labels of all time."""
    flat = scanner.flat(name)
    for span, arms in spans:
        own = rows[slice(*rows.searchsorted([span.start, span.stop]))]
        shape = (len(own), len(arms), *out.shape[2:])
        values, flat = np.split(flat, [math.prod(shape)])
        if values.size < math.prod(shape) or (span is spans[-1][0] and flat.size):
            raise InputError(f'{scanner.path} is damaged: "{name}" does not match the arms.')
        out[np.ix_(own, np.array(arms))] = values.reshape(shape)


def _kind(agents: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the narrowest kind of reward that holds for all agents, and their lowest floor."""
    kind = max((agent["rewards"] for agent in agents), key=("binary", "bounded", "real").index)
    ends = [end for agent in agents for end in agent["bounds"] or ()]
    bounds = None if kind == "real" else (min(ends), max(ends))
    return {"rewards": kind, "bounds": bounds, "floor": min(agent["floor"] for agent in agents)}


def _opened(path: Path) -> Any:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _first_line(file: IO[bytes]) -> dict[str, Any] | None:
    try:
        found = json.loads(file.readline(MAX_HEADER))
        sizes = all(type(found[name]) is int for name in ("version", "features", "arm_features"))
        return found if found["format"] == FORMAT and sizes else None
    except ValueError, TypeError, KeyError, RecursionError:
        return None
