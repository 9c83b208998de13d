"""Cut a simulation's runs and settings into blocks."""

import math

import torch

from torchbandit.core.stateful import Stateful
from torchbandit.engine.setup import Layout, Setup

# Runs times arms in a block. Compiled blocks fit the cache. Eager ones are larger, to make up for
# the cost of starting each operation, and a GPU wants more still.
COMPILED_CELLS = 2**16
EAGER_CELLS = 2**18
GPU_CELLS = 2**25
# So few settings get blocks of their own, and with them the compiled code of a single one.
FEW_SETTINGS = 4


def eager(setup: Setup) -> Layout:
    """Return the layout for eager steps."""
    most = (EAGER_CELLS if setup.device.type == "cpu" else GPU_CELLS) // cells(setup)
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
    modules, arms = (*setup.env.modules(), *setup.policy.modules()), setup.env.arms
    return arms * max(module.breadth(arms) for module in modules if isinstance(module, Stateful))


def _for_threads(setup: Setup) -> Layout:
    runs, most = max(len(setup.own_runs), 1), COMPILED_CELLS // cells(setup)
    if setup.settings > FEW_SETTINGS and 2 * runs <= most:
        return Layout(runs, _even_size(setup.settings, most // runs, threads(setup)))
    return Layout(_even_size(runs, most, threads(setup)))


def _even_size(count: int, most: int, threads: int = 1) -> int:
    """Return the size of the fewest equal parts of `count`, at most `most`, that fill `threads`."""
    count = max(count, 1)
    rounds = math.ceil(count / (max(most, 1) * threads))
    return math.ceil(count / (rounds * threads))
