"""A step, recorded as the list of tensor operations that it performs.

The recording is both the compiler's input and the cache key, so an edited policy cannot meet
stale code. `make_fx` could record too, but importing it takes a second, which every job would pay.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor


class UnsupportedError(Exception):
    """The step holds something that a way of compiling cannot do. The message names it."""


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor: the inputs and the results of the calls are numbered in order."""

    number: int


class Call(NamedTuple):
    """One operation, with slots in place of its tensors."""

    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[Slot, ...]


class Input(NamedTuple):
    """A tensor that the step reads or changes. `name` is its place in the block."""

    name: str
    slot: Slot
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype

    def empty(self, device: torch.device | str) -> Tensor:
        return torch.empty_strided(self.shape, self.stride, dtype=self.dtype, device=device)

    def resized(self, old: int, new: int) -> Input:
        """Return this with `new` entries along an axis that has `old`, in the same order."""
        if old not in self.shape:
            return self
        span = old * self.stride[self.shape.index(old)]
        shape = tuple(new if size == old else size for size in self.shape)
        stride = tuple(each // old * new if each >= span else each for each in self.stride)
        return self._replace(shape=shape, stride=stride)


@dataclass(frozen=True)
class Program:
    """One step, as a function of a block's tensors.

    Attributes:
        carried: The inputs that change.
        fixed: The inputs that do not.
        outputs: The new values of `carried`.
        literals: Tensors written out in the code, as by `torch.tensor([1, 2])`.
    """

    carried: list[Input]
    fixed: list[Input]
    literals: list[tuple[Slot, Any, torch.dtype]]
    calls: list[Call]
    outputs: list[Slot]
    device: torch.device

    @property
    def runs(self) -> int:
        return next(spec.shape[0] for spec in self.carried if spec.name == "metrics.reward")

    @property
    def inputs(self) -> list[Input]:
        return self.carried + self.fixed

    def inputs_of(self, runs: int) -> list[Input]:
        """Return the inputs of a block with another number of `runs`."""
        own = self.runs
        return self.inputs if runs == own else [spec.resized(own, runs) for spec in self.inputs]

    def on_host(self) -> Program:
        """Return the same step for tensors on the CPU."""
        host = torch.device("cpu")
        calls = [Call(*replaced(tuple(call), torch.device, lambda _: host)) for call in self.calls]
        return replace(self, calls=calls, device=host)

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Replay the step, without changing `inputs`."""
        changed = len(self.carried)
        copies = [value.clone() for value in inputs[:changed]]
        return self.replay([*copies, *inputs[changed:]], self.literal_tensors())

    def literal_tensors(self) -> list[Tensor]:
        return [torch.tensor(x, dtype=dtype, device=self.device) for _, x, dtype in self.literals]

    def replay(self, inputs: Sequence[Tensor], literals: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Take the step as it was recorded, and return the `outputs`. It may change `inputs`."""
        values = {spec.slot: value for spec, value in zip(self.inputs, inputs, strict=True)}
        values |= {slot: x.clone() for (slot, *_), x in zip(self.literals, literals, strict=True)}
        for call, finished in zip(self.calls, self._last_reads, strict=True):
            args, kwargs = replaced((call.args, call.kwargs), Slot, values.__getitem__)
            results = tensors_in(call.operation(*args, **kwargs))
            values.update(zip(call.results, results, strict=True))
            for slot in finished:
                del values[slot]
        return tuple(values[slot] for slot in self.outputs)

    @functools.cached_property
    def _last_reads(self) -> list[set[Slot]]:
        """For each call, the tensors that nothing needs after it."""
        needed, found = set(self.outputs), []
        for call in reversed(self.calls):
            read = set[Slot]()
            replaced((call.args, call.kwargs), Slot, read.add)
            found.append(read - needed)
            needed |= read
        return found[::-1]


def tensors_in(value: Any) -> list[Tensor]:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for item in values if isinstance(item, Tensor)]


def replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Return `value` with each `kind` in its nested containers replaced."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        items = [replaced(item, kind, replace) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: replaced(item, kind, replace) for key, item in value.items()}
    return value


def named_arguments(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = (argument.name for argument in operation._schema.arguments)
    return dict(zip(names, args, strict=False)) | kwargs


def written_by(
    operation: Any, args: Sequence[Any], kwargs: dict[str, Any], kind: type
) -> list[Any]:
    """Return the tensors, or their slots, that a call changes in place."""
    found: list[Any] = []
    if operation._schema.is_mutable:
        given = named_arguments(operation, args, kwargs)
        for argument in operation._schema.arguments:
            if argument.alias_info is not None and argument.alias_info.is_write:
                replaced(given.get(argument.name), kind, found.append)
    return found
