"""How far apart the reward distributions with two means are, and confidence bounds from that."""

import torch
from torch import Tensor

from torchbandit.core import arithmetic
from torchbandit.core.arithmetic import TINY
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError
from torchbandit.core.problem import MAX_REWARD, Problem
from torchbandit.core.stateful import Stateful

MIN_NOISE = 1e-30
# 1 - exp(-u) is below 1 in float32 up to here, so that no arm ties with one that always pays.
SATURATED = 16.0


class Divergence(Stateful):
    """The Kullback-Leibler divergence d(p, q) between the rewards of arms with means p and q.

        Bounded rewards, scaled to [0, 1]:  p ln(p / q) + (1 - p) ln((1 - p) / (1 - q))
        Rewards with a known noise σ:       (p - q)² / (2σ²)

    Args:
        noise: σ. None takes the first form if rewards are bounded, and else the problem's σ.
    """

    def __init__(self, noise: PerRun | None = None) -> None:
        super().__init__()
        self.noise = None if noise is None else hyperparameter(noise, above=0, high=MAX_REWARD)
        self.stated = state(_stated_noise)

    def reset(self, problem: Problem) -> None:
        if self.noise is None and problem.rewards == "real" and problem.noise is None:
            raise InputError(
                "This policy needs rewards that are bounded, or whose noise is normal or lighter "
                "with a known standard deviation, and these are neither. To assume one, set the "
                "policy's noise."
            )
        super().reset(problem)

    @property
    def sigma(self) -> Tensor | None:
        """σ, `(runs, 1)` or less; None for the first form."""
        if self.noise is not None:
            return self.noise.clamp(min=MIN_NOISE)
        return self.stated if self.problem.rewards == "real" else None

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        """Return d(p, q). Where it is infinite, it is a finite number of up to about 700."""
        if (sigma := self.sigma) is not None:
            return (p - q).square() * (0.5 / sigma.square())
        return bernoulli_divergence(self.problem.scaled(p), self.problem.scaled(q))

    def at_most(self, p: Tensor, q: Tensor) -> Tensor:
        """Return an upper bound on d(p, q) that needs no logarithm, and is tight for close means.

        d is the integral of (x - p) / V(x) from p to q, and V is least at one of the ends.
        """
        if self.sigma is not None:
            return self(p, q)
        p, q = self.problem.scaled(p), self.problem.scaled(q)
        least = torch.minimum(p * (1 - p), q * (1 - q)).clamp(min=1e-100)
        return (p - q).square() * (0.5 + 1e-6) / least  # A little more, for rounding.

    def variance(self, mean: Tensor) -> Tensor:
        """Return the variance V of rewards with this `mean`: ∂d/∂q is (q - p) / V(q)."""
        if (sigma := self.sigma) is not None:
            return sigma.square() + torch.zeros_like(mean)
        scaled = self.problem.scaled(mean)
        return scaled * (1 - scaled) * self.problem.span**2

    def upper(self, mean: Tensor, level: Tensor) -> Tensor:
        """Return the highest q with d(mean, q) <= `level`, which is at least 0."""
        return mean + self._reach(mean, level, upwards=True)

    def lower(self, mean: Tensor, level: Tensor) -> Tensor:
        """Return the lowest q with d(mean, q) <= `level`."""
        return mean - self._reach(mean, level, upwards=False)

    def _reach(self, mean: Tensor, level: Tensor, upwards: bool) -> Tensor:
        if (sigma := self.sigma) is not None:
            return sigma * (2 * level.double()).sqrt()
        scaled = self.problem.scaled(mean)
        behind, ahead = (scaled, 1 - scaled) if upwards else (1 - scaled, scaled)
        return ahead * bernoulli_reach(behind, ahead, level) * self.problem.span


def bernoulli_divergence(p: Tensor, q: Tensor) -> Tensor:
    """Return d(p, q) for probabilities, with 0 ln 0 = 0 and q kept off 0 and 1."""

    def term(p: Tensor, q: Tensor) -> Tensor:
        return p * (p.clamp(min=TINY) / q.clamp(min=TINY)).log()

    return (term(p, q) + term(1 - p, 1 - q)).clamp(min=0)


def bernoulli_reach(p: Tensor, rest: Tensor, level: Tensor) -> Tensor:
    """Return the share s of `rest` = 1 - p for which d(p, p + s * rest) = `level`, in float32."""
    p, rest = p.float().clamp(min=1e-15), rest.float().clamp(min=1e-15)
    level = level.float().clamp(min=1e-13, max=1e3)
    # In u = -ln(1 - s), d is convex and ends in a line. This start is right for p = 0 and for a
    # small level, and after two of Newton's steps the error is that of float32.
    third = level * (1 / 3)
    u = (2 * third + arithmetic.sqrt(third * third + 2 * p * rest * level)) / rest
    for _ in range(2):
        u = u.clamp(max=SATURATED)
        gap = -rest * arithmetic.expm1(-u)
        u = u - (rest * u - p * arithmetic.log1p(gap / p) - level) * (p + gap) / gap
    return -arithmetic.expm1(-u.clamp(min=0, max=SATURATED))


def _stated_noise(problem: Problem) -> float:
    return max(problem.noise or 0.0, MIN_NOISE)
