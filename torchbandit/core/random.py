"""Counter-based random numbers: a draw is a function of (seed, stream, run, step, index).

Nothing is carried from one draw to the next, so a run gets the same numbers however the runs
are split up, and torch's global generator is never touched. The bits are the SplitMix64
sequence (Steele, Lea and Flood, 2014), started at a point that seed, stream, run and step fix.
Eager and compiled code get the same bits: see `arithmetic`.
"""

import hashlib
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core.arithmetic import cos, expm1, log, sin, sqrt
from torchbandit.core.arms import across_arms
from torchbandit.core.errors import whole_number
from torchbandit.core.gamma import log_variate
from torchbandit.core.host import where_needed

# SplitMix64's constants, as the signed integers with the same bits.
GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - 2**64
MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)

Transform = Callable[[Tensor], Tensor]


class Random:
    """The draws of one stream at one step. Each call gives new, independent numbers.

    Args:
        keys: One key per run, `(runs, 1)`.
        step: The step, `()`, or one per decision, `(decisions, 1, 1)`.
    """

    def __init__(self, keys: Tensor, step: Tensor) -> None:
        self.keys = keys
        self.step = step
        self.drawn = 0

    def uniform(self, size: int = 1) -> Tensor:
        """Draw from [0, 1) with 53 bits: `(..., runs, size)`, float64."""
        return self._next(_uniform, size)

    def normal(self, size: int = 1) -> Tensor:
        """Draw from N(0, 1) with 24 bits, out to ±6.6: `(..., runs, size)`, float64."""
        return self._next(_normal, size)

    def log_gamma(self, shape: Tensor) -> Tensor:
        """Draw the logarithm of a gamma variate for each `shape`, `(..., runs, size)`; float64."""
        return shape.log() + self._log_gamma(shape, self.normal(shape.shape[-1]))

    def beta(self, a: Tensor, b: Tensor) -> Tensor:
        """Draw from Beta(a, b) for each entry of the two, `(..., runs, size)`; float64."""
        first, second = self._normal_pair(a.shape[-1])
        shift = self._log_gamma(b, second) - self._log_gamma(a, first)
        return a / (a + b * _exp(shift))

    def student(self, degrees: Tensor) -> Tensor:
        """Draw from Student's t for each of the `degrees`, `(..., runs, size)`; float64."""
        first, second = self._normal_pair(degrees.shape[-1])
        return first * _exp(self._log_gamma(degrees / 2, second) * -0.5)

    def set_aside(self, size: int) -> Random:
        """Reserve the next `size` draws, for code that may or may not get to use them."""
        reserved = self._copy()
        self.drawn += size
        return reserved

    def spread(self, column: Tensor) -> Tensor:
        """Return `column` with the leading axes of a draw, as if it had depended on one."""
        if column.shape == self.keys.shape and not self.step.ndim:
            return column
        shape = np.broadcast_shapes(column.shape, self.keys.shape, self.step.shape)
        return column if shape == column.shape else column.expand(shape).clone()

    def decision(self, index: int) -> Random:
        """Return the draws of one of several decisions."""
        if self.step.ndim != 3:
            return self
        one = Random(self.keys, self.step[index, 0, 0])
        one.drawn = self.drawn
        return one

    def repeated(self, times: int) -> Random:
        """Return `times` independent sets of draws in one, on a new leading axis."""
        keys = self._next(mix, times).movedim(-1, 0)[..., None]
        return Random(keys, self.step)

    def at(self, transform: Transform, indices: range) -> Tensor:
        """Return `transform` of the 64 bits at each of `indices`, whatever was drawn before."""
        index = torch.arange(indices.start, indices.stop, device=self.keys.device)[None]
        counter = (mix(self.step * GOLDEN_GAMMA) + index) * GOLDEN_GAMMA
        return transform(mix(across_arms(torch.add, self.keys, counter)))

    def _copy(self) -> Random:
        other = object.__new__(type(self))  # Several times as fast as copy.copy.
        vars(other).update(vars(self))
        return other

    def _normal_pair(self, size: int) -> tuple[Tensor, Tensor]:
        """Draw twice `size` normal numbers for little more than the cost of `size`."""
        return self._copy()._next(_other_normal, size), self.normal(size)

    def _log_gamma(self, shape: Tensor, normal: Tensor) -> Tensor:
        size = shape.shape[-1]
        return log_variate(shape, normal, partial(self.set_aside(size).uniform, size))

    def _next(self, transform: Transform, size: int) -> Tensor:
        self.drawn += size
        return self.at(transform, range(self.drawn - size, self.drawn))


class Stream(nn.Module):
    """A named source of random numbers for many runs.

    >>> stream = Stream(seed=0, name="policy", runs=3)
    >>> stream(step=1).normal(10).shape
    torch.Size([3, 10])

    Args:
        seed: Any whole number from 0.
        name: Streams with different names are independent.
        runs: How many runs there are, or their numbers, `(runs,)`.
    """

    keys: Tensor

    def __init__(self, seed: int, name: str, runs: int | Tensor) -> None:
        super().__init__()
        seed = whole_number("seed", seed, low=0, high=2**64 - 1)
        digest = hashlib.blake2b(f"{seed} {name}".encode(), digest_size=8).digest()
        start = int.from_bytes(digest, "little", signed=True)
        run = runs.long() if isinstance(runs, Tensor) else torch.arange(runs)
        self.register_buffer("keys", mix(run[:, None] * GOLDEN_GAMMA + start))

    def forward(self, step: int | Tensor) -> Random:
        """Return the draws of `step`. Asking for the same step again repeats them."""
        return Random(self.keys, torch.as_tensor(step, dtype=torch.int64, device=self.keys.device))


def mix(bits: Tensor) -> Tensor:
    """Scramble int64 values one to one, as SplitMix64 does before each output."""
    bits = (bits ^ _shift_right(bits, 30)) * MULTIPLIERS[0]
    bits = (bits ^ _shift_right(bits, 27)) * MULTIPLIERS[1]
    return bits ^ _shift_right(bits, 31)


def _shift_right(bits: Tensor, by: int) -> Tensor:
    return (bits >> by) & (2 ** (64 - by) - 1)


def _uniform(bits: Tensor) -> Tensor:
    return _shift_right(bits, 11).double() * 2.0**-53


def _normal(bits: Tensor) -> Tensor:
    """Box and Muller's transform: a radius from the high bits and an angle from the low ones."""
    return (sin(_angle(bits)) * _radius(bits)).double()


def _other_normal(bits: Tensor) -> Tensor:
    """The other coordinate of the same point, with its sign from the one bit that is left."""
    across = cos(_angle(bits)) * _radius(bits)
    return across.where(bits & 2**32 == 0, -across).double()


def _angle(bits: Tensor) -> Tensor:
    return bits.int().float() * (math.pi / 2**32)


def _radius(bits: Tensor) -> Tensor:
    uniform = (_shift_right(bits, 33).int().float() + 0.5) * 2.0**-31
    return sqrt(1e-30 - 2 * log(uniform))


def _exp(x: Tensor) -> Tensor:
    """From float32 to float64, keeping the digits of results near 1 and the range of all others."""
    return where_needed(x.abs() > 8, lambda: x.double().exp(), expm1(x).double() + 1)
