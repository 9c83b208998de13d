"""Launch a kernel of `threads` through the CUDA driver, on torch's own stream."""

import ctypes
import functools
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.errors import CompileError
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.libraries import addresses, as_recorded
from torchbandit.engine.compiler.program import Program
from torchbandit.engine.metrics import SUMS

WARP = 32
THREADS_PER_BLOCK = 128
# Each warp writes its own moments of each row, and a launch takes as many rows as fit this.
MOMENT_BYTES = 2**28


class ThreadLibrary:
    """A loop built by `threads`."""

    def __init__(self, program: Program, code: bytes, row_steps: int) -> None:
        self.program, self.row_steps = program, row_steps
        module, self._kernel = ctypes.c_void_p(), ctypes.c_void_p()
        with torch.cuda.device(program.device):
            torch.cuda.synchronize()  # This makes the device's context the thread's.
            _call("cuModuleLoadData", ctypes.byref(module), code)
            _call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"advance")
        weakref.finalize(self, _driver().cuModuleUnload, module).atexit = False

    def __call__(self, block: Block, start: int, end: int, rows: int) -> np.ndarray:
        warps, first = block.layout.size // WARP, start // self.row_steps
        most = max(1, MOMENT_BYTES // (warps * 3 * len(SUMS) * 8))
        state, parts = as_recorded(self.program, block), []
        with torch.cuda.device(self.program.device):
            for done in range(0, rows, most):
                count = min(most, rows - done)
                last = min((first + done + count) * self.row_steps, end)
                moments = self._launch(state, block.layout.size, count, last)
                parts.append(_merged(moments.unflatten(0, (block.layout.groups, -1))))
        return torch.cat(parts, 1).cpu().numpy()

    def _launch(self, state: list[Tensor], runs: int, rows: int, end: int) -> Tensor:
        """Take the steps up to `end`, and return each warp's moments of their `rows`."""
        program, device, inputs = self.program, self.program.device, list(state)
        for place, spec in enumerate(program.carried):
            if program.runs not in spec.shape:
                inputs[place] = state[place].clone()
        tables = torch.from_numpy(np.stack([addresses(inputs), addresses(state)])).to(device)
        moments = torch.empty(runs // WARP, rows, 3, len(SUMS), dtype=torch.float64, device=device)
        values = np.array([*addresses([moments, *tables]), runs, moments[0].numel(), end], np.int64)
        places = values.ctypes.data + values.itemsize * np.arange(len(values))
        sizes = -(-runs // THREADS_PER_BLOCK), 1, 1, THREADS_PER_BLOCK, 1, 1
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _call("cuLaunchKernel", self._kernel, *sizes, 0, stream, places.ctypes, None)
        return moments


def _merged(moments: Tensor) -> Tensor:
    """Measure `(groups, warps, rows, 3, sums)` moments from the first warp's, and add them up."""
    reference, deviations, squares = moments.unbind(3)
    shift = reference - reference[:, :1]
    total = deviations + WARP * shift
    squares = squares + shift * (deviations + total)
    return torch.stack([reference[:, 0], total.sum(1), squares.sum(1)], 2)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise CompileError(f"the CUDA driver's {name} failed with status {status}")
