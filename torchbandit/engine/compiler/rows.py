"""What all compiled loops share: their entry point, and keeping the rows of the curves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from llvmlite import ir

from torchbandit.engine.compiler.control import variable
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes
from torchbandit.engine.metrics import SUMS

# The moments of one row: a reference for each of the sums, Σ deviations, and Σ deviations².
ROW = 3 * len(SUMS)


def entry_point(pointers: int, numbers: int) -> ir.IRBuilder:
    """Begin a module with the function `advance`, which takes pointers and then whole numbers."""
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * pointers + [INDEX] * numbers)
    function = ir.Function(ir.Module(), signature, "advance")
    # Or each spilled vector straddles two cache lines. llvmlite drops it if it stands alone.
    function.attributes.alignstack = 64
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block())


class Rows:
    """Counts the rows of a loop that begins after step `start`. The first is row 0."""

    def __init__(self, build: ir.IRBuilder, start: Cell, row_steps: Cell) -> None:
        self.build, self.row_steps = build, row_steps
        self.row = variable(build, INDEX(0))
        self.end = variable(
            build, build.add(build.sub(start, build.srem(start, row_steps)), row_steps)
        )

    @contextmanager
    def if_due(self, step: Cell, again: Cell) -> Iterator[Cell]:
        """Write a branch for the last step of a row or of the loop, and give it the row."""
        build = self.build
        row, end = (build.load(place, typ=INDEX) for place in (self.row, self.end))
        with build.if_then(build.or_(build.icmp_signed("==", step, end), build.not_(again))):
            yield row
            build.store(build.add(row, INDEX(1)), self.row)
            build.store(build.add(end, self.row_steps), self.end)


def add_moments(lanes: Lanes, rows: Cell, row: Cell, first: Cell, sums: Sequence[Cell]) -> None:
    """Do what `metrics.moments` does, lane by lane. The `first` runs bring the reference."""
    build, kind = lanes.builder, sums[0].type
    start = build.gep(rows, [build.mul(row, INDEX(ROW))], source_etype=kind)
    for column, values in enumerate(sums):
        reference_at, *places = (
            build.gep(start, [INDEX(moment * len(sums) + column)], source_etype=kind)
            for moment in range(3)
        )
        own = lanes.first(values)
        reference = build.select(first, own, build.load(reference_at, typ=own.type))
        build.store(reference, reference_at)
        deviation = lanes.apply("sub", values, reference)
        for place, term in zip(places, (deviation, build.fmul(deviation, deviation)), strict=True):
            build.store(build.fadd(build.load(place, typ=kind, align=8), term), place, align=8)


def spoilt(lanes: Lanes, failed: Cell, reward: Cell) -> Cell:
    """Where eager code would raise an error, spoil the metrics, which the host checks."""
    return lanes.apply("where", failed, lanes.constant(torch.nan, torch.float64), reward)
