"""All that a policy has learnt, as plain data: for a file, and for undoing an update.

Beside declared state, that is whatever eager code may keep: Python values, arrays, optimisers and
random generators. Anything but a number, text or None is held as `[kind, content]`.
"""

import collections
import dataclasses
import enum
import logging
import os
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from torchbandit.core.declarations import Hyperparameter
from torchbandit.core.errors import InputError

PLAIN = frozenset({type(None), bool, int, float, str})
COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
# What a module is built from, as opposed to what it learns.
FIXED = (nn.Parameter, torch.dtype, torch.device, enum.Enum, os.PathLike, logging.Logger, range)
NOT_MEMORY = frozenset(vars(nn.Module())) | {"problem", "_arguments", "_declared"}
# Objects that give out their state, with the way to get it and the way to put it back.
KEEPERS: dict[type, tuple[Any, Any]] = {
    torch.optim.Optimizer: (lambda o: o.state_dict(), lambda o, state: o.load_state_dict(state)),
    LRScheduler: (lambda o: o.state_dict(), lambda o, state: o.load_state_dict(state)),
    collections.defaultdict: (dict, lambda o, state: o.clear() or o.update(state)),
    np.random.RandomState: (np.random.RandomState.get_state, np.random.RandomState.set_state),
    torch.Generator: (torch.Generator.get_state, torch.Generator.set_state),
    random.Random: (random.Random.getstate, random.Random.setstate),
    np.random.Generator: (
        lambda o: o.bit_generator.state,
        lambda o, state: setattr(o.bit_generator, "state", state),
    ),
}


class NotData(Exception):
    """A value that cannot be written as plain data."""


class Memory:
    """What the modules of `policy` hold."""

    def __init__(self, policy: nn.Module) -> None:
        self._modules = dict(policy.named_modules())
        # Assigning to state replaces a tensor, so each is found anew by its table and name.
        self._places = [
            (table, name)
            for module in policy.modules()
            for table in (module._buffers, module._parameters)
            for name in table
            if not isinstance(vars(module).get("_declared", {}).get(name), Hyperparameter)
        ]

    def capture(self, whole: bool = False) -> dict[str, dict[str, Any]]:
        """Return a copy of it. If that must be `whole`, refuse objects of other kinds."""
        memory: dict[str, dict[str, Any]] = {}
        for path, module in self._modules.items():
            memory[path] = held = {n: ["tensor", _array(v)] for n, v in _tensors(module).items()}
            attributes = vars(module)
            for name in attributes.keys() - NOT_MEMORY:
                value = attributes[name]
                try:
                    held[name] = value if type(value) in PLAIN else _attribute(value)
                except NotData as error:
                    if whole and not _fixed(value := error.args[0]):
                        raise InputError(
                            f"{type(module).__name__}.{name} holds a {type(value).__name__}, which "
                            "cannot be saved without pickle. Keep what is learnt in tb.state, "
                            "tensors, arrays or plain Python values."
                        ) from None
        return memory

    @torch.no_grad()
    def restore(self, memory: dict[str, dict[str, Any]]) -> None:
        """Put back a captured `memory`. Tensors stay the same objects, for optimisers."""
        for path, module in self._modules.items():
            tensors, attributes = _tensors(module), vars(module)
            for name, data in memory[path].items():
                value, old = decoded(data), tensors.get(name, attributes.get(name))
                keeper = next((kind for kind in KEEPERS if isinstance(old, kind)), None)
                if keeper is not None:
                    KEEPERS[keeper][1](old, value)
                elif name in tensors and old.shape == value.shape:
                    old.copy_(value)
                    old.grad = None
                elif name in tensors:
                    old.data = value
                elif name in module._buffers:
                    module._buffers[name] = value
                elif name not in NOT_MEMORY and not callable(getattr(module, name, None)):
                    attributes[name] = value

    def is_whole(self) -> bool:
        """Say whether `capture` leaves nothing out."""
        try:
            self.capture(whole=True)
        except InputError:
            return False
        return True

    def size(self) -> int:
        """Return how many entries the tensors of state have."""
        return sum(values.numel() for values in self._state())

    def has_nan(self, largest: int) -> bool:
        """Say whether one of them that has up to `largest` entries holds a NaN."""
        return not all(values.numel() > largest or values.equal(values) for values in self._state())

    def _state(self) -> list[Tensor]:
        return [values for table, name in self._places if (values := table.get(name)) is not None]


def encoded(value: Any) -> Any:
    """Return a copy of `value` that JSON and arrays can hold, or raise `NotData`."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if kind is Tensor:
        return ["tensor", _array(value)]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return ["array" if kind is np.ndarray else "scalar", np.array(value)]
    if kind in COLLECTIONS.values():
        return [kind.__name__, [encoded(item) for item in value]]
    if kind in MAPPINGS.values():
        return [kind.__name__, [[encoded(key), encoded(item)] for key, item in value.items()]]
    if kind is collections.deque:
        return ["deque", encoded((list(value), value.maxlen))]
    raise NotData(value)


def decoded(data: Any) -> Any:
    """Undo `encoded`. The result shares no memory with `data`."""
    if not isinstance(data, list):
        return data
    kind, content = data
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](map(decoded, content))
    if kind in MAPPINGS:
        return MAPPINGS[kind]({decoded(key): decoded(item) for key, item in content})
    if kind == "deque":
        return collections.deque(*decoded(content))
    array = np.array(content)
    return torch.from_numpy(array) if kind == "tensor" else array if kind == "array" else array[()]


def _attribute(value: Any) -> Any:
    for kind, (state_of, _) in KEEPERS.items():
        if isinstance(value, kind):
            return encoded(state_of(value))
    return encoded(value)


def _fixed(value: Any) -> bool:
    frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    ours = type(value).__module__.startswith("torchbandit.")  # Those declare all their state.
    return frozen or ours or callable(value) or isinstance(value, FIXED)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {n: v for n, v in (module._buffers | module._parameters).items() if v is not None}


def _array(values: Tensor) -> np.ndarray:
    return (values.detach() if values.requires_grad else values).numpy().copy()
