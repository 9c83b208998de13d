"""Work out what depends on the step's number alone, such as ln t, for many steps at once.

One value at a time, its long chain of operations would hold up every step.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from torch import fx

from torchbandit.engine.compiler.graph import SCATTERS, name_of
from torchbandit.engine.compiler.lanes import INDEX, Cell, llvm_type
from torchbandit.engine.compiler.tiles.walk import Walk


class Timetable:
    """Holds those values for a vector's worth of steps. Create it in a function's first block.

    Args:
        clock: The input that counts the steps.
        shared: The cells of the inputs that neither change nor differ between runs.
    """

    def __init__(
        self,
        walk: Walk,
        clock: fx.Node,
        shared: Mapping[fx.Node, Any],
    ) -> None:
        self.walk, self.clock, self.shared = walk, clock, dict(shared)
        lanes = walk.lanes
        self.places: dict[fx.Node, np.ndarray] = {}
        for node in self._last_timed_nodes():
            meta = node.meta["val"]
            self.places[node] = places = np.empty(meta.shape, object)
            for place in np.ndindex(places.shape):
                places[place] = slot = lanes.builder.alloca(INDEX, lanes.width)
                slot.type = ir.PointerType()  # llvmlite would hold it to one type of content

    def at(self, now: Cell, start: Cell) -> dict[fx.Node, np.ndarray]:
        """Return the values when the clock reads `now`, in a loop that began at `start`."""
        lanes, build = self.walk.lanes, self.walk.lanes.builder
        lane = build.urem(build.sub(now, start), INDEX(lanes.width))
        with build.if_then(build.icmp_signed("==", lane, INDEX(0)), likely=False):
            offsets = ir.VectorType(INDEX, lanes.width)(list(range(lanes.width)))
            times = np.array(build.add(lanes.spread(now), offsets), object)
            found = self.walk(self.shared | {self.clock: times}, [*self.places])
            for node, places in self.places.items():
                for place, cell in zip(places.flat, found[node].flat, strict=True):
                    build.store(lanes.spread(cell), place, align=8)
        values = {}
        for node, places in self.places.items():
            kind = llvm_type(node.meta["val"].dtype)
            entries = (build.gep(place, [lane], source_etype=kind) for place in places.flat)
            cells = [build.load(entry, typ=kind) for entry in entries]
            values[node] = np.array(cells, object).reshape(places.shape)
        return values

    def _last_timed_nodes(self) -> list[fx.Node]:
        graph = self.walk.graph
        constant, timed = {*self.shared, *graph.find_nodes(op="get_attr")}, {self.clock}
        for node in graph.nodes:
            if node.op == "call_function" and node not in self.walk.branching and self._suits(node):
                sources = set(node.all_input_nodes)
                if sources <= constant:
                    constant.add(node)
                elif sources <= constant | timed:
                    timed.add(node)
        # Masks have no place in memory, so the values that they are made from are kept instead.
        for node in reversed(graph.nodes):
            if node in timed and node.meta["val"].dtype == torch.bool and node.users.keys() - timed:
                timed.remove(node)
        timed.discard(self.clock)
        return [node for node in graph.nodes if node in timed and node.users.keys() - timed]

    def _suits(self, node: fx.Node) -> bool:
        """What can fail stays in its own step, since the later ones may never be taken."""
        name, meta = name_of(node.target), node.meta.get("val")
        if not isinstance(meta, torch.Tensor) or self.walk.unroller.rolled(meta):
            return False
        whole_division = name in ("div", "fmod") and not meta.is_floating_point()
        return not (whole_division or name in ("gather", *SCATTERS))
