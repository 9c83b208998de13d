"""Who takes part in an experiment, and under what labels."""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torchbandit import models
from torchbandit.core.errors import InputError
from torchbandit.core.policy import Policy
from torchbandit.experiments.rebuild import settings
from torchbandit.experiments.sweeps import MAX_SETTINGS, Sweep
from torchbandit.policies import UCB, Thompson

Policies = Mapping[str, Policy | Sweep] | Sequence[Policy | Sweep]

MAX_LABEL_LETTERS = 200
# The pairs of policy and model that have a name of their own.
PRESETS: dict[tuple[type, type], str] = {
    (UCB, models.Linear): "lin_ucb",
    (UCB, models.Logistic): "logistic_ucb",
    (UCB, models.Neural): "neural_ucb",
    (Thompson, models.Linear): "lin_ts",
    (Thompson, models.Logistic): "logistic_ts",
    (Thompson, models.Neural): "neural_ts",
    (Thompson, models.NeuralLinear): "neural_linear",
    (Thompson, models.Ensemble): "ensemble",
}


class Contender(NamedTuple):
    """A policy, with the first fields of its `Entry`."""

    label: str
    family: str
    swept: dict[str, Any]
    policy: Policy
    reference: bool = False


def lineup(policies: Policies) -> list[Contender]:
    """Return a contender for each policy, and for each setting of a sweep."""
    if not (isinstance(policies, Mapping | list | tuple) and policies):
        raise InputError(f"Give a list of policies, or a dict of them by label, not {policies!r}.")
    members = list(policies.values() if isinstance(policies, Mapping) else policies)
    for member in members:
        if not isinstance(member, Policy | Sweep):
            hint = ": add () to create one" if callable(member) else ""
            raise InputError(f"policy must be an instance of tb.Policy, not {member!r}{hint}.")
    if isinstance(policies, Mapping):
        labels = list(map(_checked, policies))
    else:
        labels = distinct_labels(list(map(_name, members)), members)

    found = []
    for label, member in zip(labels, members, strict=True):
        if isinstance(member, Policy):
            found.append(Contender(label, label, {}, member))
        else:
            brief = all(len(set(map(short, v))) == len(v) for v in member.grid.values())
            for setting, policy in member.settings():
                words = (f"{k}={short(v) if brief else v}" for k, v in setting.items())
                found.append(Contender(" ".join([label, *words]), label, setting, policy))
        if len(found) > MAX_SETTINGS:
            raise InputError(f"An experiment holds at most {MAX_SETTINGS:,} policies or settings.")
    check_distinct([contender.label for contender in found])
    return found


def distinct_labels(names: Sequence[str], members: Sequence[Policy | Sweep]) -> list[str]:
    """Return `names`. Those that repeat get the settings in which they differ, or else a number."""
    each = [settings("", member) if isinstance(member, Policy) else {} for member in members]
    labels = []
    for name, own in zip(names, each, strict=True):
        namesakes = [other for same, other in zip(names, each, strict=True) if same == name]
        differing = [
            key
            for key, value in own.items()
            if key and not isinstance(value, list) and any(o.get(key) != value for o in namesakes)
        ]
        # A part of another class is told apart by that alone.
        words = (
            f"{key.lstrip('.')}={short(own[key])}"
            for key in differing
            if key.rpartition(".")[0] not in differing or _same_class(key, own, namesakes)
        )
        labels.append(" ".join([name, *words]))
    counts, seen = Counter(labels), Counter[str]()
    for place, label in enumerate(labels):
        if counts[label] > 1:
            seen[label] += 1
            labels[place] = f"{label} ({seen[label]})"
    return labels


def _same_class(key: str, own: dict[str, Any], namesakes: Sequence[dict[str, Any]]) -> bool:
    """Say whether a namesake has the same class of part, with another value for its `key`."""
    part = key.rpartition(".")[0]
    return any(o.get(part) == own[part] and o.get(key) != own[key] for o in namesakes)


def check_distinct(labels: Sequence[str]) -> None:
    """Refuse a label that stands twice."""
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(f"Two policies have the label {label}. Give each its own.")


def _checked(label: Any) -> str:
    text = str(label)
    if not (text.strip() and text.isprintable() and len(text) <= MAX_LABEL_LETTERS):
        raise InputError(
            f"A label must be one line of 1 to {MAX_LABEL_LETTERS} letters, not {text[:250]!r}."
        )
    return text


def _name(member: Policy | Sweep) -> str:
    maker = member.policy if isinstance(member, Sweep) else member
    maker = maker.func if isinstance(maker, functools.partial) else maker
    if preset := PRESETS.get((type(maker), type(getattr(maker, "model", None)))):
        return preset
    named = maker if hasattr(maker, "__name__") else type(maker)
    name = getattr(named, "__dict__", {}).get("_label", getattr(named, "__name__", ""))
    return snake_case("policy" if name == "<lambda>" else name)


def snake_case(name: str) -> str:
    """Turn a class's name into a label."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def short(value: Any) -> str:
    """Write a setting as it stands in a label."""
    return f"{value:g}" if isinstance(value, float) else str(value)
