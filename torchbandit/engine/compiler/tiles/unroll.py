"""Unroll every axis of a step but the runs, which leaves straight-line code for a few runs.

A `(runs, 10)` tensor becomes a NumPy array of shape `(1, 10)` whose entries, the cells, are LLVM
vectors with one lane per run. Views then only rearrange cells, and a reduction, gather or running
sum over arms is arithmetic on them.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from torchbandit.engine.compiler.elementwise import Elementwise, Value, array_of
from torchbandit.engine.compiler.graph import FOLDS, VIEWS, name_of
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, in_pairs
from torchbandit.engine.compiler.program import UnsupportedError
from torchbandit.engine.compiler.tiles.memory import Stored

aten = torch.ops.aten

MAX_CELLS = 512
MOVES = {*VIEWS, "cat", "flip", "repeat", "select_scatter", "slice_scatter"}


class Unroller(Elementwise):
    """Applies core ATen operations to cells.

    Args:
        runs, repeats: The sizes of the axes that are not unrolled: they go into lanes and a loop.

    Attributes:
        turn: Within that loop, how many turns it has taken.
    """

    def __init__(self, lanes: Lanes, runs: int, repeats: int | None = None) -> None:
        super().__init__(lanes)
        self.runs, self.repeats = runs, repeats
        self.turn: Cell = None

    def apply(self, operation: Any, meta: Any, args: Any, kwargs: Any) -> Value:
        """Return the result of one call, which `meta` describes."""
        if any(isinstance(getattr(arg, "cells", None), Stored) for arg in args):
            return Value(self._in_memory(operation, meta, *args, **kwargs), meta)
        shape = self.cell_shape(meta)
        cells = self._rule(operation)(meta, *args, **kwargs)
        return Value(np.broadcast_to(array_of(cells), shape), meta)

    def rolled(self, meta: Tensor) -> list[int]:
        """Return the sizes of a tensor's axes that are not unrolled."""
        return [size for size in meta.shape if size in (self.runs, self.repeats)]

    def cell_shape(self, meta: Any) -> tuple[int, ...]:
        """Return the shape of a tensor's cells: its own, with 1 in place of those axes."""
        if not isinstance(meta, Tensor) or len(set(rolled := self.rolled(meta))) < len(rolled):
            raise UnsupportedError("a result that is not one tensor with one axis of runs")
        shape = tuple(1 if size in rolled else size for size in meta.shape)
        if not 0 < math.prod(shape) <= MAX_CELLS:
            raise UnsupportedError(f"a tensor of shape {tuple(meta.shape)}")
        return shape

    def _rule(self, operation: Any) -> Callable[..., Any]:
        name = name_of(operation)
        rules: dict[str, Callable[..., Any]] = {
            "arange": self._arange,
            "cumsum": functools.partial(self._running, "add"),
            "cumprod": functools.partial(self._running, "mul"),
            "gather": self._gather,
            "scatter": functools.partial(self._scatter, False),
            "scatter_add": functools.partial(self._scatter, True),
        }
        if name in rules:
            return rules[name]
        if name in MOVES:
            return functools.partial(self._move, aten.reshape if name == "view" else operation)
        if name in FOLDS:
            return functools.partial(self._fold, name)
        return functools.partial(self.compute, operation)

    def literal(self, tensor: Tensor) -> Value:
        if self.cell_shape(tensor) != tensor.shape:
            raise UnsupportedError("a constant with a value for each run")
        cells = [self.lanes.constant(number, tensor.dtype) for number in tensor.flatten().tolist()]
        return Value(np.array(cells, dtype=object).reshape(tensor.shape), tensor)

    def _arange(self, meta: Tensor, *args: Any, **_: Any) -> np.ndarray:
        if len(meta) == self.repeats and meta.dtype == torch.int64:
            first, second = torch.arange(*args)[:2].tolist()
            build = self.lanes.builder
            return array_of([build.add(INDEX(first), build.mul(self.turn, INDEX(second - first)))])
        return self.literal(torch.arange(*args, dtype=meta.dtype)).cells

    def _move(self, operation: Any, meta: Tensor, *args: Any, **kwargs: Any) -> np.ndarray:
        """Follow an operation that only moves data, by running it on numbered elements."""
        sources: list[Cell] = []

        def numbered(value: Value) -> Tensor:
            first = len(sources)
            sources.extend(self.cast(value, meta.dtype).flat)
            return torch.arange(first, len(sources)).reshape(value.cells.shape)

        def moved(entries: Callable[[Value], Tensor]) -> Tensor:
            def whole(value: Any) -> Any:
                return (
                    entries(value).expand(value.meta.shape) if isinstance(value, Value) else value
                )

            return operation(*fx.node.map_aggregate(args, whole), **kwargs)

        source = moved(numbered)
        first = source[tuple(map(slice, self.cell_shape(meta)))]
        kept = bool((source == first).all())
        for size in filter(None, (self.runs, self.repeats)):
            place = moved(lambda value, size=size: _places(value.meta, size))  # type: ignore[misc]
            kept &= bool(((place < 0) | (place == _places(meta, size))).all())
        if not kept:
            raise UnsupportedError("moving data between runs")
        return np.array(sources, dtype=object)[first.numpy()]

    def _parts(self, value: Value, axis: int, cells: np.ndarray) -> list[np.ndarray]:
        """Split `cells` along an axis of `value`."""
        if not value.meta.ndim or value.meta.shape[axis] in (self.runs, self.repeats):
            raise UnsupportedError("an operation across runs")
        return np.split(cells, cells.shape[axis], axis)

    def _fold(
        self, name: str, meta: Tensor, value: Value, dim: Any = (), *_: Any, **__: Any
    ) -> Any:
        cells = self.cast(value, meta.dtype)
        for axis in [dim] if isinstance(dim, int) else dim or range(value.meta.ndim):
            parts = self._parts(value, axis, cells)
            if name in ("amax", "amin") and meta.dtype != torch.bool:
                cells = self.each(FOLDS[name], *parts)
            else:
                cells = in_pairs(functools.partial(self.each, FOLDS[name]), parts)
        return cells.reshape(self.cell_shape(meta))

    def _running(self, name: str, meta: Tensor, value: Value, dim: int, **_: Any) -> np.ndarray:
        parts = self._parts(value, dim, self.cast(value, meta.dtype))
        sums = itertools.accumulate(parts, functools.partial(self.each, name))
        return np.concatenate(list(sums), dim)

    def _hits(self, value: Value, dim: int, index: Value) -> list[np.ndarray]:
        """Return, for each slice of `value` along `dim`, a mask of where `index` names it."""
        self._check_index(value, dim, index)
        count = value.meta.shape[dim]
        narrow = self.cast(index, torch.int32)
        return [self.each("eq", narrow, self.cast(n, torch.int32)) for n in range(count)]

    def _check_index(self, value: Value, dim: int, index: Value) -> None:
        if not value.meta.ndim or value.meta.shape[dim] in (self.runs, self.repeats):
            raise UnsupportedError("an operation across runs")
        if value.meta.narrow(dim, 0, 1).shape != index.meta.narrow(dim, 0, 1).shape:
            raise UnsupportedError("an index that covers only part of a tensor")
        last = self.lanes.constant(value.meta.shape[dim] - 1, index.meta.dtype)
        for cell in index.cells.flat:
            self.lanes.fail(self.lanes.apply("logical_not", self.lanes.within(cell, last)))

    def _entries(self, meta: Tensor, index: Value, new: Any, options: dict[str, Any]) -> np.ndarray:
        """Return what a scatter writes for each cell of its `index`."""
        if options or (isinstance(new, Value) and new.meta.shape != index.meta.shape):
            raise UnsupportedError("a scatter with options")
        return np.broadcast_to(self.cast(new, meta.dtype), index.cells.shape)

    def _gather(self, meta: Tensor, value: Value, dim: int, index: Value, **_: Any) -> np.ndarray:
        cells, *parts = self._parts(value, dim, value.cells)
        for part, hit in zip(parts, self._hits(value, dim, index)[1:], strict=True):
            cells = self.each("where", hit, part, cells)
        return cells

    def _scatter(
        self, add: bool, meta: Tensor, old: Value, dim: int, index: Value, new: Any, **options: Any
    ) -> np.ndarray:
        cells = self._entries(meta, index, new, options)
        entries, parts = self._parts(index, dim, cells), self._parts(old, dim, old.cells)
        for position, hits in enumerate(self._hits(old, dim, index)):
            for hit, entry in zip(self._parts(index, dim, hits), entries, strict=True):
                written = self.each("add", parts[position], entry) if add else entry
                parts[position] = self.each("where", hit, written, parts[position])
        return np.concatenate(parts, dim)

    def _in_memory(
        self, operation: Any, meta: Tensor, first: Value, *args: Any, **more: Any
    ) -> Any:
        """Apply one of the operations that `stays_in_memory` allows."""
        name, stored = name_of(operation), first.cells
        if name == "where":
            return args[0].cells.merged(first.cells.item(), args[1].cells)
        if name in VIEWS:
            if self.rolled(meta) != self.rolled(first.meta) and self.runs in first.meta.shape:
                raise UnsupportedError("a view that hides the axis of runs")
            try:
                return replace(stored, layout=operation(stored.layout, *args, **more))
            except RuntimeError:
                raise UnsupportedError("a view that the layout does not allow") from None
        dim, index = args[:2]
        self._check_index(first, dim, index)
        offsets = stored.offsets(dim, index.cells)
        if name == "gather":
            return np.vectorize(stored.read, [object])(offsets)
        entries = self._entries(meta, index, args[2], more)
        for offset, cell in zip(offsets.flat, entries.flat, strict=True):
            if name == "scatter_add":
                cell = self.lanes.apply("add", stored.read(offset), cell)
            stored = stored.written(offset, cell)
        return stored


def _places(meta: Tensor, size: int) -> Tensor:
    """Return each element's place along the axis of that `size`, or -1 if there is none."""
    if size not in meta.shape:
        return torch.tensor(-1)
    return torch.arange(size).reshape([n if n == size else 1 for n in meta.shape])
