"""Build a loop that takes a few runs at a time through many steps.

The state of those runs stays in registers and the first-level cache, and nothing is allocated or
dispatched between steps. The loop is made from a small block, and serves blocks of any size.
`advance(moments, rows, inputs, groups, width, entries, end)` does this, in place:

    for each tile of `WIDTH` runs, of the `width` in each group:
        load the tile's state
        while step < end:
            take a step
            if it is the last of its row or of this call, add the tile's moments to `rows`
        store the tile's state
        if it is the last of its group, sum the lanes of `rows` into `moments`, and zero them

`rows` is `(entries, WIDTH)` and `moments` is `(groups, entries)`. Both begin with the row of the
next step, and a row has `ROW` entries.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from torch import fx

from torchbandit.engine.compiler import machine
from torchbandit.engine.compiler.control import count, loop
from torchbandit.engine.compiler.graph import step_graph
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, is_vector
from torchbandit.engine.compiler.libraries import WIDTH
from torchbandit.engine.compiler.program import Program, UnsupportedError
from torchbandit.engine.compiler.reuse import Reused, reusable
from torchbandit.engine.compiler.rewrites import REWRITES
from torchbandit.engine.compiler.rows import Rows, add_moments, entry_point, spoilt
from torchbandit.engine.compiler.tiles.memory import Stored, stays_in_memory
from torchbandit.engine.compiler.tiles.timetable import Timetable
from torchbandit.engine.compiler.tiles.walk import Walk
from torchbandit.engine.metrics import SUMS


def build(program: Program) -> bytes:
    """Return the code of the loop over `program`, or raise `UnsupportedError`."""
    return machine.for_this_processor(_Kernel(program).build.module)


class Tile:
    """Writes the steps of `width` runs out of `size`, up to step `end`. A subclass says which."""

    def __init__(
        self, program: Program, build: ir.IRBuilder, width: int, size: Cell, end: Cell
    ) -> None:
        self.program, self.build, self.size, self.end = program, build, size, end
        step = step_graph(program, REWRITES)
        nodes = step.graph.find_nodes(op="placeholder")
        self.specs = dict(zip(nodes, program.inputs, strict=True))
        self.named = {spec.name: node for node, spec in self.specs.items()}
        results: Any = step.graph.output_node().args[0]
        self.results = dict(zip(nodes, results, strict=False))
        self.lanes = Lanes(build, width)
        self.walk = Walk(step, self.lanes, program.runs)

    def by_the_clock(self, now: Cell, start: Cell) -> dict[fx.Node, Any]:
        """Return the cells of any nodes that have been worked out ahead."""
        raise NotImplementedError

    def add_moments(self, row: Cell, sums: list[Cell]) -> None:
        """Count the runs' `sums` at the end of a `row`."""
        raise NotImplementedError

    def steps(self, inputs: dict[Any, Any]) -> dict[Any, np.ndarray]:
        """Take one tile to the last step, and return the inputs that change."""
        build, clock = self.build, self.named["step"]
        carried = {
            node: inputs[node] for node in self.results if not isinstance(inputs[node], Stored)
        }
        start = inputs[clock].item()
        rows = Rows(build, start, inputs[self.named["row_steps"]].item())
        reused = [
            each
            for each in reusable(self.walk.graph, self.results)
            if carried.keys() >= each.sources.keys()
        ]
        first_values = self.walk(inputs, [each.node for each in reused])
        with loop(build, carried | first_values) as steps:
            known = inputs | steps.values | self.by_the_clock(steps.values[clock].item(), start)
            wanted = [*self.results.values()]
            wanted += [node for each in reused for node in (each.entry, *each.sources.values())]
            cells = self.walk(known, wanted)
            steps.values |= {each.node: self._refreshed(each, known | cells) for each in reused}
            new = {node: self._like(inputs[node], cells[self.results[node]]) for node in carried}
            for node in (node for node in self.results if node not in carried):
                if not cells[self.results[node]].same_layout(inputs[node].layout):
                    raise UnsupportedError("a large tensor that is rearranged")
                cells[self.results[node]].commit()
            reward = self.named["metrics.reward"]
            checked = spoilt(self.lanes, self.lanes.failed, new[reward].item())
            new[reward] = np.full((1, 1), checked, object)
            steps.values |= new
            steps.again = build.icmp_signed("<", new[clock].item(), self.end)
            with rows.if_due(new[clock].item(), steps.again) as row:
                self.add_moments(row, [new[self.named[f"metrics.{name}"]].item() for name in SUMS])
        return new

    def _refreshed(self, reused: Reused, cells: dict[Any, Any]) -> np.ndarray:
        """Return the next step's cells of a node that is `reused`, given those of this step."""
        node, old = reused.node, cells[reused.node]
        inputs = {source: cells[source] for source in self.specs}
        # Every arm gets the written value here, and LLVM merges their equal instructions.
        for source, written in reused.sources.items():
            inputs[source] = np.broadcast_to(cells[written], cells[source].shape)
        (new,) = self.walk(inputs, [node]).values()
        index = self.lanes.cast(cells[reused.entry].item(), torch.int32)
        hits = (self.lanes.apply("eq", index, ir.IntType(32)(arm)) for arm in range(old.size))
        chosen = [self.lanes.apply("where", *x) for x in zip(hits, new.flat, old.flat, strict=True)]
        return np.array(chosen, object).reshape(old.shape)

    def _like(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return `new` as vectors if `old` is."""
        return np.vectorize(self.lanes.spread, [object])(new) if is_vector(old.flat[0]) else new

    def stored(self, node: fx.Node, table: Cell, first: Cell = None) -> Stored:
        """Return an input, from a `table` of addresses, as the tile from run `first` sees it."""
        spec, pointer = self.specs[node], table.type
        place = INDEX(self.program.inputs.index(spec))
        start = self.build.load(self.build.gep(table, [place], source_etype=pointer), typ=pointer)
        return Stored(self.lanes, start, spec.empty("meta"), self.program.runs, self.size, first)

    def load(self, node: fx.Node, table: Cell, first: Cell = None) -> np.ndarray | Stored:
        stored = self.stored(node, table, first)
        if stays_in_memory(node, self.program.runs, self.results.get(node)):
            return stored
        return stored.load(self.walk.unroller.cell_shape(stored.layout))


class _Kernel(Tile):
    """Writes the function `advance`."""

    def __init__(self, program: Program) -> None:
        build = entry_point(pointers=3, numbers=4)
        self.moments, self.rows, table, groups, width, self.entries, end = build.function.args
        super().__init__(program, build, WIDTH, build.mul(groups, width), end)
        runs, tiles = program.runs, build.udiv(width, INDEX(WIDTH))
        # What all runs share is loaded once, and worked out again from there for each tile.
        shared = {
            node: self.load(node, table)
            for node, spec in self.specs.items()
            if runs not in spec.shape
        }
        fixed = {
            node: cells
            for node, cells in shared.items()
            if node not in self.results and not isinstance(cells, Stored)
        }
        self.timetable = Timetable(self.walk, self.named["step"], fixed)
        with count(build, groups) as group, count(build, tiles) as tile:
            self.first_tile = build.icmp_signed("==", tile, INDEX(0))
            first = build.add(build.mul(group, width), build.mul(tile, INDEX(WIDTH)))
            own = {node: self.load(node, table, first) for node in self.specs if node not in shared}
            for node, cells in self.steps(shared | own).items():
                self.stored(node, table, first).store(cells)
            with build.if_then(build.icmp_signed("==", tile, build.sub(tiles, INDEX(1)))):
                self._sum_lanes(group)
        build.ret_void()

    def by_the_clock(self, now: Cell, start: Cell) -> dict[fx.Node, Any]:
        return self.timetable.at(now, start)

    def add_moments(self, row: Cell, sums: list[Cell]) -> None:
        add_moments(self.lanes, self.rows, row, self.first_tile, sums)

    def _sum_lanes(self, group: Cell) -> None:
        """Move a group's moments from `rows` to their place in `moments`."""
        build, vector = self.build, ir.VectorType(ir.DoubleType(), WIDTH)
        with count(build, self.entries) as entry:
            source = build.gep(self.rows, [entry], source_etype=vector)
            total = self.lanes.across("add", build.load(source, typ=vector, align=8))
            build.store(vector(None), source, align=8)
            place = build.add(build.mul(group, self.entries), entry)
            build.store(total, build.gep(self.moments, [place], source_etype=vector.element))
