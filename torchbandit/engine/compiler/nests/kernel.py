"""Build a loop that takes one run at a time through many steps, so its state stays in the cache.

It is made from the step of a block of one run, and serves blocks of any size.
`advance(moments, workspace, inputs, strides, groups, width, entries, end)` does this, in place:

    for each of the `width` runs of each group:
        while step < end:
            take a step
            if it is the last of its row or of this call, add the run's moments to `moments`

Each run's part of an input is contiguous, and lies `strides` bytes after the last run's. `moments`
is `(groups, entries)` and begins with the row of the next step.
"""

from collections.abc import Iterable
from typing import Any

import torch
from llvmlite import ir
from torch import fx

from torchbandit.engine.compiler import machine
from torchbandit.engine.compiler.control import count, loop, variable
from torchbandit.engine.compiler.graph import SCATTERS, name_of, step_graph
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, stored_type
from torchbandit.engine.compiler.libraries import CACHE_LINE
from torchbandit.engine.compiler.nests.entries import Buffer, literal
from torchbandit.engine.compiler.nests.loops import Nests
from torchbandit.engine.compiler.nests.places import Place
from torchbandit.engine.compiler.nests.schedule import (
    MAX_DEPTH,
    WHOLE,
    Change,
    Either,
    Patch,
    Schedule,
    size_of,
)
from torchbandit.engine.compiler.program import Program, UnsupportedError
from torchbandit.engine.compiler.reuse import Reused, reusable
from torchbandit.engine.compiler.rewrites import BY_INDEX, REWRITES
from torchbandit.engine.compiler.rows import Rows, add_moments, entry_point, spoilt
from torchbandit.engine.metrics import SUMS


def build(program: Program) -> bytes:
    """Return the code of the loop over `program`, or raise `UnsupportedError`."""
    return machine.for_this_processor(_Kernel(program).build.module)


class OneRun(Lanes):
    """Lanes that all belong to one run, which fails if any of them does."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder, 1)
        self.flag = variable(builder, self.failed)

    def fail(self, where: Cell) -> None:
        self.builder.store(self.builder.or_(self.has_failed(), self.anywhere(where)), self.flag)

    def has_failed(self) -> Cell:
        return self.builder.load(self.flag, typ=self.failed.type)


class Step:
    """Writes one step of `program`, with its temporary tensors in a `workspace`.

    Attributes:
        inputs: The node of each input, by name.
        results: The next value of each input that changes.
        needed: The size of the workspace, in bytes.
    """

    def __init__(self, program: Program, lanes: Lanes, workspace: Cell) -> None:
        self.module = step_graph(program, REWRITES | BY_INDEX)
        graph, self.build = self.module.graph, lanes.builder
        nodes = graph.find_nodes(op="placeholder")
        self.inputs = {spec.name: node for spec, node in zip(program.inputs, nodes, strict=True)}
        results: Any = graph.output_node().args[0]
        self.results = dict(zip(nodes, results, strict=False))
        self.workspace, self.needed = workspace, 0
        # To the rest of the step, what is reused is one more input. One may need an earlier one.
        self.reused: dict[fx.Node, tuple[Reused, Buffer]] = {}
        for each in filter(_stands_alone, reusable(graph, self.results)[::-1]):
            with graph.inserting_after(nodes[-1]):
                stand_in = graph.placeholder(f"reused_{each.node.name}")
            each.node.replace_all_uses_with(stand_in, propagate_meta=True)
            self.reused[stand_in] = (
                each,
                self._buffer(each.node.meta["val"].dtype, size_of(stand_in)),
            )
        self.schedule, self.nests = Schedule(graph, self.results), Nests(lanes)

    def begin(self, buffers: dict[fx.Node, Buffer]) -> None:
        """Write what comes before a run's first step."""
        self._hold_only(buffers)
        for each, buffer in self.reused.values():
            self.nests.copy(each.node, buffer)

    def __call__(self, buffers: dict[fx.Node, Buffer]) -> None:
        """Write the step, which changes the inputs in their `buffers`."""
        nests, graph = self.nests, self.module.graph
        self._hold_only(buffers)
        self._in_order(graph.nodes)
        entries = [nests.at(each.entry, Place()) for each, _ in self.reused.values()]
        for old, changes in self.schedule.changes.items():
            self._change(changes, buffers[old])
            if size_of(old) > 1:
                nests.held[self.results[old]] = buffers[old]
        self._hold_only(buffers)
        for (each, buffer), entry in zip(self.reused.values(), entries, strict=True):
            place = nests.checked(entry, size_of(each.node))
            nests.write(buffer, place, nests.at(each.node, place))

    def _hold_only(self, buffers: dict[fx.Node, Buffer]) -> None:
        """Forget all but the inputs, the constants and what is reused."""
        nests, held = self.nests, dict(buffers)
        for node in self.module.graph.find_nodes(op="get_attr"):
            held[node] = literal(self.build.module, nests.lanes, getattr(self.module, node.target))
        nests.known, nests.held = {}, {node: buffer for node, (_, buffer) in self.reused.items()}
        for node, buffer in held.items():
            nests.held[node] = nests.read(buffer, Place()) if size_of(node) == 1 else buffer

    def _in_order(self, nodes: Iterable[fx.Node], in_memory: Any = None) -> None:
        nests, rare, nodes = self.nests, self.schedule.rare, list(nodes)
        put_off = {node for where in nodes for node in rare.get(where, ())}
        for node in (node for node in nodes if node not in put_off):
            if node in rare and node.args[1] in self.schedule.held:
                anywhere = self._buffer(torch.bool, 1)
                nests.fold("maximum", node.args[0], None, anywhere)
                with self.build.if_then(nests.read(anywhere, Place()), likely=False):
                    self._in_order(rare[node], node.args[1])
            if node in self.schedule.held:
                self._hold(node, node is in_memory)

    def _hold(self, node: fx.Node, in_memory: bool) -> None:
        nests, size, name = self.nests, size_of(node), name_of(node.target)
        if not isinstance(node.meta.get("val"), torch.Tensor):
            raise UnsupportedError(name)
        nests.known = {}
        if size == 1 and not (in_memory or name in WHOLE | SCATTERS):
            nests.held[node] = nests.at(node, Place())
            return
        buffer = self._buffer(node.meta["val"].dtype, size)
        nests.fill(node, buffer)
        nests.held[node] = buffer if size != 1 or in_memory else nests.read(buffer, Place())

    def _change(self, changes: list[Change], out: Buffer) -> None:
        for change in changes:
            self.nests.known = {}
            if isinstance(change, Either):
                with self.build.if_else(self.nests.at(change.condition, Place())) as branches:
                    for branch, own in zip(branches, (change.then, change.otherwise), strict=True):
                        with branch:
                            self._change(own, out)
            elif isinstance(change, Patch):
                self.nests.patch(change.node, out)
            else:
                self.nests.copy(change.node, out)

    def _buffer(self, dtype: torch.dtype, size: int) -> Buffer:
        if size == 1:
            return Buffer(variable(self.build, stored_type(dtype)(None)), dtype)
        start = self.build.gep(self.workspace, [INDEX(self.needed)], source_etype=ir.IntType(8))
        self.needed += -(-size * dtype.itemsize // CACHE_LINE) * CACHE_LINE
        return Buffer(start, dtype)


def _stands_alone(reused: Reused) -> bool:
    """Say whether one entry can be worked out from the inputs, with nothing held."""
    pending, seen = [reused.node], set[fx.Node]()
    while pending:
        seen.add(node := pending.pop())
        pending += [each for each in node.all_input_nodes if each not in seen]
    return len(seen) < MAX_DEPTH and not any(name_of(x.target) in WHOLE | SCATTERS for x in seen)


class _Kernel:
    """Writes the function `advance`, and `workspace`, which gives the size that it needs."""

    def __init__(self, program: Program) -> None:
        self.build = build = entry_point(pointers=4, numbers=4)
        moments, workspace, self.table, self.strides, *sizes, self.end = build.function.args
        workspace.add_attribute("noalias")
        groups, width, entries = sizes
        self.lanes = OneRun(build)
        self.step = Step(program, self.lanes, workspace)
        with count(build, groups) as group, count(build, width) as run:
            rows = build.gep(moments, [build.mul(group, entries)], source_etype=ir.DoubleType())
            first = build.icmp_signed("==", run, INDEX(0))
            self._run(build.add(build.mul(group, width), run), rows, first)
        build.ret_void()
        size = ir.Function(build.module, ir.FunctionType(INDEX, []), "workspace")
        ir.IRBuilder(size.append_basic_block()).ret(INDEX(self.step.needed))

    def _run(self, run: Cell, moments: Cell, first: Cell) -> None:
        build, nests, nodes = self.build, self.step.nests, self.step.inputs
        given = {node: self._input(place, node, run) for place, node in enumerate(nodes.values())}
        # Single numbers get a copy that nothing else can point to, which stays in a register.
        copies = {
            node: Buffer(variable(build, build.load(start, typ=stored_type(dtype))), dtype)
            for node, (start, dtype) in ((n, (b.start, b.dtype)) for n, b in given.items())
            if size_of(node) == 1
        }

        def value(name: str) -> Cell:
            return nests.read(copies[nodes[name]], Place())

        rows = Rows(build, value("step"), value("row_steps"))
        self.step.begin(given | copies)
        with loop(build, {}) as steps:
            self.step(given | copies)
            reward = spoilt(self.lanes, self.lanes.has_failed(), value("metrics.reward"))
            nests.write(copies[nodes["metrics.reward"]], Place(), reward)
            steps.again = build.icmp_signed("<", value("step"), self.end)
            with rows.if_due(value("step"), steps.again) as row:
                add_moments(self.lanes, moments, row, first, [value(f"metrics.{n}") for n in SUMS])
        for node in (node for node in copies if node in self.step.results):
            nests.write(given[node], Place(), nests.read(copies[node], Place()))

    def _input(self, place: int, node: fx.Node, run: Cell) -> Buffer:
        build = self.build
        start, stride = (
            build.load(build.gep(table, [INDEX(place)], source_etype=kind), typ=kind)
            for table, kind in ((self.table, ir.PointerType()), (self.strides, INDEX))
        )
        own = build.gep(start, [build.mul(run, stride)], source_etype=ir.IntType(8))
        return Buffer(own, node.meta["val"].dtype)
