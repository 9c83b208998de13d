"""An agent's random numbers. All follow from its seed and its step, so they need no saving."""

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.random import Random, Stream, Transform

# The draws behind a posterior's estimate are renewed whenever the step has grown by about
# 2^-DIGITS of itself, and at least every 2^LONGEST steps.
DIGITS, LONGEST = 5, 16


class Draws:
    """Draws for choosing arms, for estimating their probabilities, and for updates.

    Each arm is drawn with a number of its own. An estimate may use old draws, because the arm is
    drawn from that very estimate: its error changes the policy a little, and no propensity.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._choice, self._update = (Stream(seed, name, 1).keys for name in ("choice", "update"))
        self._generator, self._step = np.random.default_rng(seed), 0
        self._epoch, self._kept = 0, Kept(self._choice, torch.tensor(0))

    def uniform(self, step: int, rows: int) -> np.ndarray:
        """Return a number from [0, 1) for each of `rows` decisions from `step` on."""
        if step != self._step:
            self._generator = np.random.Generator(np.random.PCG64(self._seed).advance(step))
        self._step = step + rows
        return self._generator.random(rows)

    def for_estimate(self, step: int, batch: bool) -> Kept:
        """Return the draws from which probabilities are estimated, with a `batch` axis or not."""
        dropped = min(max(step.bit_length() - DIGITS - 1, 0), LONGEST)
        epoch = step >> dropped << dropped
        if epoch != self._epoch or batch != bool(self._kept.step.ndim):
            counter = torch.full((1, 1, 1) if batch else (), epoch)
            self._epoch, self._kept = epoch, Kept(self._choice, counter)
        self._kept.drawn = 0
        return self._kept

    def for_update(self, step: Tensor) -> Random:
        """Return the draws for the feedback on the decisions at `step`."""
        return Random(self._update, step)


class Kept(Random):
    """Draws that are worked out once, however often they are started again.

    Attributes:
        times: The most sets of draws that were asked for at once.
    """

    def __init__(self, keys: Tensor, step: Tensor) -> None:
        super().__init__(keys, step)
        self.times = 1
        self._values: dict[tuple[Transform, range], Tensor] = {}
        self._sets: dict[tuple[int, int], tuple[Kept, int]] = {}

    def at(self, transform: Transform, indices: range) -> Tensor:
        if (transform, indices) not in self._values:
            self._values[transform, indices] = super().at(transform, indices)
        return self._values[transform, indices].clone()

    def beta(self, a: Tensor, b: Tensor) -> Tensor:
        # For one learner the number of operations counts, and not their size. This has half.
        first, second = self.log_gamma(torch.cat(torch.broadcast_tensors(a, b), -1)).chunk(2, -1)
        return (first - second).sigmoid()

    def repeated(self, times: int) -> Random:
        if (place := (self.drawn, times)) not in self._sets:
            self._sets[place] = Kept(super().repeated(times).keys, self.step), self.drawn
        sets, self.drawn = self._sets[place]
        self.times, sets.drawn = max(self.times, times), 0
        return sets
