"""Build a module again from the arguments that it was given, with some of them changed.

Going through the constructor checks each new value, and keeps whatever it derives from it right.
"""

import copy
import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torchbandit.core.errors import InputError
from torchbandit.core.stateful import Stateful


def rebuilt[Module: Stateful](module: Module, changes: Mapping[str, Any]) -> Module:
    """Return a new `module` with `changes`. A dotted name reaches into a module that it holds."""
    if not changes:
        return module
    kind, given = type(module), arguments(module)
    if settings("", kind(**copy.deepcopy(given))) != settings("", module):
        raise InputError(
            f"This {kind.__name__} was changed after it was built, so it cannot be built again "
            f"with another {next(iter(changes))}. Give a function that makes it instead."
        )
    inner: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        name, _, rest = key.partition(".")
        if rest:
            inner.setdefault(name, {})[rest] = value
        else:
            given[name] = value
    check_arguments(kind, [*given, *inner])
    for name, deeper in inner.items():
        held = getattr(kind(**given), name, None)
        if not isinstance(held, Stateful):
            reason = (
                f"this {kind.__name__} has no {name}. Give it one first"
                if held is None
                else f"the {name} of this {kind.__name__} has no options"
            )
            raise InputError(f"{name}.{next(iter(deeper))} cannot be set: {reason}.")
        given[name] = rebuilt(held, deeper)
    return kind(**given)


def arguments(module: Stateful) -> dict[str, Any]:
    """Return the arguments that `module` was built with, by name."""
    given, known = module._arguments, options(type(module))
    names = [name for name, option in known.items() if option.kind is option.POSITIONAL_OR_KEYWORD]
    if len(given.args) > len(names):
        raise InputError(f"Build this {type(module).__name__} with named arguments.")
    return dict(zip(names, given.args, strict=False)) | given.kwargs


def options(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of a function, or of a class's constructor."""
    if isinstance(maker, type):
        return dict(list(inspect.signature(maker.__init__).parameters.items())[1:])  # type: ignore[misc]
    return dict(inspect.signature(maker).parameters)


def check_arguments(maker: Callable[..., Any], names: Iterable[str]) -> None:
    """Refuse a name that `maker` does not take, and say if one that it needs is missing."""
    known, names, owner = options(maker), list(names), getattr(maker, "__name__", "The policy")
    if not any(option.kind is option.VAR_KEYWORD for option in known.values()):
        for name in names:
            if name not in known:
                raise InputError(f"{owner} has no option {name}. {suggestion(name, known)}")
    for name, option in known.items():
        single = option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL)
        if single and option.default is option.empty and name not in names:
            raise InputError(f"{owner} needs a value for {name}.")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Say what a misspelt `name` may have meant, or else what there is."""
    known = list(known)
    if close := difflib.get_close_matches(str(name).lower(), known, 1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    return (
        f"There {'are' if len(known) > 1 else 'is only'}: {', '.join(known)}."
        if known
        else "It has none."
    )


def settings(prefix: str, root: Stateful) -> dict[str, Any]:
    """Return the classes, hyperparameters and options of `root` and its parts, by dotted name."""
    found: dict[str, Any] = {}
    for path, module in root.named_modules(prefix=prefix):
        # A private part of ours is described by the module that holds it.
        private = "._" in f".{path}" and type(module).__module__.startswith("torchbandit.")
        if isinstance(module, Stateful) and not private:
            found[path] = type(module).__name__
            found |= {f"{path}.{name}": value for name, value in module.settings().items()}
    return found
