"""Load compiled loops, and hand them a block's tensors. A call releases Python's lock."""

import ctypes
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.errors import CompileError
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.program import Input, Program
from torchbandit.engine.metrics import SUMS

# The runs in a tile: one vector register of float32.
WIDTH = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
CACHE_LINE = 64

_numbers = itertools.count()


class Library(Protocol):
    def __call__(self, block: Block, start: int, end: int, rows: int) -> np.ndarray:
        """Step `block` from `start` to `end`, and return the moments of those `rows`."""


class TileLibrary:
    """A loop built by `tiles.kernel`."""

    def __init__(self, program: Program, code: bytes) -> None:
        self.program, self._linked = program, _link(code, "advance")
        self._advance = _function(self._linked["advance"], pointers=3, numbers=4)

    def __call__(self, block: Block, start: int, end: int, rows: int) -> np.ndarray:
        inputs = as_recorded(self.program, block)
        moments = np.empty((block.layout.groups, rows, 3, len(SUMS)))
        lanes = _aligned(8 * moments[0].size * WIDTH)
        arrays = moments, lanes, addresses(inputs)
        sizes = block.layout.groups, block.layout.width, moments[0].size
        self._advance(*(array.ctypes.data for array in arrays), *sizes, end)
        return moments


class NestLibrary:
    """A loop built by `nests.kernel`, from the `program` of a block of one run."""

    def __init__(self, program: Program, code: bytes) -> None:
        self.program, self._linked = program, _link(code, "advance", "workspace")
        self._advance = _function(self._linked["advance"], pointers=4, numbers=4)
        self._workspace = ctypes.CFUNCTYPE(ctypes.c_int64)(self._linked["workspace"])()

    def __call__(self, block: Block, start: int, end: int, rows: int) -> np.ndarray:
        layout, tensors, inputs, copied = block.layout, block.tensors(), [], []
        for spec in self.program.inputs:
            tensor = _found(spec, tensors)
            parts = _by_run(spec, tensor, layout.size)
            # Each run takes all its steps in turn, so it needs its own of what changes.
            if parts.stride(0) == 0 and spec in self.program.carried:
                parts = parts.contiguous()
                copied.append((tensor.detach(), parts[0]))
            inputs.append(parts)
        strides = np.array([parts.stride(0) * parts.itemsize for parts in inputs], np.int64)
        moments = np.zeros((layout.groups, rows, 3, len(SUMS)))
        arrays = moments, _aligned(self._workspace), addresses(inputs), strides
        sizes = layout.groups, layout.width, moments[0].size
        self._advance(*(array.ctypes.data for array in arrays), *sizes, end)
        for shared, first in copied:
            shared.copy_(first)
        return moments


def as_recorded(program: Program, block: Block) -> list[Tensor]:
    """Return the block's inputs to `program`, laid out exactly as its compiled code assumes."""
    tensors, inputs = block.tensors(), []
    for spec in program.inputs_of(block.layout.size):
        tensor = _found(spec, tensors)
        if tensor.shape != spec.shape:
            raise _differs(spec)
        if tensor.stride() != spec.stride:
            tensor.data = spec.empty(tensor.device).copy_(tensor.detach())
        inputs.append(tensor.detach())
    return inputs


def addresses(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.array([tensor.data_ptr() for tensor in tensors], np.int64)


def _by_run(spec: Input, tensor: Tensor, runs: int) -> Tensor:
    """Return a view of `tensor` with the runs first, and each one's part contiguous."""
    if tensor.shape == spec.shape:
        if not tensor.is_contiguous():
            tensor.data = tensor.detach().contiguous()
        return tensor.detach().expand(runs, *spec.shape)
    axes = [axis for axis, size in enumerate(spec.shape) if tensor.shape[axis] != size]
    if len(axes) != 1 or (spec.shape[axes[0]], tensor.shape[axes[0]]) != (1, runs):
        raise CompileError(f"{spec.name} has no single axis of runs")
    parts = tensor.detach().movedim(axes[0], 0)
    if not parts.is_contiguous():
        parts = parts.contiguous()
        tensor.data = parts.movedim(0, axes[0])
    return parts


def _found(spec: Input, tensors: dict[str, Tensor]) -> Tensor:
    tensor = tensors.get(spec.name)
    if tensor is None or (tensor.ndim, tensor.dtype) != (len(spec.shape), spec.dtype):
        raise _differs(spec)
    return tensor


def _differs(spec: Input) -> CompileError:
    return CompileError(f"{spec.name} differs between blocks of runs")


def _aligned(size: int) -> np.ndarray:
    """Return `size` bytes of zeros that begin with a cache line."""
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :]


def _function(address: int, pointers: int, numbers: int) -> Any:
    arguments = [ctypes.c_void_p] * pointers + [ctypes.c_int64] * numbers
    return ctypes.CFUNCTYPE(None, *arguments)(address)


def _link(code: bytes, *names: str) -> Any:
    """Return the addresses of `names` in object `code`, which stays loaded while they are held."""
    from llvmlite import binding

    library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in names:
        library.export_symbol(name)
    return library.link(_linker(), f"loop{next(_numbers)}")


@functools.cache
def _linker() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # The default linker ends the process if code and constants land over 2 GB apart.
    return binding.create_lljit_compiler(use_jit_link=True)
