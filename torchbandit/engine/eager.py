"""The loop that runs the step as ordinary Python."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core.random import Random, Stream, Transform
from torchbandit.engine.block import Block, Watcher
from torchbandit.engine.metrics import SUMS, moments
from torchbandit.engine.setup import Layout, Setup

# About as many draws as fit the second-level cache, with their intermediate values.
DRAWS_AHEAD = 2**15
MAX_STEPS_AHEAD = 256
# The sums of as many rows as fit this are reduced together.
NUMBERS_AT_ONCE = 2**16


class EagerLoop:
    """Calls the block once per step. Torch spreads each large operation over the cores."""

    threads = 1
    compiled = False

    def __init__(self, setup: Setup, layout: Layout) -> None:
        self.setup, self.layout = setup, layout

    def advance(self, block: Block, start: int, end: int, watch: Watcher | None) -> np.ndarray:
        streams = {name: child for name, child in block.named_children() if type(child) is Stream}
        for name, stream in streams.items():
            setattr(block, name, _StreamAhead(stream, start, end))
        rows = self.repeat(block, start, end, watch)
        for name, stream in streams.items():
            setattr(block, name, stream)
        return rows

    def repeat(self, block: Block, start: int, end: int, watch: Watcher | None) -> np.ndarray:
        rows, sums, most = [], [], max(1, NUMBERS_AT_ONCE // (len(SUMS) * self.layout.size))
        for step in range(start + 1, end + 1):
            self.step(block, step, watch if step == end else None)
            if step % self.setup.row_steps == 0 or step == end:
                sums.append(torch.cat(block.metrics.sums()))
            if len(sums) == most or step == end:
                columns = torch.cat(sums).view(-1, self.layout.size)
                reduced = moments(columns, self.layout.groups).unflatten(2, (len(sums), -1))
                rows.append(reduced.transpose(1, 2))
                sums.clear()
        return torch.cat(rows, 1).cpu().numpy()

    def step(self, block: Block, number: int, watch: Watcher | None) -> None:
        block.forward(number, watch)


class _StreamAhead(nn.Module):
    """A stream, called once per step, that draws for many steps at a time.

    A draw is some 60 operations, and on few numbers each costs more to start than to do.
    """

    def __init__(self, stream: Stream, start: int, end: int) -> None:
        super().__init__()
        self.keys, self.end = stream.keys, end
        self.steps = iter(range(start + 1, end + 1))
        self.drawn: dict[Any, tuple[int, tuple[Tensor, ...]]] = {}

    def __call__(self, step: Tensor) -> Random:
        return _RandomAhead(self, step, next(self.steps))

    def draw(self, number: int, transform: Transform, indices: range) -> Tensor:
        first, draws = self.drawn.get((transform, indices), (number, ()))
        if not first <= number < first + len(draws):
            count = min(DRAWS_AHEAD // max(len(self.keys) * len(indices), 1), MAX_STEPS_AHEAD)
            last = min(number + max(count, 1) - 1, self.end)
            steps = torch.arange(number, last + 1, device=self.keys.device)[:, None, None]
            first, draws = number, Random(self.keys, steps).at(transform, indices).unbind()
            self.drawn[transform, indices] = first, draws
        return draws[number - first]


class _RandomAhead(Random):
    def __init__(self, stream: _StreamAhead, step: Tensor, number: int) -> None:
        super().__init__(stream.keys, step)
        self.stream, self.number = stream, number

    def at(self, transform: Transform, indices: range) -> Tensor:
        return self.stream.draw(self.number, transform, indices)
