"""Carry costly functions of each arm's state, such as 1 / √N, from step to step.

Where a step changes that state for one arm only, only that arm's value needs working out again.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import fx

from torchbandit.engine.compiler.graph import name_of, shape_of
from torchbandit.engine.compiler.skipping import skippable

aten = torch.ops.aten

COSTLY = {"div", "reciprocal", "rsqrt", "sqrt"}


class Reused(NamedTuple):
    """A node whose entries each depend only on the same entry of `sources`, and on constants.

    Attributes:
        entry: The index of the one entry of each run that a step writes.
        sources: Each of those inputs, with what is written to it.
    """

    node: fx.Node
    entry: fx.Node
    sources: dict[fx.Node, fx.Node]


def reusable(graph: fx.Graph, results: Mapping[fx.Node, Any]) -> list[Reused]:
    """Return the last costly nodes of that kind, latest first. `results` are the new inputs."""
    rare = skippable(graph)
    branching = set(rare).union(*rare.values())
    written: dict[fx.Node, dict[fx.Node, fx.Node]] = {}
    for source, result in results.items():
        if result.target is aten.scatter.src and result.args[0] is source:
            _, dim, index, new = result.args
            if (
                dim in (1, -1)
                and shape_of(index) == (shape_of(source)[0], 1)
                and shape_of(source)[1] > 2
            ):
                written.setdefault(index, {})[source] = new
    constant = set[fx.Node]()
    for node in graph.nodes:
        if (
            node.op != "output"
            and node not in results
            and constant.issuperset(node.all_input_nodes)
        ):
            constant.add(node)
    same_for_all_arms = {node for node in constant if shape_of(node)[-1:] in ((), (1,))}

    found = []
    for index, sources in written.items():
        local = set(sources)
        for node in (node for node in graph.nodes if node not in branching and _is_pointwise(node)):
            operands = set(node.all_input_nodes) - same_for_all_arms
            if operands and operands <= local and {shape_of(node)} == set(map(shape_of, operands)):
                local.add(node)
        covered: set[fx.Node] = set()
        for node in (node for node in reversed(graph.nodes) if node in local):
            if node.op == "placeholder" or covered.issuperset(node.users):
                covered.add(node)
            elif name_of(node.target) in COSTLY and node.meta["val"].is_floating_point():
                covered.add(node)
                found.append(Reused(node, index, sources))
    return found


def _is_pointwise(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.pointwise in tags or node.target is aten._to_copy.default
