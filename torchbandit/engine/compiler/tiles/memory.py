"""Tensors in memory: loading and storing their cells, and leaving the large ones where they are.

Unrolled, reading one entry of a window or a table would cost a selection for each entry. So a large
input that a step only indexes stays in memory. Its writes wait for the end of the step, which keeps
every version of it readable until then.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor, fx

from torchbandit.engine.compiler.graph import SCATTERS, VIEWS, name_of
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, dtype_of, is_vector, stored_type
from torchbandit.engine.compiler.program import UnsupportedError

# Up to so many entries per run, selecting among registers beats the processor's gathers.
FEW_CELLS = 40


class Write(NamedTuple):
    offset: Cell
    value: Cell


@dataclass(frozen=True)
class Stored:
    """A tensor in memory, as one tile of runs sees it.

    Attributes:
        start: The address of the first element.
        layout: A tensor without data that has its shape, strides and type.
        runs: The size of its axis of runs there.
        size: The size of that axis in memory, of which the tile has the runs from `first`.
        writes: What it holds in place of what is in memory, oldest first.
    """

    lanes: Lanes
    start: Cell
    layout: Tensor
    runs: int
    size: Cell
    first: Cell
    writes: tuple[Write, ...] = ()

    def offset(self, place: Sequence[int | Cell]) -> Cell:
        """Return the distance of an entry from its run's first. The place of the run is 0."""
        lanes, fixed, moving = self.lanes, self.layout.storage_offset(), []
        for index, stride in zip(place, self.layout.stride(), strict=True):
            if isinstance(index, int):
                fixed += index * stride
            else:
                wide = lanes.cast(index, torch.int64)
                moving.append(lanes.apply("mul", wide, self._in_memory(stride)))
        return functools.reduce(
            functools.partial(lanes.apply, "add"), moving, self._in_memory(fixed)
        )

    @property
    def run_stride(self) -> int:
        shape = self.layout.shape
        return self.layout.stride(shape.index(self.runs)) if self.runs in shape else 0

    def _in_memory(self, distance: Any) -> Cell:
        """Return what a `distance` in the layout comes to with `size` runs."""
        span, build = self.runs * self.run_stride, self.lanes.builder
        if not 0 < span <= distance:
            return INDEX(distance)
        times, rest = divmod(distance, span)
        return build.add(build.mul(self.size, INDEX(times * self.run_stride)), INDEX(rest))

    def offsets(self, dim: int, index: np.ndarray) -> np.ndarray:
        """Return the entries that an `index` along `dim` names. One out of range gets the last."""
        lanes, axis, found = self.lanes, dim % index.ndim, np.empty(index.shape, object)
        for place, cell in np.ndenumerate(index):
            last = lanes.constant(self.layout.shape[axis] - 1, dtype_of(cell))
            safe = lanes.apply("where", lanes.within(cell, last), cell, last)
            found[place] = self.offset([*place[:axis], safe, *place[axis + 1 :]])
        return found

    def read(self, offset: Cell) -> Cell:
        lanes = self.lanes
        cell = lanes.load(*self._address(offset), self.layout.dtype)
        for write in self.writes:
            cell = lanes.apply("where", lanes.apply("eq", offset, write.offset), write.value, cell)
        return cell

    def written(self, offset: Cell, value: Cell) -> Self:
        return replace(self, writes=(*self.writes, Write(offset, value)))

    def merged(self, condition: Cell, other: Self) -> Self:
        """Return this where `condition` holds, and elsewhere the `other` version."""
        if len(self.writes) < len(other.writes):
            return other.merged(self.lanes.apply("logical_not", condition), self)
        common = len(other.writes)
        if self.writes[:common] != other.writes or not self.same_layout(other.layout):
            raise UnsupportedError("a choice between two versions of a large tensor")
        for offset, value in self.writes[common:]:
            chosen = self.lanes.apply("where", condition, value, other.read(offset))
            other = other.written(offset, chosen)
        return other

    def commit(self) -> None:
        """Make the `writes`."""
        for offset, value in self.writes:
            self.lanes.store(*self._address(offset), value)

    def load(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return all cells, which have the given `shape`."""
        cells = np.empty(shape, object)
        for place in np.ndindex(shape):
            cells[place] = self.read(self.offset(place))
        return cells

    def store(self, cells: np.ndarray) -> None:
        """Replace all cells."""
        writes = (Write(self.offset(place), cell) for place, cell in np.ndenumerate(cells))
        replace(self, writes=tuple(writes)).commit()

    def same_layout(self, other: Tensor) -> bool:
        def form(layout: Tensor) -> Any:
            steps = [
                stride * (n > 1) for n, stride in zip(layout.shape, layout.stride(), strict=True)
            ]
            return layout.shape, steps, layout.storage_offset()

        return bool(form(self.layout) == form(other))

    def _address(self, offset: Cell) -> tuple[Cell, bool]:
        """Return one address, or one for each lane, and whether a vector is to be found there."""
        lanes, build, layout = self.lanes, self.lanes.builder, self.layout
        element = stored_type(layout.dtype)
        start, stride = self.start, self.run_stride
        if stride:
            start = build.gep(start, [build.mul(self.first, INDEX(stride))], source_etype=element)
        if stride in (0, 1) and not is_vector(offset):
            return build.gep(start, [offset], source_etype=element), bool(stride)
        own = ir.VectorType(INDEX, lanes.width)([lane * stride for lane in range(lanes.width)])
        return lanes.addresses(start, build.add(lanes.spread(offset), own), layout.dtype), True


def stays_in_memory(source: fx.Node, runs: int, result: fx.Node | None) -> bool:
    """Say whether the input `source` is large and only indexed. `result` is its next value."""
    shape = source.meta["val"].shape
    if math.prod(n for n in shape if n != runs) <= FEW_CELLS or shape.count(runs) > 1:
        return False
    # Each tile would write what all runs share again.
    if result is not None and runs not in shape:
        return False
    versions = {source}
    for node in source.graph.nodes:
        if versions.isdisjoint(node.all_input_nodes):
            continue
        if node.op == "output":
            outputs: Any = node.args[0]
            if [output for output in outputs if output in versions] != [result]:
                return False
            continue
        name = name_of(node.target)
        places = [n for n, x in enumerate(node.args) if isinstance(x, fx.Node) and x in versions]
        if places != ([1, 2] if name == "where" else [0]):
            return False
        if name in VIEWS | SCATTERS or (name == "where" and _one_per_run(node.args[0], runs)):
            versions.add(node)
        elif name != "gather":
            return False
    return result is None or result in versions


def _one_per_run(node: Any, runs: int) -> bool:
    return set(node.meta["val"].shape) <= {1, runs}
