"""The classes and functions that a config's `_target_` may name."""

import contextlib
import importlib
import inspect
import typing
from collections.abc import Callable
from typing import Any

from omegaconf import OmegaConf
from torch import nn

from torchbandit.cli.configs import SHIPPED
from torchbandit.core.errors import InputError
from torchbandit.core.stateful import Stateful
from torchbandit.experiments.rebuild import options

# Each group of configs, and the key under which its options are set.
PREFIXES = {
    "policy": "policy",
    "model": "policy.model",
    "schedule": "policy.schedule",
    "env": "env",
}
BASES = {Stateful: "tb.Policy, tb.Model or tb.Environment", nn.Module: "torch.nn.Module"}


def target(path: str, kind: type[nn.Module]) -> Callable[..., Any]:
    """Import a subclass of `kind`, or a function that is annotated as returning one."""
    module, _, name = path.rpartition(".")
    if not module or "__main__" in module or not all(map(str.isidentifier, path.split("."))):
        raise InputError(f"A class of your own is named as module.Class, not {path}.")
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports failed.
        raise InputError(
            f"Cannot import {path}: {error}. Is its file in this folder, or on PYTHONPATH?"
        ) from None
    if found is None:
        raise InputError(f"The module {module} has no {name}.")
    made = hints(found).get("return") if inspect.isfunction(found) else found
    if not (inspect.isclass(made) and issubclass(made, kind)):
        base = BASES.get(kind, f"tb.{kind.__name__}")
        raise InputError(
            f"{path} must be a subclass of {base}, or a function annotated as returning one."
        )
    return found


def hints(function: Any) -> dict[str, Any]:
    """Return the annotations of `function`, or none if they cannot be resolved."""
    with contextlib.suppress(NameError, TypeError):
        return typing.get_type_hints(function)
    return {}


def shipped_options(group: str) -> dict[str, dict[str, inspect.Parameter]]:
    """Return the options of each shipped config in `group`, by its name."""
    return {
        path.stem: options(target(OmegaConf.select(OmegaConf.load(path), "_target_"), Stateful))
        for path in (SHIPPED / group).glob("*.yaml")
    }
