"""Loops and branches, whose variables are cells or arrays of them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, in_pairs


@dataclass
class Loop:
    """A loop's variables. Its body gives them their next values, and says whether to go on."""

    values: dict[Any, Any]
    again: Cell = None


@contextmanager
def loop(build: ir.IRBuilder, initial: dict[Any, Any]) -> Iterator[Loop]:
    """Write a loop that runs at least once."""
    before, body = build.block, build.append_basic_block()
    build.branch(body)
    build.position_at_end(body)
    phis = {
        key: np.vectorize(lambda cell: build.phi(cell.type), [object])(cells)
        for key, cells in initial.items()
    }
    own = Loop(
        {key: x if isinstance(initial[key], np.ndarray) else x.item() for key, x in phis.items()}
    )
    yield own
    for key in phis:
        arrays = (np.asarray(cells[key], object).flat for cells in (phis, initial, own.values))
        for phi, old, new in zip(*arrays, strict=True):
            phi.add_incoming(old, before)
            phi.add_incoming(new, build.block)
    after = build.append_basic_block()
    build.cbranch(own.again, body, after)
    build.position_at_end(after)


@contextmanager
def count(build: ir.IRBuilder, times: Cell) -> Iterator[Cell]:
    """Write a loop over the numbers from 0 to `times` - 1, where `times` is at least 1."""
    with loop(build, {"number": INDEX(0)}) as own:
        yield own.values["number"]
        own.values["number"] = build.add(own.values["number"], INDEX(1))
        own.again = build.icmp_signed("<", own.values["number"], times)


def variable(build: ir.IRBuilder, value: Cell) -> Cell:
    """Return the address of a new variable that holds `value`. LLVM keeps it in a register."""
    entry, block = build.function.entry_basic_block, build.block
    build.position_at_start(entry)
    address = build.alloca(value.type)
    address.type = ir.PointerType()  # llvmlite would hold it to one type of content
    build.position_at_end(block)
    build.store(value, address)
    return address


def only_if_any(
    lanes: Lanes, conditions: Sequence[Cell], compute: Callable[[], Sequence[Cell]]
) -> list[Cell]:
    """Write a branch to `compute`, taken if a condition holds in any lane. Else it gives zeros."""
    build = lanes.builder
    anywhere = lanes.anywhere(in_pairs(functools.partial(lanes.apply, "logical_or"), conditions))
    failed, skipped = lanes.spread(lanes.failed), build.block
    with build.if_then(anywhere, likely=False):
        cells = [*compute(), lanes.spread(lanes.failed)]
        taken = build.block
    merged = [build.phi(cell.type) for cell in cells]
    for phi, cell in zip(merged, cells, strict=True):
        phi.add_incoming(cell, taken)
        phi.add_incoming(failed if phi is merged[-1] else cell.type(None), skipped)
    *results, lanes.failed = merged
    return results
