"""Elementwise operations on arrays of cells, with torch's rules for mixing types."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchbandit.engine.compiler.graph import name_of
from torchbandit.engine.compiler.lanes import COMPARISONS, Lanes
from torchbandit.engine.compiler.program import UnsupportedError


@dataclass(frozen=True)
class Value:
    """A tensor's cells, and a fake tensor with its shape and type."""

    cells: Any
    meta: Tensor


class Elementwise:
    """Applies operations to every cell of arrays that broadcast."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes

    def compute(self, operation: Any, meta: Tensor, *args: Any, **options: Any) -> np.ndarray:
        """Return the cells of one call on `Value`s and numbers, whose result `meta` describes."""
        name = name_of(operation)
        if name in ("_to_copy", "lift_fresh_copy", "scalar_tensor", "full"):
            return self.cast(args[-1], meta.dtype)
        if name == "reinterpret":
            if meta.shape != args[0].meta.shape:
                raise UnsupportedError("a view as a type of another size")
            return self._map(self.lanes.reinterpret, args[0], meta.dtype)
        if name == "div" and options.get("rounding_mode") == "trunc":
            return self.each("trunc", self.compute(operation, meta, *args))
        if any(x is not None and (option, x) != ("alpha", 1) for option, x in options.items()):
            raise UnsupportedError(f"{name} with options")
        if not all(isinstance(arg, Value | int | float) for arg in args):
            raise UnsupportedError(name)
        if name == "where":
            return self.each(name, args[0].cells, *(self.cast(x, meta.dtype) for x in args[1:]))
        dtype = meta.dtype
        if name in COMPARISONS or name in ("isnan", "isinf"):
            first, last = (getattr(arg, "meta", arg) for arg in (args[0], args[-1]))
            dtype = torch.result_type(first, last)
        return self.each(name, *(self.cast(arg, dtype) for arg in args))

    def each(self, name: str, *cells: Any) -> np.ndarray:
        shape = np.broadcast_shapes(*(array.shape for array in cells))
        operands = zip(*(np.broadcast_to(array, shape).flat for array in cells), strict=True)
        return array_of([self.lanes.apply(name, *some) for some in operands]).reshape(shape)

    def cast(self, value: Value | float, dtype: torch.dtype) -> np.ndarray:
        if not isinstance(value, Value):
            return array_of(self.lanes.constant(value, dtype))
        return self._map(self.lanes.cast, value, dtype)

    def _map(self, convert: Any, value: Value, dtype: torch.dtype) -> np.ndarray:
        return array_of(np.frompyfunc(lambda cell: convert(cell, dtype), 1, 1)(value.cells))


def array_of(cells: Any) -> np.ndarray:
    return np.asarray(cells, dtype=object)
