"""The statistics of the latest rewards, at a cost per step that does not grow with the window."""

import torch
from torch import Tensor

from torchbandit.core.arithmetic import TINY
from torchbandit.core.arms import put, take
from torchbandit.core.declarations import state
from torchbandit.core.messages import Feedback
from torchbandit.core.stateful import Stateful


class Sums(Stateful):
    """Each arm's count and total reward, and optionally its squared deviations from their mean."""

    def __init__(self) -> None:
        super().__init__()
        self.count = state(0.0, "runs", "arms")
        self.total = state(0.0, "runs", "arms")

    def add(self, arm: Tensor, reward: Tensor, weight: Tensor) -> None:
        """Count a reward in, or with a negative `weight` out again."""
        known, before = take(self.count, arm), take(self.total, arm)
        # Fractions of a weight may not cancel to the last bit.
        left = known + weight > 1e-12 * known
        count, total = (known + weight) * left, (before + weight * reward) * left
        if hasattr(self, "squares"):
            change = (reward - before / known.clamp(min=TINY)) * (
                reward - total / count.clamp(min=TINY)
            )
            squares = take(self.squares, arm) + (weight * change).where(known > 0, 0)
            put(self.squares, arm, squares.clamp(min=0) * left)
        put(self.count, arm, count)
        put(self.total, arm, total)

    def keep_squares(self) -> None:
        """Keep the squared deviations too."""
        self.squares = state(0.0, "runs", "arms")


class Window(Stateful):
    """A ring with each run's last `size` rewards, whichever arms paid them.

    Attributes:
        inside: The sums over the ring.
    """

    only_for_updates = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.ring = _Ring(size)
        self.inside = Sums()
        # Taking a huge reward out again leaves a rounding error. At the end of each lap of the
        # ring, sums that have only ever grown take over.
        self.lap = Sums()
        # Updates since the arm's start. What the ring holds from before then does not count.
        self.age = state(0, "runs", "arms", dtype=torch.int64)

    def update(self, feedback: Feedback) -> None:
        """Take one reward in, and the oldest out."""
        counts = (feedback.weight > 0).expand_as(feedback.arm)
        new = feedback.arm, feedback.reward, feedback.weight
        for sums in (self.inside, self.lap):
            sums.add(*new)
        arm, reward, weight = self.ring.swap(counts, *new)
        self.inside.add(arm, reward, -weight * (counts & (take(self.age, arm) >= self._size)))
        self.age += counts
        lap_over = counts & (self.ring.place == 0)
        for name, fresh in self.lap.named_buffers():
            setattr(self.inside, name, fresh.where(lap_over, getattr(self.inside, name)))
        self.lap.restart(lap_over)


class _Ring(Stateful):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.place = state(0, "runs", dtype=torch.int64)
        self.arm = state(0, "runs", size, dtype=torch.int32)
        self.reward = state(0.0, "runs", size)
        self.weight = state(0.0, "runs", size)

    def swap(self, counts: Tensor, *new: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the oldest arm, reward and weight. In the runs that count, `new` replaces them."""
        place, slots = self.place, (self.arm, self.reward, self.weight)
        arm, reward, weight = old = [take(values, place) for values in slots]
        for values, entry, before in zip(slots, new, old, strict=True):
            put(values, place, entry.where(counts, before))
        self.place = (place + counts).where(place + counts < self._size, 0)
        return arm.long(), reward, weight

    def arms_changed(self, places: Tensor) -> None:
        """Follow the arms to their new numbers. A removed arm's rewards count for nothing."""
        arm = places[self.arm.long()]
        self.arm, self.weight = arm.clamp(min=0), self.weight * (arm >= 0)

    def restart(self, runs: Tensor, arms: Tensor | None = None) -> None:
        """Clearing the ring would cost its length at every step, and `Window.age` does as much."""
