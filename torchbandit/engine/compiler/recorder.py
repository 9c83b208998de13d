"""Record a step as a `Program`, and notice what would make the recording untrue."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from torchbandit.core.errors import BanditError, CompileError
from torchbandit.core.host import recording
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.program import (
    Call,
    Input,
    Program,
    Slot,
    replaced,
    tensors_in,
    written_by,
)
from torchbandit.engine.hidden import watch_for_entropy

aten = torch.ops.aten

# Calls that give a tensor's values to Python, or take them from there, unseen by the recorder.
ESCAPES = ("numpy", "tolist", "apply_", "map_", "__array__", "__dlpack__", "__repr__")
CONVERSIONS = ("__bool__", "__float__", "__index__", "__int__")
CONSTRUCTORS = ("tensor", "as_tensor", "asarray", "new_tensor")
READS_A_VALUE = "its Python code depends on a tensor's value, as with .item() or `if tensor:`"


def record(block: Block, recorder: Recorder | None = None, watchful: bool = True) -> Program:
    """Take one step of `block`, and return what it did. Raise `CompileError` if that is unclear.

    Only a `watchful` recording notices values that pass through Python. It takes twice as long.
    """
    recorder = recorder or Recorder()
    before = block.tensors()
    inputs = [
        Input(name, recorder.add(value), tuple(value.shape), _dense_stride(value), value.dtype)
        for name, value in before.items()
    ]
    places = {name: place_of(value) for name, value in before.items()}
    with trial_step(), ExitStack() as watchers:
        if watchful:
            watchers.enter_context(watch_for_entropy(recorder.refuse))
            watchers.enter_context(_NoEscape(recorder))
        watchers.callback(recording.reset, recording.set(True))
        with recorder:
            block()
    if recorder.refusal:
        raise CompileError(recorder.refusal)

    after = block.tensors()
    for name in before.keys() ^ after.keys():
        raise CompileError(f"it creates or removes {name} during a step")
    carried, fixed = [], []
    storages = [place[0] for place in places.values()]
    for spec in inputs:
        value, storage = after[spec.name], places[spec.name][0]
        if (value.shape, value.dtype) != (spec.shape, spec.dtype):
            raise CompileError(f"{spec.name} changes its shape or type during a step")
        if storage in recorder.written or place_of(value) != places[spec.name]:
            if storages.count(storage) > 1:
                raise CompileError(f"{spec.name} shares its memory with another attribute")
            carried.append(spec)
        elif spec.slot in recorder.read:
            fixed.append(spec)
    outputs = [recorder.slot(after[spec.name]) for spec in carried]
    if recorder.refusal:
        raise CompileError(recorder.refusal)
    return Program(carried, fixed, recorder.literals, recorder.calls, outputs, block.step.device)


@contextmanager
def trial_step() -> Iterator[None]:
    """A step may fail here and work eagerly, say if it was written for one number of runs."""
    try:
        yield
    except BanditError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise CompileError(f"a trial step failed ({type(error).__name__}: {first_line})") from error


class Recorder(TorchDispatchMode):
    """Notes each operation as it runs.

    Tensors are known by the memory that they cover rather than by identity, so that
    `parameter.data = ...` and autograd's saved tensors are followed too. A refusal is noted
    rather than raised, because the code under watch might catch it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.literals: list[tuple[Slot, Any, torch.dtype]] = []
        self.read: set[Slot] = set()
        self.written: set[int] = set()
        self.refusal = ""
        self.shapes: list[torch.Size] = []
        self._slots: dict[tuple[Any, ...], Slot] = {}
        self._memory: list[torch.UntypedStorage] = []  # held, so that no address is used twice

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, just to keep it away from this class.

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def add(self, tensor: Tensor) -> Slot:
        self._slots[place_of(tensor)] = slot = Slot(len(self._memory))
        self._memory.append(tensor.untyped_storage())
        self.shapes.append(tensor.shape)
        return slot

    def memory(self, slot: Slot) -> int:
        """Return a number that is the same for all views of one tensor."""
        return id(self._memory[slot.number])

    def slot(self, tensor: Tensor) -> Slot:
        slot = self._slots.get(place_of(tensor), Slot(-1))
        if slot.number < 0:
            self.refuse("it uses a tensor that is not an attribute of one of its modules")
        self.read.add(slot)
        return slot

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is aten.lift_fresh.default:
            self.literals.append((self.add(args[0]), args[0].tolist(), args[0].dtype))
            return func(*args)
        if reason := _obstacle(func, args):
            self.refuse(reason)
        slots, keywords = replaced((tuple(args), kwargs), Tensor, self.slot)
        for tensor in written_by(func, args, kwargs, Tensor):
            self.written.add(place_of(tensor)[0])
            if not tensor.untyped_storage().resizable():
                self.refuse("it changes a tensor that shares its memory with a NumPy array")
        result = func(*args, **kwargs)
        self.calls.append(Call(func, slots, keywords, tuple(map(self.add, tensors_in(result)))))
        return result


class _NoEscape(TorchFunctionMode):
    """Notices values that leave torch without passing through an operation."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if name in ESCAPES:
            self.recorder.refuse(f"it hands a tensor's values to Python, through {name}")
        elif name in CONVERSIONS or (name in CONSTRUCTORS and _in_a_list(*args, *kwargs.values())):
            self.recorder.refuse(READS_A_VALUE)
        elif name in CONSTRUCTORS:
            # A NumPy scalar would come in through DLPack, which the recorder does not see.
            args = [np.asarray(x) if isinstance(x, np.generic) else x for x in args]
        elif func is nn.functional.one_hot:
            return _one_hot(*args, **kwargs)
        return func(*args, **kwargs)


def _in_a_list(*args: Any) -> bool:
    """Say whether there is a tensor in a list, as in `torch.tensor([step > 100])`."""
    found: list[Tensor] = []
    replaced([arg for arg in args if not isinstance(arg, Tensor)], Tensor, found.append)
    return bool(found)


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:  # noqa: A002
    """Torch's own reads the values in Python, only to check what `scatter` checks too."""
    if num_classes < 0 or input.dtype != torch.int64:
        return nn.functional.one_hot(input, num_classes)
    return input.new_zeros(*input.shape, num_classes).scatter(-1, input[..., None], 1)


def _obstacle(operation: Any, args: Sequence[Any]) -> str:
    """Say why `operation` cannot be part of a compiled loop, if it cannot."""
    tags, name = operation.tags, operation.overloadpacket.__name__
    if operation.namespace == "profiler":
        return "it uses a torch.optim optimiser or the profiler"
    if operation.namespace not in ("aten", "prims"):
        return f"it calls {operation}, which the compiler does not know"
    if torch.Tag.nondeterministic_seeded in tags:
        return f"it draws from torch's own generator ({name}) instead of a torchbandit stream"
    if torch.Tag.data_dependent_output in tags:
        return READS_A_VALUE
    if torch.Tag.dynamic_output_shape in tags:
        indices = tensors_in(args[1]) if name == "index" else None
        if indices is None or any(index.dtype == torch.bool for index in indices):
            return f"the shape of a result of {name} depends on the data"
    return ""


def place_of(tensor: Tensor) -> tuple[Any, ...]:
    storage = tensor.untyped_storage()
    # Empty and meta tensors have no address.
    address = (not tensor.is_meta and storage.data_ptr()) or id(storage)
    return address, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _dense_stride(tensor: Tensor) -> tuple[int, ...]:
    return torch.empty_like(tensor).stride()
