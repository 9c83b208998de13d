"""Build a CUDA kernel in which each thread takes one run through many steps.

The run's state stays in registers, so one launch takes a whole round, and reads and writes the
state once. `advance(moments, inputs, outputs, runs, entries, end)` is otherwise like the CPU's.

The threads of a warp reduce their runs' sums among themselves: `moments` is `(warps, entries)`.
They start at different times, so what all runs share is read from copies, among the `inputs`.
"""

from typing import Any

from llvmlite import ir
from torch import fx

from torchbandit.engine.compiler import machine
from torchbandit.engine.compiler.cuda.driver import WARP
from torchbandit.engine.compiler.lanes import INDEX, Cell
from torchbandit.engine.compiler.program import Program, UnsupportedError
from torchbandit.engine.compiler.rows import ROW, entry_point
from torchbandit.engine.compiler.tiles.kernel import Tile

WORD = ir.IntType(32)
# What the GPU has instructions for. LLVM would end the process on any other function.
KNOWN = (
    "nvvm",
    "masked",
    "fabs",
    "ceil",
    "floor",
    "maxnum",
    "minnum",
    "roundeven",
    "sqrt",
    "trunc",
)


def build(program: Program) -> bytes:
    """Return the PTX of the loop over `program`, or raise `UnsupportedError`."""
    module = _Kernel(program).build.module
    for name in module.globals:
        if name != "advance" and (*name.split("."), "")[1] not in KNOWN:
            raise UnsupportedError(f"{name} on a GPU")
    return machine.for_cuda(module)


class _Kernel(Tile):
    """Writes the function `advance`."""

    def __init__(self, program: Program) -> None:
        build = entry_point(pointers=3, numbers=3)
        build.function.calling_convention = "ptx_kernel"
        self.moments, inputs, outputs, runs, self.entries, end = build.function.args
        super().__init__(program, build, 1, runs, end)
        block, size, thread = (self._register(name) for name in ("ctaid", "ntid", "tid"))
        self.run = run = build.add(build.mul(block, size), thread)
        with build.if_then(build.icmp_signed("<", run, runs)):
            given = {node: self.load(node, inputs, run) for node in self.specs}
            for node, cells in self.steps(given).items():
                self.stored(node, outputs, run).store(cells)
        build.ret_void()

    def by_the_clock(self, now: Cell, start: Cell) -> dict[fx.Node, Any]:
        return {}

    def add_moments(self, row: Cell, sums: list[Cell]) -> None:
        build, parts = self.build, []
        for value in map(self.lanes.first, sums):
            reference = self._shuffled("idx", value, 0)
            deviation = build.fsub(value, reference)
            totals = [deviation, build.fmul(deviation, deviation)]
            for distance in (16, 8, 4, 2, 1):
                totals = [build.fadd(x, self._shuffled("bfly", x, distance)) for x in totals]
            parts.append([reference, *totals])
        # All threads now have all totals, and the first few write one each.
        warp, lane = build.udiv(self.run, INDEX(WARP)), build.urem(self.run, INDEX(WARP))
        own, *others = (part[moment] for moment in range(3) for part in parts)
        for number, other in enumerate(others, 1):
            own = build.select(build.icmp_signed("==", lane, INDEX(number)), other, own)
        with build.if_then(build.icmp_signed("<", lane, INDEX(ROW))):
            first = build.add(build.mul(warp, self.entries), build.mul(row, INDEX(ROW)))
            build.store(
                own, build.gep(self.moments, [build.add(first, lane)], source_etype=own.type)
            )

    def _register(self, name: str) -> Cell:
        return self.build.zext(self.lanes.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", WORD), INDEX)

    def _shuffled(self, mode: str, value: Cell, lane: int) -> Cell:
        """Return the float64 `value` of another thread of the warp."""
        build = self.build
        words = build.bitcast(value, ir.VectorType(WORD, 2))
        for half in (WORD(0), WORD(1)):
            arguments = WORD(-1), build.extract_element(words, half), WORD(lane), WORD(WARP - 1)
            moved = self.lanes.call(f"llvm.nvvm.shfl.sync.{mode}.i32", WORD, *arguments)
            words = build.insert_element(words, moved, half)
        return build.bitcast(words, value.type)
