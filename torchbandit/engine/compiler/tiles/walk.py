"""Take a graph's nodes through the unroller: in order, behind a branch, or within a loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import fx

from torchbandit.engine.compiler.control import loop, only_if_any
from torchbandit.engine.compiler.elementwise import Value
from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes
from torchbandit.engine.compiler.program import UnsupportedError
from torchbandit.engine.compiler.skipping import skippable
from torchbandit.engine.compiler.tiles.memory import Stored
from torchbandit.engine.compiler.tiles.repeats import Stage, repeated_size, stages
from torchbandit.engine.compiler.tiles.unroll import Unroller

Values = dict[Any, Value]


class Walk:
    """Writes the instructions for parts of `module`.

    Attributes:
        rare: Each `where_needed`, with the nodes that only it needs.
        branching: All of those nodes, which must stay where they are.
    """

    def __init__(self, module: fx.GraphModule, lanes: Lanes, runs: int) -> None:
        self.module, self.graph, self.lanes = module, module.graph, lanes
        self.unroller = Unroller(lanes, runs, repeated_size(self.graph))
        self.rare = skippable(self.graph)
        self.branching = set(self.rare).union(*self.rare.values())

    def __call__(
        self, given: Mapping[fx.Node, np.ndarray | Stored], wanted: Sequence[fx.Node]
    ) -> dict[fx.Node, Any]:
        """Return the cells, or the `Stored`, of the `wanted` nodes, given those of others."""
        values = {node: Value(cells, node.meta["val"]) for node, cells in given.items()}
        needed = set(wanted)
        for node in reversed(self.graph.nodes):
            if node in needed and node not in given:
                needed.update(node.all_input_nodes)
        for node in needed.intersection(self.graph.find_nodes(op="get_attr")):
            values[node] = self.unroller.literal(getattr(self.module, str(node.target)))
        calls = [node for node in self.graph.nodes if node in needed and node not in values]
        for stage in stages(calls, self.unroller.repeats):
            self._in_order(stage.before, values)
            if stage.sums:
                self._in_a_loop(stage, values)
        return {node: values[node].cells for node in wanted}

    def _in_order(self, nodes: list[fx.Node], values: Values) -> None:
        put_off = {node for where in nodes for node in self.rare.get(where, ())}
        for node in (node for node in nodes if node not in put_off):
            if own := set(self.rare.get(node, ())):
                self._if_needed(node, [each for each in nodes if each in own], values)
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)  # type: ignore[arg-type]
            values[node] = self.unroller.apply(node.target, node.meta.get("val"), args, kwargs)

    def _if_needed(self, where: fx.Node, nodes: list[fx.Node], values: Values) -> None:
        condition, rare, _ = where.args

        def compute() -> list[Cell]:
            self._in_order(nodes, values)
            return list(values[rare].cells.flat)

        cells = only_if_any(self.lanes, list(values[condition].cells.flat), compute)
        shape, meta = values[rare].cells.shape, values[rare].meta
        values[rare] = Value(np.array(cells, object).reshape(shape), meta)

    def _in_a_loop(self, stage: Stage, values: Values) -> None:
        lanes, unroller = self.lanes, self.unroller
        metas = {node: node.meta["val"] for node in stage.sums}
        if any(unroller.runs not in meta.shape for meta in metas.values()):
            raise UnsupportedError("a long sum that all runs share")
        start: dict[Any, Any] = {"turn": INDEX(0), "failed": lanes.spread(lanes.failed)}
        for node, meta in metas.items():
            zero = lanes.spread(lanes.constant(0, meta.dtype))
            start[node] = np.full(unroller.cell_shape(meta), zero, object)
        with loop(lanes.builder, start) as turns:
            now, inner = turns.values, dict(values)
            unroller.turn, lanes.failed = now["turn"], now["failed"]
            self._in_order(stage.body, inner)
            for node, meta in metas.items():
                term = unroller.cast(inner[node.args[0]], meta.dtype).reshape(now[node].shape)
                now[node] = unroller.each("add", now[node], term)
                values[node] = Value(now[node], meta)
            now["turn"], now["failed"] = lanes.builder.add(unroller.turn, INDEX(1)), lanes.failed
            turns.again = lanes.builder.icmp_signed("<", now["turn"], INDEX(unroller.repeats))
