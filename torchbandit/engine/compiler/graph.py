"""Restate a recorded step in the small set of operations that the compilers know."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from torchbandit.engine.compiler.program import Program

aten = torch.ops.aten

VIEWS = {
    "alias", "detach", "diagonal", "expand", "permute", "select", "slice", "squeeze", "unsqueeze",
    "view",
}  # fmt: skip
SCATTERS = {"scatter", "scatter_add"}
FOLDS = {"sum": "add", "prod": "mul", "amax": "maximum", "amin": "minimum", "any": "maximum"}


def step_graph(program: Program, rewrites: dict[Any, Callable[..., Any]]) -> fx.GraphModule:
    """Return `program` as core ATen operations that change nothing in place, after `rewrites`."""
    inputs = [spec.empty(program.device) for spec in program.inputs]
    pure = torch.func.functionalize(program.__call__)
    if any("index" in str(call.operation) for call in program.calls):  # Tracing takes its time.
        pure = traced(pure, inputs)
        _index_within_rows(pure)
    simpler = _decompositions() | {
        aten.copy.default: lambda old, new, *_: new.to(old.dtype).expand(old.shape),
        # The input gives only its shape, and may then need no computing.
        aten.full_like.default: lambda like, fill, dtype=None, **_: torch.full(
            like.shape, fill, dtype=dtype or like.dtype, device=like.device
        ),
    }
    module = traced(pure, inputs, simpler | rewrites)
    _merge_equals(module.graph)
    return tidied(module)


def name_of(operation: Any) -> str:
    """Return the name of an ATen operation, without its overload."""
    if operation is aten.view.dtype:
        return "reinterpret"
    return str(getattr(getattr(operation, "overloadpacket", operation), "__name__", ""))


def shape_of(node: Any) -> tuple[int, ...]:
    """Return the shape of the tensor that `node` gives."""
    return tuple(getattr(node.meta.get("val"), "shape", ()))


def _merge_equals(graph: fx.Graph) -> None:
    """Replace each node that is its own operand, or repeats an earlier call, by that."""
    calls: dict[str, fx.Node] = {}
    for node in (node for node in graph.nodes if node.op == "call_function"):
        same: Any = calls.setdefault(repr((node.target, node.args, node.kwargs)), node)
        name = name_of(node.target)
        if name in ("alias", "clone", "detach", "expand", "slice", "view"):
            same = node.args[0] if shape_of(node) == shape_of(node.args[0]) else same
        if same is not node:
            node.replace_all_uses_with(same)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return torch.export.default_decompositions().materialize()


def _index_within_rows(module: fx.GraphModule) -> None:
    """Restate `values[torch.arange(runs), arm]` as a gather or scatter, which stays in its run."""
    for node in module.graph.nodes:
        if node.target in (aten.index.Tensor, aten.index_put.default) and len(node.args[1]) == 2:
            values, (rows, columns), *rest = node.args
            size = values.meta["val"].shape[0]
            every_row = getattr(rows, "target", None) is aten.arange.default and rows.args == (
                size,
            )
            # In a block of one run, row numbers that a module keeps can only be 0.
            kept = getattr(rows, "op", "") == "placeholder"
            every_row |= size == 1 and kept and shape_of(rows) == (1,)
            if every_row and columns is not None and columns.meta["val"].shape == (size,):
                node.target, node.args = _write if rest else _read, (values, columns, *rest)
    tidied(module)


def _read(values: Tensor, columns: Tensor) -> Tensor:
    return values.gather(1, _spread(values, columns))[:, 0]


def _write(values: Tensor, columns: Tensor, new: Tensor, accumulate: bool = False) -> Tensor:
    new = new.to(values).expand_as(values[:, 0])[:, None]
    return (values.scatter_add if accumulate else values.scatter)(1, _spread(values, columns), new)


def _spread(values: Tensor, columns: Tensor) -> Tensor:
    columns = columns.where(columns >= 0, columns + values.shape[1]).long()
    return columns.reshape(-1, *[1] * (values.ndim - 1)).expand_as(values[:, :1])


def traced(
    function: Callable[..., Any], inputs: Sequence[Tensor], decompositions: Any = None
) -> fx.GraphModule:
    """Return the graph of `function`."""
    return make_fx(function, decompositions, tracing_mode="fake")(*inputs)


def tidied(module: fx.GraphModule) -> fx.GraphModule:
    """Drop what no output depends on."""
    module.graph.eliminate_dead_code()
    module.recompile()
    return module
