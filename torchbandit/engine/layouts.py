"""Cut a simulation's runs and settings into blocks."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import torch

from torchbandit.core.stateful import Stateful
from torchbandit.engine.block import Block
from torchbandit.engine.setup import Layout, Setup

# Runs times arms in a block: enough to make up for the cost of starting each operation, and few
# enough for its tensors to stay in the cache. A GPU wants more.
CPU_CELLS = 2**18
GPU_CELLS = 2**25
# So few settings get blocks of their own, and with them the compiled code of a single one.
FEW_SETTINGS = 4

_known = WeakKeyDictionary[Setup, tuple[int, set[int]]]()


def eager(setup: Setup) -> Layout:
    """Return the layout for eager steps."""
    most = (CPU_CELLS if setup.device.type == "cpu" else GPU_CELLS) // cells(setup)
    width = _even_size(len(setup.own_runs), most)
    return Layout(width, _even_size(setup.settings, most // width))


def compiled(setup: Setup, multiple: int) -> Layout:
    """Return the layout for compiled code that takes `multiple` runs at a time."""
    width, groups = _for_threads(setup) if setup.device.type == "cpu" else eager(setup)
    return Layout(math.ceil(width / multiple) * multiple, groups)


def threads(setup: Setup) -> int:
    """Return how many compiled blocks take their steps at once."""
    return torch.get_num_threads() if setup.device.type == "cpu" else 1


def cells(setup: Setup) -> int:
    """Return the size, per run, of the largest tensor that a step works out."""
    return _measured(setup)[0]


def sizes(setup: Setup) -> set[int]:
    """Return the sizes of all axes of a block's tensors, when it has two runs."""
    return _measured(setup)[1]


def _measured(setup: Setup) -> tuple[int, set[int]]:
    if setup not in _known:
        block, arms = Block(replace(setup, delay=0, update_every=1), Layout(2)), setup.env.arms
        breadth = max(part.breadth(arms) for part in block.modules() if isinstance(part, Stateful))
        shapes = [tensor.shape for tensor in block.tensors().values()]
        _known[setup] = arms * breadth, {size for shape in shapes for size in shape}
    return _known[setup]


def _for_threads(setup: Setup) -> Layout:
    runs, most = max(len(setup.own_runs), 1), CPU_CELLS // cells(setup)
    if setup.settings > FEW_SETTINGS and 2 * runs <= most:
        return Layout(runs, _even_size(setup.settings, most // runs, threads(setup)))
    return Layout(_even_size(runs, most, threads(setup)))


def _even_size(count: int, most: int, threads: int = 1) -> int:
    """Return the size of the fewest equal parts of `count`, at most `most`, that fill `threads`."""
    count = max(count, 1)
    rounds = math.ceil(count / (max(most, 1) * threads))
    return math.ceil(count / (rounds * threads))
