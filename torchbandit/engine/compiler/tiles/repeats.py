"""Find a long axis that a step makes and then sums away, as for an average over many draws.

Unrolled, it would be too much code, so it becomes a loop. Like the runs, it is known by its size.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import fx

from torchbandit.engine.compiler.graph import shape_of
from torchbandit.engine.compiler.program import UnsupportedError

SHORT = 16


class Stage(NamedTuple):
    """Nodes without the axis, then a loop over it whose `body` gives the terms of `sums`."""

    before: list[fx.Node]
    body: list[fx.Node]
    sums: list[fx.Node]


def repeated_size(graph: fx.Graph) -> int | None:
    """Return the size of such an axis, if there is one."""
    given = {size for node in graph.find_nodes(op="placeholder") for size in shape_of(node)}
    sizes = (size for node in graph.nodes for size in _summed(node) if size not in given)
    return max((size for size in sizes if size > SHORT), default=None)


def stages(nodes: Sequence[fx.Node], size: int | None) -> Iterator[Stage]:
    """Put `nodes` in an order with as few loops as can be. A later loop may repeat some work."""
    inner = {node for node in nodes if size in shape_of(node)}
    waiting = [node for node in nodes if node not in inner]
    while waiting:
        stage, later = Stage([], [], []), set[fx.Node]()
        for node in waiting:
            body = _ancestors(node, inner)
            if body and _summed(node) != [size]:
                raise UnsupportedError("a long axis that is not summed away")
            if any(later.intersection(each.all_input_nodes) for each in (node, *body)):
                later.add(node)
            elif body:
                later.add(node)
                stage.sums.append(node)
            else:
                stage.before.append(node)
        body = {each for node in stage.sums for each in _ancestors(node, inner)}
        stage.body.extend(node for node in nodes if node in body)
        yield stage
        waiting = [node for node in waiting if node in later and node not in stage.sums]


def _summed(node: fx.Node) -> list[int]:
    if node.target is not torch.ops.aten.sum.dim_IntList:
        return []
    values, dims = node.args[:2]
    shape = shape_of(values)
    return [shape[dim] for dim in dims or () if shape]  # type: ignore[union-attr, index]


def _ancestors(node: fx.Node, among: Collection[fx.Node]) -> set[fx.Node]:
    found, pending = set(), [node]
    while pending:
        new = [
            each for each in pending.pop().all_input_nodes if each in among and each not in found
        ]
        found.update(new)
        pending += new
    return found
