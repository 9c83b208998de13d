"""Elementwise ATen operations as LLVM instructions, on scalars or on vectors of runs.

Each follows torch's own rules for NaN, rounding and signs, and nothing is reordered or fused, so
arithmetic gives the same bits as eager code. Functions like `log` may differ in the last bits.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from llvmlite import ir

from torchbandit.engine.compiler.program import UnsupportedError

# One value for all runs, or a vector with a lane for each.
Cell = Any

INDEX = ir.IntType(64)
TYPES = {
    torch.bool: ir.IntType(1),
    torch.int32: ir.IntType(32),
    torch.int64: ir.IntType(64),
    torch.float32: ir.FloatType(),
    torch.float64: ir.DoubleType(),
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
INTRINSICS = {
    "abs": "fabs", "ceil": "ceil", "cos": "cos", "exp": "exp", "exp2": "exp2", "floor": "floor",
    "fmax": "maxnum", "fmin": "minnum", "log": "log", "log10": "log10", "log2": "log2",
    "pow": "pow", "round": "roundeven", "sin": "sin", "sqrt": "sqrt", "trunc": "trunc",
}  # fmt: skip
# From the C library, a lane at a time.
FUNCTIONS = ("atan", "atanh", "erf", "erfc", "expm1", "fmod", "lgamma", "log1p", "tan", "tanh")


class Lanes:
    """Writes instructions through `builder`, for vectors of `width` runs.

    Attributes:
        failed: True where eager code would have raised an error, as for an index out of range.
    """

    def __init__(self, builder: ir.IRBuilder, width: int) -> None:
        self.builder, self.width = builder, width
        self.failed: Cell = self.constant(False, torch.bool)

    def fail(self, where: Cell) -> None:
        self.failed = self.apply("logical_or", self.failed, where)

    def constant(self, value: float, dtype: torch.dtype) -> Cell:
        exact = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        number = exact.to(dtype).item()
        return ir.Constant(llvm_type(dtype), number if dtype.is_floating_point else int(number))

    def spread(self, cell: Cell) -> Cell:
        """Return `cell` as a vector."""
        if is_vector(cell):
            return cell
        zero, vector = ir.IntType(32)(0), ir.VectorType(cell.type, self.width)
        first = self.builder.insert_element(vector(ir.Undefined), cell, zero)
        return self.builder.shuffle_vector(first, first, ir.VectorType(zero.type, self.width)(None))

    def first(self, cell: Cell) -> Cell:
        """Return the first lane."""
        return self.builder.extract_element(cell, INDEX(0)) if is_vector(cell) else cell

    def last(self, cell: Cell) -> Cell:
        """Return the last lane."""
        return (
            self.builder.extract_element(cell, INDEX(self.width - 1)) if is_vector(cell) else cell
        )

    def running(self, name: str, cell: Cell, neutral: Cell) -> Cell:
        """Combine each lane with all before it by the operation `name` (Hillis and Steele)."""
        cell, width, distance = self.spread(cell), self.width, 1
        while distance < width:
            sources = [lane - distance if lane >= distance else width for lane in range(width)]
            places = ir.VectorType(ir.IntType(32), width)(sources)
            moved = self.builder.shuffle_vector(cell, self.spread(neutral), places)
            cell, distance = self.apply(name, moved, cell), 2 * distance
        return cell

    def anywhere(self, condition: Cell) -> Cell:
        """Return whether `condition` holds in any lane."""
        if not is_vector(condition):
            return condition
        bits = self.builder.bitcast(condition, ir.IntType(condition.type.count))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def across(self, name: str, cell: Cell) -> Cell:
        """Reduce the lanes of `cell` to one value with the operation `name`, by halves."""
        if not is_vector(cell):
            return cell
        if dtype_of(cell) == torch.bool and name == "maximum":
            return self.anywhere(cell)

        def part(vector: Cell, start: int, size: int) -> Cell:
            places = ir.VectorType(ir.IntType(32), size)(list(range(start, start + size)))
            return self.builder.shuffle_vector(vector, vector, places)

        lanes, width = cell.type.count, self.width
        self.width = taken = 1 << (lanes.bit_length() - 1)
        total = part(cell, 0, taken)
        while self.width > 1:
            self.width = half = self.width // 2
            total = self.apply(name, part(total, 0, half), part(total, half, half))
            if lanes & half:
                total, taken = self.apply(name, total, part(cell, taken, half)), taken + half
        self.width = width
        return self.first(total)

    def addresses(self, start: Cell, offsets: Cell, dtype: torch.dtype) -> Cell:
        """Return an address for each lane: that of the entry so many `offsets` after `start`."""
        distances = self.apply("mul", offsets, INDEX(dtype.itemsize))
        numbers = self.apply("add", self.builder.ptrtoint(start, INDEX), distances)
        return self.builder.inttoptr(numbers, ir.VectorType(ir.PointerType(), self.width))

    def load(self, address: Cell, vector: bool, dtype: torch.dtype) -> Cell:
        """Read one value or a `vector` of them from an address, or one from each of several."""
        kind = ir.VectorType(stored_type(dtype), self.width) if vector else stored_type(dtype)
        if is_vector(address):
            name, everywhere = self._masked("gather", dtype)
            alignment = ir.IntType(32)(dtype.itemsize)
            cell = self.call(name, kind, address, alignment, everywhere, kind(ir.Undefined))
        else:
            cell = self.builder.load(address, typ=kind, align=dtype.itemsize)
        return self.builder.icmp_signed("!=", cell, kind(None)) if dtype == torch.bool else cell

    def store(self, address: Cell, vector: bool, cell: Cell) -> None:
        """Write `cell` where `load` would read it."""
        dtype, cell = dtype_of(cell), self.spread(cell) if vector else cell
        if dtype == torch.bool:
            byte = stored_type(dtype)
            cell = self.builder.zext(cell, ir.VectorType(byte, self.width) if vector else byte)
        if is_vector(address):
            name, everywhere = self._masked("scatter", dtype)
            alignment = ir.IntType(32)(dtype.itemsize)
            self.call(name, ir.VoidType(), cell, address, alignment, everywhere)
        else:
            self.builder.store(cell, address, align=dtype.itemsize)

    def _masked(self, name: str, dtype: torch.dtype) -> tuple[str, Cell]:
        kind = f"{'f' if dtype.is_floating_point else 'i'}{8 * dtype.itemsize}"
        everywhere = self.spread(self.constant(True, torch.bool))
        return f"llvm.masked.{name}.v{self.width}{kind}.v{self.width}p0", everywhere

    def cast(self, cell: Cell, dtype: torch.dtype) -> Cell:
        source, build = dtype_of(cell), self.builder
        if source == dtype:
            return cell
        if dtype == torch.bool:
            return self.apply("ne", cell, self.constant(0, source))
        if source == torch.bool:
            return self.apply("where", cell, self.constant(1, dtype), self.constant(0, dtype))
        if source.is_floating_point and not dtype.is_floating_point:
            # LLVM may assume that the value fits. Torch on x86 gives the lowest integer if not.
            lowest = torch.iinfo(dtype).min
            fits = self.apply("lt", self.apply("abs", cell), self.constant(-float(lowest), source))
            whole = build.fptosi(cell, _shaped_like(cell, dtype))
            return self.apply("where", fits, whole, self.constant(lowest, dtype))
        wider = source.itemsize < dtype.itemsize
        if source.is_floating_point:
            convert = build.fpext if wider else build.fptrunc
        elif dtype.is_floating_point:
            convert = build.sitofp
        else:
            convert = build.sext if wider else build.trunc
        return convert(cell, _shaped_like(cell, dtype))

    def reinterpret(self, cell: Cell, dtype: torch.dtype) -> Cell:
        return self.builder.bitcast(cell, _shaped_like(cell, dtype))

    def within(self, index: Cell, last: Cell) -> Cell:
        """Return whether `index` is from 0 to `last`."""
        return self.builder.icmp_unsigned(
            "<=", index, self.spread(last) if is_vector(index) else last
        )

    def call(self, name: str, returns: ir.Type, *cells: Cell) -> Cell:
        """Call an intrinsic, or a function of the C library."""
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(returns, [cell.type for cell in cells]), name)
        return self.builder.call(module.globals[name], cells)

    def apply(self, name: str, *cells: Cell) -> Cell:
        """Apply the ATen operation `name` to cells of one type (but for `where`'s condition)."""
        if any(map(is_vector, cells)):
            cells = tuple(map(self.spread, cells))
        dtype = dtype_of(cells[-1])
        own = self._float_rules if dtype.is_floating_point else self._integer_rules
        rule = own.get(name) or self._common_rules.get(name)
        if dtype == torch.bool:
            rule = self._bool_rules.get(name)
        if rule is None:
            raise UnsupportedError(f"{name} of {dtype}")
        return rule(*cells)

    @functools.cached_property
    def _common_rules(self) -> dict[str, Callable[..., Cell]]:
        return {
            "where": self.builder.select,
            "maximum": lambda *cells: self._extreme("gt", *cells),
            "minimum": lambda *cells: self._extreme("lt", *cells),
            "isnan": lambda a: self.apply("ne", a, a),
        }

    @functools.cached_property
    def _float_rules(self) -> dict[str, Callable[..., Cell]]:
        build = self.builder

        def with_constant(name: str, value: float, a: Cell) -> Cell:
            return self.apply(name, self.constant(value, dtype_of(a)), a)

        return {
            **{name: functools.partial(build.fcmp_ordered, op) for name, op in COMPARISONS.items()},
            **{name: functools.partial(self._intrinsic, llvm) for name, llvm in INTRINSICS.items()},
            **{name: functools.partial(self._function, name) for name in FUNCTIONS},
            "ne": functools.partial(build.fcmp_unordered, "!="),
            "add": build.fadd,
            "sub": build.fsub,
            "mul": build.fmul,
            "div": build.fdiv,
            "neg": build.fneg,
            "reciprocal": functools.partial(with_constant, "div", 1.0),
            "rsqrt": lambda a: self.apply("reciprocal", self.apply("sqrt", a)),
            "isinf": lambda a: with_constant("eq", math.inf, self.apply("abs", a)),
        }

    @functools.cached_property
    def _integer_rules(self) -> dict[str, Callable[..., Cell]]:
        build = self.builder

        def divide(instruction: Callable[..., Cell], a: Cell, b: Cell) -> Cell:
            # The processor would end the process on a division by 0, or of the lowest value by -1.
            by_zero, by_minus_one = (
                self.apply("eq", b, self.constant(value, dtype_of(a))) for value in (0, -1)
            )
            self.fail(by_zero)
            unsafe = build.or_(by_zero, by_minus_one)
            one = self.constant(1, dtype_of(a))
            return instruction(
                build.select(by_minus_one, build.neg(a), a), self.apply("where", unsafe, one, b)
            )

        def shift(left: bool, a: Cell, by: Cell) -> Cell:
            zero, most = (self.constant(n, dtype_of(a)) for n in (0, 8 * dtype_of(a).itemsize - 1))
            too_far = build.or_(self.apply("lt", by, zero), self.apply("gt", by, most))
            if left:
                return self.apply("where", too_far, zero, build.shl(a, by))
            return build.ashr(a, self.apply("where", too_far, most, by))

        return {
            **{name: functools.partial(build.icmp_signed, op) for name, op in COMPARISONS.items()},
            "add": build.add,
            "sub": build.sub,
            "mul": build.mul,
            "neg": build.neg,
            "abs": lambda a: self.apply("maximum", a, build.neg(a)),
            "isinf": lambda a: self.apply("ne", a, a),
            "div": functools.partial(divide, build.sdiv),
            "fmod": functools.partial(divide, build.srem),
            **dict.fromkeys(("ceil", "floor", "round", "trunc"), lambda a: a),
            "bitwise_and": build.and_,
            "bitwise_or": build.or_,
            "bitwise_xor": build.xor,
            "bitwise_not": build.not_,
            **dict.fromkeys(("__lshift__", "bitwise_left_shift"), functools.partial(shift, True)),
            **dict.fromkeys(("__rshift__", "bitwise_right_shift"), functools.partial(shift, False)),
        }

    @functools.cached_property
    def _bool_rules(self) -> dict[str, Callable[..., Cell]]:
        build = self.builder
        return {
            **dict.fromkeys(("bitwise_and", "logical_and", "mul", "minimum"), build.and_),
            **dict.fromkeys(("bitwise_or", "logical_or", "add", "maximum"), build.or_),
            **dict.fromkeys(("bitwise_xor", "logical_xor"), build.xor),
            **dict.fromkeys(("bitwise_not", "logical_not"), build.not_),
            **{
                name: functools.partial(build.icmp_unsigned, op) for name, op in COMPARISONS.items()
            },
            "where": build.select,
        }

    def _extreme(self, beats: str, *cells: Cell) -> Cell:
        """Return the largest or smallest of any number of cells, or NaN if one of them is."""
        build = self.builder
        best = in_pairs(lambda a, b: build.select(self.apply(beats, b, a), b, a), cells)
        if not dtype_of(best).is_floating_point or len(cells) == 1:
            return best
        # The selection keeps a NaN in the first cell. One comparison checks two of the others.
        others = cells[1:]
        pairs = itertools.zip_longest(others[::2], others[1::2], fillvalue=others[-1])
        spoilt = in_pairs(build.or_, [build.fcmp_unordered("uno", a, b) for a, b in pairs])
        return self.apply("where", spoilt, self.constant(math.nan, dtype_of(best)), best)

    def _intrinsic(self, name: str, *cells: Cell) -> Cell:
        lanes = f"v{self.width}" if is_vector(cells[0]) else ""
        return self._call(f"llvm.{name}.{lanes}f{8 * dtype_of(cells[0]).itemsize}", *cells)

    def _function(self, name: str, *cells: Cell) -> Cell:
        if not is_vector(cells[0]):
            return self._call(name + "f" * (dtype_of(cells[0]) == torch.float32), *cells)
        result = cells[0]
        for lane in map(ir.IntType(32), range(self.width)):
            own = (self.builder.extract_element(cell, lane) for cell in cells)
            result = self.builder.insert_element(result, self._function(name, *own), lane)
        return result

    def _call(self, name: str, *cells: Cell) -> Cell:
        return self.call(name, cells[0].type, *cells)


def in_pairs(combine: Callable[[Cell, Cell], Cell], cells: Sequence[Cell]) -> Cell:
    """Reduce `cells` as a tree, so that the processor can work on several pairs at once."""
    if len(cells) == 1:
        return cells[0]
    half = len(cells) // 2
    return combine(in_pairs(combine, cells[:half]), in_pairs(combine, cells[half:]))


def llvm_type(dtype: torch.dtype) -> ir.Type:
    if dtype not in TYPES:
        raise UnsupportedError(str(dtype))
    return TYPES[dtype]


def stored_type(dtype: torch.dtype) -> ir.Type:
    """Return the type of an entry in memory, where a truth value takes a byte."""
    return ir.IntType(8) if dtype == torch.bool else llvm_type(dtype)


def is_vector(cell: Cell) -> bool:
    return isinstance(cell.type, ir.VectorType)


def dtype_of(cell: Cell) -> torch.dtype:
    element = cell.type.element if is_vector(cell) else cell.type
    return next(dtype for dtype, kind in TYPES.items() if kind == element)


def _shaped_like(cell: Cell, dtype: torch.dtype) -> ir.Type:
    kind = llvm_type(dtype)
    return ir.VectorType(kind, cell.type.count) if is_vector(cell) else kind
