"""Decide how a simulation runs: eagerly or compiled, and whether it fits the memory."""

import logging
import math
import time
from dataclasses import replace
from typing import Literal

import psutil
import torch

from torchbandit.core.declarations import State
from torchbandit.core.errors import CompileError, InputError
from torchbandit.engine import layouts, processes
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.compile import Compiler, kept_eager_by
from torchbandit.engine.compiler.trials import obstacle_to_splitting
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.loop import Loop
from torchbandit.engine.setup import Layout, Setup

Compile = bool | Literal["auto"]

# A step's temporary tensors, as a multiple of the largest of them, or of half a block's state.
TEMPORARIES = 6
TRIAL_SECONDS = 0.02

log = logging.getLogger("torchbandit")


def choose_loop(setup: Setup, compile: Compile, layout: Layout | None = None) -> Loop:
    """Return the loop that `compile` asks for; for "auto", the one that should finish sooner."""
    loop = None
    if compile is True or (compile == "auto" and not kept_eager_by(setup)):
        name = f"{type(setup.policy).__name__} on {type(setup.env).__name__}"
        try:
            compiler = Compiler(setup, layout)
            loop = compiler.cached() or compiler.build(
                lambda: math.inf if compile is True else _eager_seconds(setup)
            )
        except CompileError as error:
            if compile is True:
                raise CompileError(f"Cannot compile {name}: {error}. Use compile=false.") from error
            log.warning("Running %s eagerly: %s.", name, error)
    return loop or EagerLoop(setup, layout or _safe_eager_layout(setup))


def check_memory(setup: Setup) -> None:
    """Refuse a simulation whose state would not fit. All runs are held at once."""
    # The declarations come first, since even two runs can take long to create, or not fit.
    problem = setup.env.describe(1)
    declared = (
        state
        for module in (*setup.env.modules(), *setup.policy.modules())
        for state in vars(module).get("_declared", {}).values()
        if isinstance(state, State) and state.axes[:1] == ("runs",)
    )
    sizes = (math.prod(each.shape(problem)) * each.dtype.itemsize for each in declared)
    largest = max(sizes, default=0)
    _require_room(setup, largest, TEMPORARIES * largest / 2)
    waiting = min(setup.delay + setup.update_every, setup.steps)
    block = Block(replace(setup, delay=0, update_every=min(waiting, 2)), Layout(2))
    per_run = sum(
        tensor.nbytes // 2 * (waiting / 2 if name.startswith("delivery.") else 1)
        for name, tensor in block.tensors().items()
        if tensor.shape[:1] == (2,)
    )
    temporary = max(per_run / 2, 8 * layouts.cells(setup))
    working = TEMPORARIES * temporary * layouts.eager(setup).size
    _require_room(setup, per_run, working, ", or a shorter wait for feedback" * (waiting > 1))


def _require_room(setup: Setup, per_run: float, working: float, advice: str = "") -> None:
    runs = len(setup.own_runs) * setup.settings
    needed = per_run * runs + working
    if setup.device.type == "cuda":
        free = torch.cuda.mem_get_info(setup.device)[0]
    else:
        free = psutil.virtual_memory().available // (
            processes.on_this_machine() if setup.split else 1
        )
    if needed > free:
        raise InputError(
            f"{runs:,} runs of {setup.env.arms:,} arms need about {needed / 1e9:,.1f} GB of "
            f"memory, and {free / 1e9:,.1f} GB is free. Use fewer runs or arms{advice}."
        )


def _safe_eager_layout(setup: Setup) -> Layout:
    layout, runs = layouts.eager(setup), len(setup.own_runs)
    return (
        Layout(runs) if layout.width < runs and obstacle_to_splitting(setup, Layout(2)) else layout
    )


def _eager_seconds(setup: Setup) -> float:
    """Estimate how long the whole simulation would take eagerly, from its first steps."""
    loop = EagerLoop(replace(setup, delay=0, update_every=1), layouts.eager(setup))
    block, done, fastest = Block(loop.setup, loop.layout), 0, math.inf
    began = time.perf_counter()
    while done < setup.steps and (done < 2 or time.perf_counter() - began < TRIAL_SECONDS):
        end, start = min(3 * done + 1, setup.steps), time.perf_counter()
        loop.advance(block, done, end, None)
        done, fastest = end, min(fastest, (time.perf_counter() - start) / (end - done))
    return fastest * setup.steps * len(setup.own_runs) * setup.settings / loop.layout.size
