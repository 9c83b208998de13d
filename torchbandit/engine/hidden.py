"""Find state that a step keeps outside its modules' tensors.

A Python counter, a list of rewards or a NumPy generator works in eager code, but compiled code
would never change it, and copies of it in several blocks could repeat each other.
"""

import collections
import contextlib
import functools
import hashlib
import os
import random
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core.constants import Constants

# Code from these keeps no state between steps, but for the generators that are checked by name.
LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"numpy", "scipy", "torch", "torchbandit"}
PLAIN = (types.NoneType, int, float, complex, str, bytes, np.generic, torch.dtype, torch.device)
# Larger arrays are watched, but taken to be data that needs no copy to be put back from.
MAX_COPY_BYTES = 2**26


class Snapshot:
    """The Python values that `root`'s modules and their code can reach.

    Attributes:
        iterator: The name of an iterator among them. `undo` cannot rewind one.
        users_code: Whether a class or function among them is from outside the `LIBRARIES`.
    """

    def __init__(self, root: nn.Module) -> None:
        self.root = root
        self.iterator: str | None = None
        self.users_code = False
        # Names are for messages, and several values may have the same one.
        self.values: dict[str, list[Any]] = collections.defaultdict(list)
        self._seen: dict[int, tuple[str, Any]] = {}
        self._undo: list[Callable[[], Any]] = []
        generators: list[tuple[str, Any, Any]] = [
            ("random", random.getstate(), random.setstate),
            ("numpy.random", np.random.get_state(), np.random.set_state),  # noqa: NPY002
        ]
        for name, state, restore in generators:
            self.values[f"the state of {name}"] = [np.asarray(part).tobytes() for part in state[1:]]
            self._undo.append(functools.partial(restore, state))
        self.values["the state of torch's generator"] = [torch.get_rng_state().numpy().tobytes()]
        self._pending: list[tuple[str, Any]] = list(root.named_children())
        while self._pending:
            self._visit(*self._pending.pop())

    def changed(self) -> str | None:
        """Return the name of a value that has changed since, if there is one."""
        now = Snapshot(self.root).values
        names = (name for name in self.values | now if self.values.get(name) != now.get(name))
        return next(names, None)

    def undo(self) -> None:
        """Put back variables and containers, so that a trial step leaves no trace in them."""
        for undo in self._undo:
            with contextlib.suppress(AttributeError, TypeError):  # read-only, so it is unchanged
                undo()

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, (*PLAIN, Constants)):
            self.values[name].append(repr(value))
            return
        if id(value) not in self._seen:
            self._seen[id(value)] = name, value
            self._pending.extend(self._parts(name, value))
        # Which object a variable refers to is state too, as when a method is swapped for another.
        self.values[name].append(self._seen[id(value)][0])

    def _parts(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        if isinstance(value, Tensor):
            self._tensor(name, value)
        elif isinstance(value, np.ndarray) and value.dtype != object:
            self.values[name].append((value.shape, hashlib.sha256(value.tobytes()).digest()))
            if value.flags.writeable and value.nbytes <= MAX_COPY_BYTES:
                self._undo.append(functools.partial(np.copyto, value, value.copy()))
        elif isinstance(value, nn.Module):
            self._remember(vars(value))
            yield from _module_parts(name, value)
            yield name, type(value)
        elif isinstance(value, dict | list | tuple | set | frozenset | collections.deque):
            yield from self._items(name, value)
        elif isinstance(value, types.MethodType):
            yield from ((name, value.__func__), (name, value.__self__))
        elif isinstance(value, types.BuiltinFunctionType):
            self.values[name].append(value.__qualname__)
            yield name, value.__self__
        elif isinstance(value, property):
            yield from ((name, value.fget), (name, value.fset))
        elif isinstance(value, types.FunctionType):
            self.values[name].append(id(value.__code__))
            yield from self._function_parts(value)
        elif isinstance(value, type):
            self.values[name].append(id(value))
            yield from self._class_parts(value)
        elif not isinstance(value, types.ModuleType):
            yield from self._object_parts(name, value)

    def _tensor(self, name: str, tensor: Tensor) -> None:
        self.values[name].append((id(tensor), 0 if tensor.is_inference() else tensor._version))
        plain = tensor.layout == torch.strided and not (tensor.is_inference() or tensor.is_meta)
        if plain and tensor.nbytes <= MAX_COPY_BYTES:
            self._undo.append(functools.partial(_put_back, tensor.data, tensor.detach().clone()))

    def _remember(self, container: Any) -> None:
        self._undo.append(functools.partial(_refill, container, container.copy()))

    def _items(self, name: str, items: Any) -> Iterable[tuple[str, Any]]:
        self.values[name].append(len(items))
        if not isinstance(items, tuple | frozenset):
            self._remember(items)
        pairs = items.items() if isinstance(items, dict) else enumerate(items)
        return ((f"{name}[{key!r}]", item) for key, item in pairs)

    def _class_parts(self, kind: type) -> Iterable[tuple[str, Any]]:
        for base in filter(_is_users_or_patched, kind.__mro__):
            self.users_code = True
            self._undo.append(functools.partial(_reset_class, base, dict(vars(base))))
            for key, item in vars(base).items():
                if isinstance(item, types.FunctionType) or not key.startswith("__"):
                    yield f"{base.__name__}.{key}", item

    def _function_parts(self, function: types.FunctionType) -> Iterable[tuple[str, Any]]:
        name, code = function.__qualname__, function.__code__
        yield name, getattr(function, "__wrapped__", None)
        if not _is_users(function):
            return
        self.users_code = True
        yield f"the defaults of {name}", (function.__defaults__, function.__kwdefaults__)
        yield name, vars(function)
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                self._undo.append(
                    functools.partial(setattr, cell, "cell_contents", cell.cell_contents)
                )
                yield f"{key} in {name}", cell.cell_contents
        names = _names(code)
        for space in _namespaces(function.__globals__, names):
            found = {key: space[key] for key in names if key in space}
            self._undo.append(functools.partial(_reset_variables, space, names, found))
            yield from ((f"{space.get('__name__')}.{key}", item) for key, item in found.items())

    def _object_parts(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        if _is_users(type(value)):
            yield name, type(value)
            if hasattr(value, "__dict__"):
                yield name, vars(value)
                return
            for key in _slots(value):
                self._undo.append(functools.partial(setattr, value, key, getattr(value, key)))
        elif callable(value) and hasattr(value, "__wrapped__"):
            yield name, value.__wrapped__
        elif isinstance(value, classmethod):
            yield name, value.__func__
        if isinstance(value, Iterator):
            self.iterator = name
        if restore := _generator_restorer(value):
            self._undo.append(restore)
        try:
            # What pickle would save is the state of generators, counters, queues and the like.
            with warnings.catch_warnings(action="ignore"):
                saved = value.__reduce_ex__(4)[1:]
        except Exception:
            if isinstance(value, Iterator):  # Its position cannot be read: assume that it moves.
                self.values[name].append(object())
            return
        yield name, [list(part) if isinstance(part, Iterator) else part for part in saved]


@contextlib.contextmanager
def watch_for_entropy(report: Callable[[str], None]) -> Iterator[None]:
    """Report draws of the system's random numbers, which leave nothing for a snapshot to see."""

    def watch(frame: types.FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function is os.urandom:
            report("it makes an unseeded random generator instead of using a torchbandit stream")

    if sys.getprofile() is not None:  # A profiler cannot be put back once it is replaced.
        yield
        return
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def _module_parts(name: str, module: nn.Module) -> Iterable[tuple[str, Any]]:
    """Yield a module's attributes, but for the tensors that compiled code does follow."""
    for key, item in (vars(module) | module._modules).items():
        followed = isinstance(item, Tensor) or key in ("_buffers", "_parameters", "_modules")
        constant = key in ("_arguments", "_declared", "problem") or (
            isinstance(item, dict | set) and not item
        )
        if not (followed or constant):
            yield f"{name}.{key}", item


def _is_users(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
    return str(module).partition(".")[0] not in LIBRARIES


def _is_users_or_patched(kind: type) -> bool:
    ours = kind.__module__.startswith("torchbandit.")
    methods = (item for item in vars(kind).values() if isinstance(item, types.FunctionType))
    return _is_users(kind) or (ours and any(map(_is_users, methods)))


def _names(code: types.CodeType) -> list[str]:
    nested = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]


def _namespaces(own: dict[str, Any], names: list[str]) -> list[dict[str, Any]]:
    """Return a function's globals, and those of the users' modules that its `names` may lead to."""
    spaces = [own]
    for space in spaces:
        for module in (space.get(name, sys.modules.get(name)) for name in names):
            users = isinstance(module, types.ModuleType) and _is_users(module)
            if users and not any(vars(module) is known for known in spaces):
                spaces.append(vars(module))
    return spaces


def _slots(value: Any) -> list[str]:
    members = (item for base in type(value).__mro__ for item in vars(base).values())
    keys = (item.__name__ for item in members if isinstance(item, types.MemberDescriptorType))
    return [key for key in keys if hasattr(value, key)]


def _generator_restorer(value: Any) -> Callable[[], Any] | None:
    if isinstance(value, np.random.Generator):
        value = value.bit_generator
    if isinstance(value, np.random.BitGenerator):
        return functools.partial(setattr, value, "state", value.state)
    if isinstance(value, np.random.RandomState):
        return functools.partial(value.set_state, value.get_state(legacy=False))
    if isinstance(value, torch.Generator):
        return functools.partial(value.set_state, value.get_state())
    if type(value) is random.Random:
        return functools.partial(value.setstate, value.getstate())
    return None


def _put_back(tensor: Tensor, values: Tensor) -> None:
    if not torch.equal(tensor, values):
        tensor.copy_(values)


def _reset_class(kind: type, old: dict[str, Any]) -> None:
    for key in vars(kind).keys() - old.keys():
        delattr(kind, key)
    for key, item in old.items():
        if key not in vars(kind) or vars(kind)[key] is not item:
            setattr(kind, key, item)


def _reset_variables(space: dict[str, Any], names: list[str], old: dict[str, Any]) -> None:
    for name in names:
        # A submodule that the step has imported stays: importing it again would not bind it.
        if name not in old and not isinstance(space.get(name), types.ModuleType):
            space.pop(name, None)
    space.update(old)


def _refill(container: Any, old: Any) -> None:
    def members(items: Any) -> list[int]:
        return [*map(id, items), *map(id, items.values() if isinstance(items, dict) else ())]

    if members(container) != members(old):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(old)
