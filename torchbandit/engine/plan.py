"""Decide how a simulation runs: in which blocks, and eagerly or compiled."""

import logging
import math
import time
from dataclasses import replace
from typing import Literal

import psutil
import torch

from torchbandit.core.arms import FEW_ARMS
from torchbandit.core.declarations import State
from torchbandit.core.errors import CompileError, InputError
from torchbandit.core.stateful import Stateful
from torchbandit.engine import processes
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.compile import Compiler, kept_eager_by
from torchbandit.engine.compiler.libraries import WIDTH
from torchbandit.engine.compiler.trials import obstacle_to_splitting
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.loop import Loop
from torchbandit.engine.setup import Layout, Setup

Compile = bool | Literal["auto"]

# Runs times arms in a block. Compiled blocks fit the cache. Eager ones are larger, to make up for
# the cost of starting each operation, and a GPU wants more still.
COMPILED_CELLS = 2**16
EAGER_CELLS = 2**18
GPU_CELLS = 2**25
# So few settings get blocks of their own, and with them the compiled code of a single one.
FEW_SETTINGS = 4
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
            compiler = Compiler(setup, layout or _compiled_layout(setup), _threads(setup))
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
    _require_room(setup, max(sizes, default=0))
    waiting = min(setup.delay + setup.update_every, setup.steps)
    block = Block(replace(setup, delay=0, update_every=min(waiting, 2)), Layout(2))
    per_run = sum(
        tensor.nbytes // 2 * (waiting / 2 if name.startswith("delivery.") else 1)
        for name, tensor in block.tensors().items()
        if tensor.shape[:1] == (2,)
    )
    _require_room(setup, per_run, ", or a shorter wait for feedback" * (waiting > 1))


def _require_room(setup: Setup, per_run: float, advice: str = "") -> None:
    runs = len(setup.own_runs) * setup.settings
    temporary = max(per_run / 2, 8 * _cells(setup))
    needed = per_run * runs + TEMPORARIES * temporary * _eager_layout(setup).size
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


def _cells(setup: Setup) -> int:
    """Return the size, per run, of the largest tensor that a step works out."""
    modules, arms = (*setup.env.modules(), *setup.policy.modules()), setup.env.arms
    return arms * max(module.breadth(arms) for module in modules if isinstance(module, Stateful))


def _even_size(count: int, most: int, threads: int = 1) -> int:
    """Return the size of the fewest equal parts of `count`, at most `most`, that fill `threads`."""
    count = max(count, 1)
    rounds = math.ceil(count / (max(most, 1) * threads))
    return math.ceil(count / (rounds * threads))


def _eager_layout(setup: Setup) -> Layout:
    most = (EAGER_CELLS if setup.device.type == "cpu" else GPU_CELLS) // _cells(setup)
    width = _even_size(len(setup.own_runs), most)
    return Layout(width, _even_size(setup.settings, most // width))


def _safe_eager_layout(setup: Setup) -> Layout:
    layout, runs = _eager_layout(setup), len(setup.own_runs)
    return (
        Layout(runs) if layout.width < runs and obstacle_to_splitting(setup, Layout(2)) else layout
    )


def _threads(setup: Setup) -> int:
    return torch.get_num_threads() if setup.device.type == "cpu" else 1


def _compiled_layout(setup: Setup) -> Layout:
    if setup.device.type != "cpu":
        return _eager_layout(setup)
    arms, runs, threads = setup.env.arms, len(setup.own_runs), _threads(setup)
    most, groups = COMPILED_CELLS // _cells(setup), 1
    if setup.settings > FEW_SETTINGS and 2 * runs <= most:
        width, groups = max(runs, 1), _even_size(setup.settings, most // max(runs, 1), threads)
    else:
        width = _even_size(runs, most, threads)
    if arms <= FEW_ARMS:
        width = math.ceil(width / WIDTH) * WIDTH
        # The compiler knows the axis of runs by its size.
        tensors = Block(replace(setup, delay=0, update_every=1), Layout(2)).tensors().values()
        sizes = {size for tensor in tensors for size in tensor.shape}
        while width * groups in (*sizes, arms, min(setup.delay, setup.steps) + 1):
            width += WIDTH
    return Layout(width, groups)


def _eager_seconds(setup: Setup) -> float:
    """Estimate how long the whole simulation would take eagerly, from its first steps."""
    loop = EagerLoop(replace(setup, delay=0, update_every=1), _eager_layout(setup))
    block, done, fastest = Block(loop.setup, loop.layout), 0, math.inf
    began = time.perf_counter()
    while done < setup.steps and (done < 2 or time.perf_counter() - began < TRIAL_SECONDS):
        end, start = min(3 * done + 1, setup.steps), time.perf_counter()
        loop.advance(block, done, end, None)
        done, fastest = end, min(fastest, (time.perf_counter() - start) / (end - done))
    return fastest * setup.steps * len(setup.own_runs) * setup.settings / loop.layout.size
