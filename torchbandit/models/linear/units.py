"""The origin and the unit in which a linear model measures each feature."""

import torch
from torch import Tensor

from torchbandit.core.declarations import state
from torchbandit.core.host import readable
from torchbandit.core.stateful import Stateful

# A column's unit is settled once it has differed from its origin so many times.
SIGHTINGS = 16.0
# Keeps 1 / unit finite.
SMALLEST_UNIT = 1e-150


class Origin(Stateful):
    """The first `value` that counts in each run, `(runs, *shape)`; 0 until then."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.value = state(0.0, "runs", *shape)
        self.started = state(0.0, "runs")

    def learn(self, values: Tensor, counts: Tensor) -> None:
        """Take the `values` of one decision or several. `counts` is a `(..., runs, 1)` mask."""
        started = self.started
        if readable(started) and started.all():
            return
        if counts.ndim == 3:
            runs = torch.arange(len(started), device=started.device)
            values, counts = values[counts.byte().argmax(0)[:, 0], runs], counts.any(0)
        first = (counts > started).view(-1, *[1] * (values.ndim - 1))
        self.value = values.where(first, self.value)
        self.started = started.maximum(counts)


class Units(Stateful):
    """Measures features so that their scale and offset make no difference.

    A column's origin is its first value, and its unit the average distance from there, over the
    first 16 values that differ. That is 1 for a one-hot column, however rare, and about a standard
    deviation for a normal one. Each row is measured in the units of its time, and later values
    change neither origin nor unit.

    Args:
        size: The number of columns.
        shifts: False keeps the origin at 0, for a model without an intercept.
        stretch: Makes every unit so many times longer.
    """

    def __init__(self, size: int, shifts: bool, stretch: float = 1.0) -> None:
        super().__init__()
        self.shifts, self.stretch = shifts, stretch
        self.origin = Origin(1, size)
        self.seen = state(0.0, "runs", 1, size)
        self.distance = state(SMALLEST_UNIT, "runs", 1, size)

    def measure(self, x: Tensor) -> Tensor:
        """Return `(..., runs, rows, size)` in these units. A column that has not varied is 0."""
        return (x - self.origin.value) * (self.seen / self.distance)

    def learn(self, x: Tensor, counts: Tensor) -> Tensor:
        """Learn from the rows x where a decision `counts`, `(..., runs, 1)`; then measure them."""
        origin, seen, total = self.origin, self.seen, self.distance
        if self.shifts:
            origin.learn(x[..., :1, :], counts)
        gap, unsettled = x - origin.value, seen < SIGHTINGS
        if not readable(gap) or gap.logical_and(unsettled).any():
            distance = gap.abs() * counts.unsqueeze(-1)
            sightings, distance = (
                each.sum(-2, keepdim=True) for each in (distance.sign(), distance)
            )
            if counts.ndim == 3:
                unsettled = seen + sightings.cumsum(0) - sightings < SIGHTINGS
                seen = seen + (sightings * unsettled).cumsum(0)
                total = total + self.stretch * (distance * unsettled).cumsum(0)
                self.seen, self.distance = seen[-1], total[-1]
            else:
                seen.add_(sightings * unsettled)
                total.add_(distance * unsettled * self.stretch)
        return gap * (seen / total)
