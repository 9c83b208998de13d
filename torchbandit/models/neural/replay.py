"""The latest rewards of each run, to train on again."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchbandit.core.arms import put, take
from torchbandit.core.declarations import state
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful
from torchbandit.models.neural.host import require_room
from torchbandit.models.neural.inputs import input_size


class Rows(NamedTuple):
    """Some rows of each run, each part `(runs, rows, ...)`.

    Attributes:
        pulled: A mask of each row's arm. It marks none if that arm is gone or was restarted.
        weights: How much the row counts for each member of an ensemble.
    """

    inputs: Tensor
    reward: Tensor
    weights: Tensor
    pulled: Tensor


class Replay(Stateful):
    """A ring of up to `most` rows for each run, and no more than the horizon can fill.

    An arm's number changes when another is removed. So a row names its arm by a tag: the count
    of rows at that arm's first one.
    """

    def __init__(self, most: int, members: int) -> None:
        super().__init__()
        self.most, self.members = most, members
        self.count = state(0, "runs", dtype=torch.int64)
        self.tags = state(0, "runs", "arms", dtype=torch.int64)

    def reset(self, problem: Problem) -> None:
        self.size = min(self.most, problem.horizon or self.most)
        self._parts = [input_size(problem), 1, self.members, 1]
        needed = 8 * self.size * sum(self._parts)
        require_room(problem, f"A buffer of {self.size:,} rows", needed, "a smaller buffer")
        vars(self).pop("problem", None)
        self.rows = state(0.0, "runs", self.size, sum(self._parts))
        super().reset(problem)

    def held(self) -> Tensor:
        """Return how many rows each run has, `(runs, 1)`."""
        return self.count.clamp(max=self.size)

    def add(
        self, inputs: Tensor, arm: Tensor, reward: Tensor, weights: Tensor, active: Tensor
    ) -> None:
        """Store a row for each `active` run, in place of its oldest if the ring is full."""
        rows, place = self.rows.view(-1, sum(self._parts)), self._places(self.count)
        self.count += active
        tag = take(self.tags, arm)
        tag = self.count.where(active & (tag == 0), tag)
        put(self.tags, arm, tag)
        row = torch.cat([inputs, reward, weights, tag], 1)
        rows.index_copy_(0, place, row.where(active, rows.index_select(0, place)))

    def recall(self, ages: Tensor) -> Rows:
        """Return the rows of the given `(runs, rows)` `ages`, where the newest has age 0."""
        found = self.rows.flatten(0, 1).index_select(0, self._places(self.count - 1 - ages))
        inputs, reward, weights, tag = found.view(*ages.shape, -1).split_with_sizes(self._parts, -1)
        return Rows(inputs, reward, weights, tag == self.tags[:, None])

    def _places(self, numbers: Tensor) -> Tensor:
        """Return where the rows of these `(runs, rows)` numbers lie among those of all runs."""
        starts = torch.arange(0, len(numbers) * self.size, self.size, device=numbers.device)
        return (numbers % self.size + starts[:, None]).flatten()
