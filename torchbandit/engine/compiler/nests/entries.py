"""Work out one entry of a tensor, or a vector of them, from the tensors that are held."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from llvmlite import ir
from torch import Tensor, fx

from torchbandit.engine.compiler.elementwise import Elementwise, Value, array_of
from torchbandit.engine.compiler.graph import SCATTERS, VIEWS, name_of, shape_of
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, is_vector, stored_type
from torchbandit.engine.compiler.nests.places import Place, flat, strided
from torchbandit.engine.compiler.program import UnsupportedError

aten = torch.ops.aten

# The float64 numbers in a register, for estimates of cost.
REGISTER = 8


@dataclass(frozen=True)
class Buffer:
    """A contiguous tensor in memory."""

    start: Cell
    dtype: torch.dtype


class Entries:
    """Writes the instructions for entries, within whichever loops are open.

    Attributes:
        held: The `Buffer` of each node that has one; for a single number, its cell.
        known: The entries that the current loop's body has already worked out.
        cost: An estimate of the time that all reads and writes so far take.
        turns: How often the current body runs.
    """

    def __init__(self, lanes: Lanes) -> None:
        self.lanes, self.build, self.rules = lanes, lanes.builder, Elementwise(lanes)
        self.held: dict[fx.Node, Any] = {}
        self.known: dict[tuple[fx.Node, Place], Cell] = {}
        self.cost, self.turns = 0, 1

    def at(self, node: Any, place: Place) -> Cell:
        """Return the entry of `node` at `place`."""
        if (node, place) not in self.known:
            held = self.held.get(node)
            if held is None:
                held = self._computed(node, place)
            self.known[node, place] = self.read(held, place) if isinstance(held, Buffer) else held
        return self.known[node, place]

    def read(self, buffer: Buffer, place: Place) -> Cell:
        return self.lanes.load(*self._address(buffer, place), buffer.dtype)

    def write(self, buffer: Buffer, place: Place, cell: Cell) -> None:
        self.lanes.store(*self._address(buffer, place), self.lanes.cast(cell, buffer.dtype))

    def coordinates(self, place: Place, shape: Sequence[int]) -> list[Place]:
        """Return the coordinates of `place` in a tensor of `shape`."""
        found = []
        for axis in reversed(range(len(shape))):
            size, rest = shape[axis], math.prod(shape[:axis])
            parts = (Place(), place) if rest == 1 else place.divided(size)
            if parts is None:
                cell = place.cell(self.lanes)
                divisor = self.lanes.spread(INDEX(size)) if is_vector(cell) else INDEX(size)
                quotient, remainder = self.build.udiv(cell, divisor), self.build.urem(cell, divisor)
                parts = Place.of(rest, quotient), Place.of(size, remainder)
                self.cost += 2 * self.turns * self.lanes.width
            place, coordinate = parts
            found.append(coordinate)
        return found[::-1]

    def indexed(self, node: Any, coordinates: list[Place]) -> list[Place]:
        """Return where a gather or scatter's index, at `coordinates`, points in its tensor."""
        values, dim, index = node.args[:3]
        cell, found = self.at(index, flat(coordinates, shape_of(index))), list(coordinates)
        found[dim] = self.checked(cell, shape_of(values)[dim])
        return found

    def checked(self, index: Cell, size: int) -> Place:
        """Return the place that `index` names. If it is out of range, the run fails."""
        lanes, index = self.lanes, self.lanes.cast(index, torch.int64)
        inside = lanes.within(index, INDEX(size - 1))
        lanes.fail(lanes.apply("logical_not", inside))
        return Place.of(size, lanes.apply("where", inside, index, INDEX(0)))

    def scattered(self, node: Any, coordinates: list[Place], old: Any) -> Cell:
        """Return what a scatter writes for its index's entry at `coordinates`, over `old()`."""
        if node.kwargs:
            raise UnsupportedError("a scatter with options")
        new = node.args[3]
        if isinstance(new, fx.Node):
            new = self.at(new, flat(coordinates, shape_of(new)))
        else:
            new = self.lanes.constant(new, node.meta["val"].dtype)
        return self.lanes.apply("add", old(), new) if name_of(node.target) == "scatter_add" else new

    def _computed(self, node: Any, place: Place) -> Cell:
        name, meta = name_of(node.target), node.meta.get("val")
        if not isinstance(meta, Tensor):
            raise UnsupportedError(name)
        if name == "arange":
            return self._arange(meta.dtype, place, *node.args)
        if node.target is aten.view.default:
            return self.at(node.args[0], place)
        coordinates = functools.cache(lambda: self.coordinates(place, meta.shape))
        if name in VIEWS:
            layout = layout_of(node.target, shape_of(node.args[0]), *node.args[1:], **node.kwargs)
            if layout.is_contiguous():
                return self.at(node.args[0], place + Place(int(layout.storage_offset())))
            return self.at(node.args[0], within(layout, coordinates()))
        if name == "gather":
            values = node.args[0]
            return self.at(values, flat(self.indexed(node, coordinates()), shape_of(values)))
        if name in SCATTERS:
            dim, old = node.args[1], self.at(node.args[0], place)
            first = [
                Place() if axis == dim % meta.ndim else x for axis, x in enumerate(coordinates())
            ]
            here, there = coordinates()[dim], self.indexed(node, first)[dim]
            hit = self.lanes.apply("eq", here.cell(self.lanes), there.cell(self.lanes))
            return self.lanes.apply("where", hit, self.scattered(node, first, lambda: old), old)
        args = []
        for arg in node.args:
            if isinstance(arg, fx.Node):
                shape = shape_of(arg)
                own = place if shape == meta.shape else Place()
                if math.prod(shape) > 1 and shape != meta.shape:
                    if torch.Tag.pointwise not in node.target.tags:
                        raise UnsupportedError(name)
                    own = flat(coordinates(), shape)
                arg = Value(array_of(self.at(arg, own)), arg.meta["val"])
            args.append(arg)
        return self.rules.compute(node.target, meta, *args, **node.kwargs).item()

    def _arange(self, dtype: torch.dtype, place: Place, *bounds: float) -> Cell:
        start, step = (*bounds[: len(bounds) > 1], 0)[0], (*bounds[2:], 1)[0]
        lanes, exact = self.lanes, torch.float64 if dtype.is_floating_point else dtype
        number = lanes.cast(place.cell(lanes), exact)
        distance = lanes.apply("mul", number, lanes.constant(step, exact))
        return lanes.cast(lanes.apply("add", distance, lanes.constant(start, exact)), dtype)

    def _address(self, buffer: Buffer, place: Place) -> tuple[Cell, bool]:
        """Return an address or a vector of them, and whether a whole vector is to be found."""
        lanes, element = self.lanes, stored_type(buffer.dtype)
        first = place.first()
        start = self.build.gep(buffer.start, [first.cell(lanes)], source_etype=element)
        if first == place or place.in_order():
            self.cost += self.turns * (1 if first == place else -(-lanes.width // REGISTER))
            return start, first != place
        self.cost += self.turns * lanes.width
        rest = Place(0, place.terms - first.terms).cell(lanes)
        return lanes.addresses(start, rest, buffer.dtype), True


def layout_of(view: Any, shape: Sequence[int], *args: Any, **kwargs: Any) -> Tensor:
    """Return a tensor without data that lies as a `view` of a contiguous one of `shape` does."""
    return view(torch.empty(shape, device="meta"), *args, **kwargs)


def within(layout: Tensor, coordinates: Sequence[Place]) -> Place:
    """Return the place of a view's entry in the tensor that it looks at."""
    return strided(coordinates, layout.stride()) + Place(int(layout.storage_offset()))


def literal(module: ir.Module, lanes: Lanes, tensor: Tensor) -> Buffer:
    """Put a constant into the code."""
    element = stored_type(tensor.dtype)
    numbers = [element(lanes.constant(x, tensor.dtype).constant) for x in tensor.flatten().tolist()]
    values = ir.Constant(ir.ArrayType(element, len(numbers)), numbers)
    constant = ir.GlobalVariable(module, values.type, module.get_unique_name("literal"))
    constant.initializer, constant.global_constant, constant.linkage = values, True, "private"
    constant.type = ir.PointerType()
    return Buffer(constant, tensor.dtype)
