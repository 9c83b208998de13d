"""The nests of loops that fill a buffer: entry by entry, by a reduction, or through an index."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from llvmlite import ir

from torchbandit.engine.compiler.control import count, variable
from torchbandit.engine.compiler.graph import FOLDS, SCATTERS, name_of, shape_of
from torchbandit.engine.compiler.lanes import INDEX, Cell, in_pairs
from torchbandit.engine.compiler.libraries import WIDTH
from torchbandit.engine.compiler.nests.entries import REGISTER, Buffer, Entries, layout_of, within
from torchbandit.engine.compiler.nests.places import Place, flat
from torchbandit.engine.compiler.nests.schedule import writes_one_slice

aten = torch.ops.aten

# Several registers' worth, so that the processor has independent sums to work on.
LANES = 2 * WIDTH
# An axis up to this long is one vector, with no loop.
MAX_LANES = 3 * LANES


class Stretch(NamedTuple):
    """A part of the `axis` that has the lanes: `turns` vectors of `width`, from `first` on."""

    axis: int | None = None
    first: int = 0
    turns: int = 1
    width: int = 1


class Nests(Entries):
    """Writes whole tensors. Each nest puts its lanes along the axis where they cost least."""

    def fill(self, node: Any, out: Buffer) -> None:
        """Write all of `node` to `out`."""
        name, shape = name_of(node.target), shape_of(node)
        if name in FOLDS:
            dims = node.args[1] if len(node.args) > 1 else ()
            self.fold(FOLDS[name], node.args[0], [dims] if isinstance(dims, int) else dims, out)
        elif name in ("cumsum", "cumprod"):
            self._running("add" if name == "cumsum" else "mul", node, out)
        elif name == "cat":
            dim, first = (*node.args, 0)[1], 0
            for part in (part for part in node.args[0] if math.prod(shape_of(part))):
                size = shape_of(part)[dim]
                self.copy(part, out, layout_of(torch.narrow, shape, dim, first, size))
                first += size
        elif name in ("select_scatter", "slice_scatter"):
            view = aten.select if name == "select_scatter" else aten.slice
            self.copy(node.args[0], out)
            self.copy(node.args[1], out, layout_of(view, shape, *node.args[2:], **node.kwargs))
        elif name in SCATTERS:
            self.copy(node.args[0], out)
            self.patch(node, out)
        else:
            self.copy(node, out)

    def copy(self, node: Any, out: Buffer, layout: torch.Tensor | None = None) -> None:
        """Write each entry of `node` to its own place in `out`, or to that of a view's `layout`."""
        shape = shape_of(node)

        def write(sizes: Sequence[int], axis: int | None) -> None:
            for coordinates in self._everywhere(sizes, axis):
                place = flat(coordinates, sizes)
                target = place if layout is None else within(layout, coordinates)
                self.write(out, target, self.at(node, place))

        ways = [(shape, axis) for axis in _long_axes(shape)]
        if layout is None and len(ways) > 1:
            ways.append(((math.prod(shape),), 0))
        self._cheapest(write, ways)

    def patch(self, scatter: Any, out: Buffer) -> None:
        """Write to `out` what `scatter` changes."""
        shape = shape_of(scatter.args[2])

        def write(axis: int | None) -> None:
            for coordinates in self._everywhere(shape, axis):
                place = flat(self.indexed(scatter, coordinates), shape_of(scatter))
                old = functools.partial(self.read, out, place)
                self.write(out, place, self.scattered(scatter, coordinates, old))

        # Several indices along the scatter's axis may name one place, so they take turns.
        axes = _long_axes(shape) if writes_one_slice(scatter) else [None]
        self._cheapest(write, [(axis,) for axis in axes])

    def fold(self, operation: str, node: Any, dims: Sequence[int] | None, out: Buffer) -> None:
        """Reduce `node` along `dims`, or along all axes."""
        shape, lanes = shape_of(node), self.lanes
        gone = {dim % len(shape) for dim in dims} if dims and shape else range(len(shape))
        kept = [1 if axis in gone else size for axis, size in enumerate(shape)]
        folded = [size if axis in gone else 1 for axis, size in enumerate(shape)]
        neutral = lanes.constant(_neutral(operation, out.dtype), out.dtype)

        def total(outer: list[Place], stretch: Stretch) -> Cell:
            lanes.width = stretch.width if stretch.axis is not None else lanes.width
            start = lanes.spread(neutral) if lanes.width > 1 else neutral
            so_far = variable(self.build, start)
            with self._loops(folded, stretch) as inner:
                place = flat([a + b for a, b in zip(outer, inner, strict=True)], shape)
                term = lanes.cast(self.at(node, place), out.dtype)
                old = self.build.load(so_far, typ=start.type)
                self.build.store(lanes.apply(operation, old, term), so_far)
            result = self.build.load(so_far, typ=start.type)
            if stretch.axis is None:
                return result
            self.cost += self.turns * REGISTER
            return lanes.across(operation, result)

        def write(axis: int | None) -> None:
            for outer in self._everywhere(kept, None if axis in gone else axis):
                stretches = _stretches(folded, axis if axis in gone else None)
                parts = [total(outer, stretch) for stretch in stretches] or [neutral]
                self.write(
                    out,
                    flat(outer, kept),
                    in_pairs(functools.partial(lanes.apply, operation), parts),
                )

        self._cheapest(write, [(axis,) for axis in _long_axes(shape)])

    def _running(self, operation: str, node: Any, out: Buffer) -> None:
        shape, lanes = shape_of(node), self.lanes
        dim = node.args[1] % max(len(shape), 1)
        along = [size if axis == dim else 1 for axis, size in enumerate(shape)]
        # Torch too keeps a running sum in float64.
        dtype = torch.float64 if out.dtype.is_floating_point else out.dtype
        neutral = lanes.constant(_neutral(operation, dtype), dtype)
        # Lanes change the order of the terms. A single row, as for drawing an arm, keeps it.
        side_by_side = dim == len(shape) - 1 and math.prod(shape[:dim]) > 1
        stretches = _stretches(along, dim if side_by_side else None, REGISTER, REGISTER)
        for outer in self._everywhere([1 if axis == dim else n for axis, n in enumerate(shape)]):
            so_far = variable(self.build, neutral)
            for stretch in stretches:
                lanes.width = stretch.width
                with self._loops(along, stretch) as inner:
                    place = flat([a + b for a, b in zip(outer, inner, strict=True)], shape)
                    terms = lanes.cast(self.at(node.args[0], place), dtype)
                    terms = lanes.running(operation, terms, neutral) if stretch.width > 1 else terms
                    new = lanes.apply(operation, self.build.load(so_far, typ=neutral.type), terms)
                    self.build.store(lanes.last(new), so_far)
                    self.write(out, place, new)

    def _cheapest(self, write: Callable[..., None], ways: Sequence[tuple[Any, ...]]) -> None:
        """Call `write` in the best of some `ways`, having tried them where it leaves no trace."""

        def cost(way: tuple[Any, ...]) -> int:
            aside = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "trial")
            block, self.cost = self.build.block, 0
            self.build.position_at_end(aside.append_basic_block())
            write(*way)
            self.build.position_at_end(block)
            return self.cost

        write(*(min(ways, key=cost) if len(ways) > 1 else ways[0]))

    def _everywhere(self, shape: Sequence[int], axis: int | None = None) -> Iterator[list[Place]]:
        """Open loops over `shape` with lanes along `axis`, and yield in each of their bodies."""
        for stretch in _stretches(shape, axis):
            self.lanes.width = stretch.width
            with self._loops(shape, stretch) as coordinates:
                yield coordinates

    @contextmanager
    def _loops(self, shape: Sequence[int], stretch: Stretch) -> Iterator[list[Place]]:
        turns, known = self.turns, self.known
        with ExitStack() as loops:

            def counter(size: int) -> Place:
                self.turns *= size
                if size == 1:
                    return Place()
                return Place.of(size, loops.enter_context(count(self.build, INDEX(size))))

            found = [counter(1 if axis == stretch.axis else n) for axis, n in enumerate(shape)]
            if stretch.axis is not None:
                first = counter(stretch.turns) * stretch.width + Place(stretch.first)
                found[stretch.axis] = first + Place.of(stretch.width)
            self.known = {}
            yield found
        self.turns, self.known = turns, known


def _long_axes(shape: Sequence[int]) -> list[int | None]:
    """Return the axes that can have lanes, the last first."""
    return [axis for axis in reversed(range(len(shape))) if shape[axis] > 1] or [None]


def _stretches(
    shape: Sequence[int], axis: int | None, lanes: int = LANES, most: int = MAX_LANES
) -> list[Stretch]:
    if not math.prod(shape):
        return []
    if axis is None:
        return [Stretch()]
    size = shape[axis]
    if size <= most:
        return [Stretch(axis, 0, 1, size)]
    turns, rest = divmod(size, lanes)
    parts = Stretch(axis, 0, turns, lanes), Stretch(axis, size - rest, 1, rest)
    return list(itertools.islice(parts, 1 + bool(rest)))


def _neutral(operation: str, dtype: torch.dtype) -> float:
    if operation in ("add", "mul"):
        return int(operation == "mul")
    if dtype == torch.bool:
        return operation == "minimum"
    highest = math.inf if dtype.is_floating_point else torch.iinfo(dtype).max
    return highest if operation == "minimum" else -highest - 1
