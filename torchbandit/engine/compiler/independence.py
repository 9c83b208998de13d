"""Check that a run does not notice which others share its block, or how many."""

from collections.abc import Sequence

import torch

from torchbandit.core.errors import CompileError
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.program import (
    Call,
    Program,
    Slot,
    named_arguments,
    replaced,
    written_by,
)
from torchbandit.engine.compiler.recorder import Recorder, place_of, record, trial_step
from torchbandit.engine.setup import Layout, Setup

# Operations that keep an axis, but let its entries affect each other.
ALONG_AN_AXIS = {
    "_log_softmax", "_softmax", "cummax", "cummin", "cumprod", "cumsum", "flip", "logcumsumexp",
    "roll", "sort",
}  # fmt: skip
# How ATen numbers the reductions of a loss.
NO_REDUCTION, MEAN = 0, 1


def require_independent_start(setup: Setup, program: Program) -> list[Block]:
    """Refuse state whose first value depends on how the runs are split into blocks, and padded.

    Return the two blocks that show it: one run is the first of two, and the second of three.
    """
    first = min(setup.own_runs.start, setup.runs - 1)
    second = first + (len(setup.own_runs) > 1)
    blocks = [Block(setup, Layout(n), run, compiled=True) for n, run in ((2, second), (3, first))]
    _require_same_run(program, *blocks)
    return blocks


def require_independent_steps(setup: Setup, program: Program) -> None:
    """Refuse a step whose result depends on that."""
    blocks = require_independent_start(setup, program)
    recorders = Recorder(), Recorder()
    programs = list(map(record, blocks, recorders, strict=True))
    for spec in program.carried:
        if len({place_of(block.tensors()[spec.name])[0] for block in blocks}) == 1:
            raise CompileError(f"all copies of its modules share {spec.name}")
    if reason := _mixing(programs[0], *recorders):
        raise CompileError(f"its runs are not independent: {reason}")
    for block in blocks * 2:
        with trial_step():
            block()
    _require_same_run(program, *blocks)


def _require_same_run(program: Program, pair: Block, trio: Block) -> None:
    tensors = pair.tensors(), trio.tensors()
    for spec in program.inputs:
        one, other = (some[spec.name].detach() for some in tensors)
        axes = [axis for axis in _run_axes(one.shape, other.shape) if axis >= 0]
        flattened = any(one.shape[axis] != 2 for axis in axes)
        # As for values[self.rows, arm]. Any other use of them shows in what the steps compute.
        row_numbers = spec in program.fixed and one.dtype == torch.int64 and axes
        if flattened or (row_numbers and not one.select(axes[0], 0).any()):
            continue
        for axis in axes:
            one, other = one.narrow(axis, 0, 1), other.narrow(axis, 1, 1)
        if not torch.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise CompileError(
                f"its runs are not independent: {spec.name} depends on the runs beside it, "
                "or starts from random numbers that are not from a torchbandit stream"
            )


def _mixing(program: Program, pair: Recorder, trio: Recorder) -> str:
    """Say how other runs, or their number, reach a run's next state, if they do.

    Trying it out is not enough, since it may show only late or with other hyperparameters. The
    axes of runs are those whose sizes differ between the two recordings.
    """
    outlines = [[(call.operation, call.results) for call in one.calls] for one in (pair, trio)]
    if outlines[0] != outlines[1]:
        return "its Python code depends on how many there are"
    run_axes = list(map(_run_axes, pair.shapes, trio.shapes, strict=True))
    # A write spoils all views of the memory, and any other operation only its own results.
    mixed: dict[Slot | int, str] = {}

    def cause(slots: list[Slot]) -> str:
        keys: list[Slot | int] = [*slots, *map(pair.memory, slots)]
        return next((mixed[key] for key in keys if key in mixed), "")

    for call, other in zip(pair.calls, trio.calls, strict=True):
        name, read = call.operation.overloadpacket.__name__, _values_read(call)
        reason = cause(read)
        if not reason and _combines_runs(call, read, run_axes):
            reason = f"it combines them, with {name}"
        if not reason and name != "arange" and _numbers(call) != _numbers(other):
            reason = "it computes with their number, as the gradient of a mean over runs does"
        if reason:
            written = map(pair.memory, written_by(call.operation, call.args, call.kwargs, Slot))
            mixed |= dict.fromkeys([*call.results, *written], reason)
    return cause(program.outputs)


def _values_read(call: Call) -> list[Slot]:
    name, read = call.operation.overloadpacket.__name__, list[Slot]()
    if not (name.endswith("_like") or name.startswith("new_")):  # These read only a shape.
        given = named_arguments(call.operation, call.args, call.kwargs)
        given.pop("total_weight", None)  # A loss always passes it on, but only a mean uses it.
        replaced(given, Slot, read.append)
    return read


def _combines_runs(call: Call, read: list[Slot], run_axes: list[set[int]]) -> bool:
    if not any(run_axes[slot.number] for slot in read):
        return False
    given = named_arguments(call.operation, call.args, call.kwargs)
    if given.get("reduction") == NO_REDUCTION:
        return False
    if not all(run_axes[slot.number] for slot in call.results):
        return True
    if call.operation.overloadpacket.__name__.rstrip("_") in ALONG_AN_AXIS:
        dims, axes = given.get("dim", given.get("dims", -1)), run_axes[read[0].number]
        return bool(axes.intersection([dims] if isinstance(dims, int) else dims or axes))
    return given.get("reduction") == MEAN  # the gradient of such a loss


def _numbers(call: Call) -> str:
    """Return the numbers that `call` computes with, as opposed to sizes and positions."""
    given = named_arguments(call.operation, call.args, call.kwargs)
    arguments = call.operation._schema.arguments
    values = [given.get(argument.name) for argument in arguments if "int" not in str(argument.type)]
    return repr([value for value in values if isinstance(value, int | float)])


def _run_axes(pair: Sequence[int], trio: Sequence[int]) -> set[int]:
    """Return the axes whose sizes differ, counted both from the start and from the end."""
    axes = [axis for axis, sizes in enumerate(zip(pair, trio, strict=False)) if len(set(sizes)) > 1]
    return {*axes, *(axis - len(pair) for axis in axes)}
