"""Decide which tensors of a step are held in memory, and how its results replace its inputs.

All other tensors are never stored: an entry is worked out where it is read. The new state is
written at the end of the step, and where that is one arm's part, only that part is written.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from torchbandit.engine.compiler.graph import FOLDS, SCATTERS, VIEWS, name_of, shape_of
from torchbandit.engine.compiler.skipping import skippable

aten = torch.ops.aten

# These work out many entries together.
WHOLE = {*FOLDS, "cumsum", "cumprod", "cat", "select_scatter", "slice_scatter"}
# An entry is worked out by recursion, which Python limits.
MAX_DEPTH = 100


@dataclass
class Replace:
    """Write all of `node`."""

    node: fx.Node


@dataclass
class Patch:
    """Write only what the scatter `node` changes."""

    node: fx.Node


@dataclass
class Either:
    """Make one list of changes or the other."""

    condition: fx.Node
    then: list[Any]
    otherwise: list[Any]


Change = Replace | Patch | Either


class Schedule:
    """The plan for a graph whose `results` are the next values of some of its inputs.

    Attributes:
        held: The nodes that are worked out whole, in the graph's order.
        rare: Each `where_needed`, with the nodes that only it needs.
        changes: For each input that changes, in order, what turns it into its result.
    """

    def __init__(self, graph: fx.Graph, results: Mapping[fx.Node, fx.Node]) -> None:
        self.graph, self.rare = graph, skippable(graph)
        self._forced = {node for where in self.rare for node in where.args[:2]}
        self._overwritten: set[fx.Node] = set()
        self._written: set[fx.Node] = set()
        self.changes: dict[fx.Node, list[Change]] = {}
        order = {node: position for position, node in enumerate(graph.nodes)}
        for old, new in sorted(results.items(), key=lambda pair: order[pair[1]]):
            self.changes[old] = self._changes(old, new)
            self._overwritten.add(old)
            self._written.add(new)
        self.held = self._worth_holding()

    def _changes(self, old: fx.Node, new: Any) -> list[Change]:
        if new is old:
            return []
        alike = [x for x in new.all_input_nodes if _form(x) == _form(old)]
        if size_of(new) > 1 and new not in self._written:
            if name_of(new.target) in SCATTERS and new.args[0] in alike:
                for operand in (x for x in new.args[2:] if isinstance(x, fx.Node)):
                    self._protect(new, operand, self._overwritten | {old})
                return [*self._changes(old, new.args[0]), Patch(new)]
            if new.target is aten.where.self and size_of(new.args[0]) == 1 and len(alike) == 2:
                return [Either(new.args[0], *(self._changes(old, x) for x in new.args[1:]))]
        # An entry may be worked out from the one that it replaces, but from no other.
        unsafe = self._overwritten | ({old} & self._sources(new, moved_only=True))
        return [Replace(self._protect(None, new, unsafe))]

    def _protect(self, user: fx.Node | None, node: fx.Node, unsafe: set[fx.Node]) -> fx.Node:
        """See that `node` is worked out before the `unsafe` inputs that it reads are changed."""
        if not unsafe & self._sources(node):
            return node
        if node.op == "placeholder":
            with self.graph.inserting_before(user or self.graph.output_node()):
                original, node = node, self.graph.call_function(aten.alias.default, (node,))
            node.meta = original.meta
            if user is not None:
                user.args = (*user.args[:2], *(node if x is original else x for x in user.args[2:]))
        self._forced.add(node)
        return node

    def _sources(self, node: fx.Node, moved_only: bool = False) -> set[fx.Node]:
        """Return the inputs that working out `node` may read; if asked, only at other places."""
        seen, pending = set(), [(node, not moved_only)]
        while pending:
            node, moved = state = pending.pop()
            if state in seen or node in self._written or size_of(node) == 1 or _is_whole(node):
                continue
            seen.add(state)
            name = name_of(node.target) if node.op == "call_function" else ""
            for position, x in enumerate(node.args):
                if isinstance(x, fx.Node):
                    stays = name not in (*VIEWS, "gather") and not (name in SCATTERS and position)
                    pending.append((x, moved or not stays or shape_of(x) != shape_of(node)))
        return {node for node, moved in seen if moved and node.op == "placeholder"}

    def _worth_holding(self) -> set[fx.Node]:
        """Return what must be held, and what would otherwise be worked out more than once."""
        # For each node, the loops that read it, and how many entries each of them reads.
        reads: dict[fx.Node, dict[Any, int]] = defaultdict(dict)
        depth: dict[fx.Node, int] = defaultdict(int)
        for old, changes in self.changes.items():
            for node, count in _read_by(changes):
                reads[node][old, node] = count
        held = set()
        for node in reversed(self.graph.nodes):
            if node.op != "call_function" or node not in reads:
                continue
            loops, size = reads[node], size_of(node)
            repeated = sum(loops.values()) > size and not _is_free(node)
            needed = node in self._forced or size == 1 or depth[node] > MAX_DEPTH
            if needed or repeated or _is_whole(node):
                held.add(node)
                folds = name_of(node.target) in FOLDS
                loops, depth[node] = {node: size_of(node.args[0]) if folds else size}, 0
            for operand in node.all_input_nodes:
                own = name_of(node.target) == "cat"  # Each part has a loop of its own.
                reads[operand] |= {node: size_of(operand)} if own else loops
                depth[operand] = max(depth[operand], depth[node] + 1)
        return held


def size_of(node: Any) -> int:
    return math.prod(shape_of(node))


def writes_one_slice(scatter: Any) -> bool:
    """Say whether a scatter has one index along its axis, for every place on the others."""
    old, dim, index = scatter.args[:3]
    shape = list(shape_of(old))
    shape[dim] = 1
    return list(shape_of(index)) == shape


def _read_by(changes: list[Change]) -> Iterator[tuple[fx.Node, int]]:
    for change in changes:
        if isinstance(change, Either):
            yield change.condition, 1
            yield from _read_by(change.then + change.otherwise)
        elif isinstance(change, Patch):
            operands = [x for x in change.node.args[2:] if isinstance(x, fx.Node)]
            yield from ((x, size_of(operands[0])) for x in operands)
        else:
            yield change.node, size_of(change.node)


def _form(node: fx.Node) -> tuple[Any, ...]:
    return shape_of(node), node.meta["val"].dtype


def _is_whole(node: fx.Node) -> bool:
    name = name_of(node.target) if node.op == "call_function" else ""
    return name in WHOLE or (name in SCATTERS and not writes_one_slice(node))


def _is_free(node: Any) -> bool:
    """Say whether working out an entry of `node` costs about as much as reading one."""
    name = name_of(node.target)
    if name == "gather":
        index = node.args[2]
        while index.op == "call_function" and name_of(index.target) in VIEWS:
            index = index.args[0]
        return size_of(index) == 1
    return name in (*VIEWS, *SCATTERS, "arange", "full", "lift_fresh_copy")
