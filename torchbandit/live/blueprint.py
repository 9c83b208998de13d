"""How to build a policy again: its class, by name, and the arguments that it was given.

A name is only ever looked up among the classes that torchbandit ships and those that the caller
hands over. So a file cannot make anything be imported or called.
"""

import functools
from typing import Any

from torch import nn

from torchbandit import detectors, models, policies, schedules
from torchbandit.core.errors import InputError
from torchbandit.core.policy import Policy
from torchbandit.core.stateful import Stateful
from torchbandit.live.memory import NotData, decoded, encoded


def describe(policy: Policy) -> dict[str, Any]:
    """Return the classes of `policy` and its parts, and a plan if its arguments are plain data."""
    try:
        plan = _plan(policy)
    except NotData:
        plan = None
    return {"plan": plan, "classes": _classes(policy)}


def build(description: dict[str, Any], given: Policy | type[Policy] | None) -> Policy:
    """Return the described policy. `given` is the user's own: an instance to use, or its class."""
    if isinstance(given, Policy):
        return given
    if not (given is None or (isinstance(given, type) and issubclass(given, Policy))):
        raise InputError(f"policy must be a tb.Policy or its class, not {given!r}.")
    known = _shipped() | ({} if given is None else {_name(given): given})
    try:
        return _built(description["plan"], known)
    except NotData:
        raise InputError(
            f"This agent's {description['classes']['']} is, or was built from, code of your own, "
            "which a file does not hold. Build it again and give it: Agent.load(path, policy=...)."
        ) from None


def check(description: dict[str, Any], policy: Policy) -> None:
    """Refuse a `policy` that is not made of the same parts as the described one."""
    saved, found = description["classes"], _classes(policy)
    for path in saved | found:
        if saved.get(path) != found.get(path):
            raise InputError(
                f"The saved {f'policy.{path}'.rstrip('.')} is a {saved.get(path)}, not a "
                f"{found.get(path)}. Give policy= as it was when the agent was made."
            )


def _plan(value: Any) -> Any:
    if not isinstance(value, Stateful):
        return encoded(value)
    given = value._arguments
    return {
        "class": _name(type(value)),
        "args": [_plan(argument) for argument in given.args],
        "options": {name: _plan(argument) for name, argument in given.kwargs.items()},
    }


def _built(plan: Any, known: dict[str, type]) -> Any:
    if plan is None or plan["class"] not in known:
        raise NotData(plan)

    def argument(data: Any) -> Any:
        return _built(data, known) if isinstance(data, dict) else decoded(data)

    options = {name: argument(data) for name, data in plan["options"].items()}
    return known[plan["class"]](*map(argument, plan["args"]), **options)


def _name(kind: type) -> str:
    """Return a name that survives a move of the class to another file."""
    for name, shipped in _shipped().items():
        if kind is shipped:
            return name
    return f"own.{kind.__name__}"


@functools.cache
def _shipped() -> dict[str, type]:
    return {
        f"{package.__name__.removeprefix('torchbandit.')}.{name}": kind
        for package in (detectors, models, policies, schedules)
        for name, kind in vars(package).items()
        if isinstance(kind, type) and issubclass(kind, Stateful) and kind.__name__ == name
    }


def _classes(policy: nn.Module) -> dict[str, str]:
    return {path: type(module).__name__ for path, module in policy.named_modules()}
