"""The origin and the unit in which a linear model measures each feature."""

import torch
from torch import Tensor

from torchbandit.core.declarations import state
from torchbandit.core.stateful import Stateful

# A column's unit is settled once it has differed from its origin so many times.
SIGHTINGS = 16
# Keeps 1 / unit finite.
SMALLEST_UNIT = 1e-150


class Units(Stateful):
    """Measures features so that their scale and offset make no difference.

    A column's origin is its first value, and its unit the average distance from there, over the
    first 16 values that differ. That is 1 for a one-hot column, however rare, and about a standard
    deviation for a normal one. Later values move neither, so the regression stays exact.

    Args:
        size: The number of columns.
        shifts: False keeps the origin at 0, for a model without an intercept.
        stretch: Makes every unit so many times longer.
    """

    def __init__(self, size: int, shifts: bool, stretch: float = 1.0) -> None:
        super().__init__()
        self.shifts, self.stretch = shifts, stretch
        self.started = state(0.0, "runs")
        self.origin = state(0.0, "runs", 1, size)
        self.seen = state(0.0, "runs", 1, size)
        self.distance = state(SMALLEST_UNIT, "runs", 1, size)

    def measure(self, x: Tensor) -> Tensor:
        """Return `(..., runs, rows, size)` in these units. A column that has not varied is 0."""
        return (x - self.origin) * (self.seen / self.distance)

    def learn(self, x: Tensor, counts: Tensor) -> Tensor:
        """Learn from the rows x in the runs where it `counts`, `(runs, 1)`; then measure them."""
        if self.shifts:
            self.origin = x[:, :1].where((counts > self.started).unsqueeze(-1), self.origin)
            self.started.clamp_(min=counts)
        gap = x - self.origin
        distance = gap.abs() * ((self.seen < SIGHTINGS) & counts.unsqueeze(-1))
        self.seen.add_(distance.sign().sum(-2, keepdim=True))
        self.distance.add_(distance.sum(-2, keepdim=True), alpha=self.stretch)
        return gap * (self.seen / self.distance)

    def learn_many(self, x: Tensor, counts: Tensor) -> Tensor:
        """Do as `learn` for decisions on a leading axis. Each gets the units of its own time."""
        if self.shifts:
            first, any_counts = counts.byte().argmax(0)[:, 0], counts.any(0)
            origin = x[first, torch.arange(len(first), device=x.device), :1]
            self.origin = origin.where((any_counts > self.started).unsqueeze(-1), self.origin)
            self.started.clamp_(min=any_counts)
        gap = x - self.origin
        distance = gap.abs() * counts.unsqueeze(-1)
        sightings = distance.sign().sum(-2, keepdim=True)
        unsettled = self.seen + sightings.cumsum(0) - sightings < SIGHTINGS
        seen = self.seen + (sightings * unsettled).cumsum(0)
        added = distance.sum(-2, keepdim=True) * unsettled
        total = self.distance + self.stretch * added.cumsum(0)
        self.seen, self.distance = seen[-1], total[-1]
        return gap * (seen / total)
