"""Where an entry lies in its tensor, as a sum of loop counters.

Views then cost nothing, and it shows whether the lanes of a vector are neighbours in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from torchbandit.engine.compiler.lanes import INDEX, Cell, Lanes, is_vector


@dataclass(frozen=True, eq=False)
class Counter:
    """A number from 0 to `extent` - 1. Without a `cell`, it is the number of the lane."""

    extent: int
    cell: Cell = None


@dataclass(frozen=True)
class Place:
    """`constant` + Σ factor × counter. No factor is negative."""

    constant: int = 0
    terms: frozenset[tuple[Counter, int]] = frozenset()

    @staticmethod
    def of(extent: int, cell: Cell = None) -> Place:
        """Return a new counter."""
        return Place(0, frozenset([(Counter(extent, cell), 1)] * (extent > 1)))

    def __add__(self, other: Place) -> Place:
        factors = dict(self.terms)
        for counter, factor in other.terms:
            factors[counter] = factors.get(counter, 0) + factor
        return Place(self.constant + other.constant, frozenset(factors.items()))

    def __mul__(self, number: int) -> Place:
        return self._changed(self.constant * number, [(c, f * number) for c, f in self.terms])

    @property
    def largest(self) -> int:
        return self.constant + sum((counter.extent - 1) * f for counter, f in self.terms)

    def divided(self, size: int) -> tuple[Place, Place] | None:
        """Return the quotient and the remainder, if they are such sums too."""
        high = self._changed(self.constant // size, [(c, f // size) for c, f in self.terms])
        low = self._changed(self.constant % size, [(c, f % size) for c, f in self.terms])
        return (high, low) if low.largest < size else None

    def in_order(self) -> bool:
        """Say whether the lanes have consecutive places."""
        return [(c.cell, f) for c, f in self.terms if _differs(c)] == [(None, 1)]

    def first(self) -> Place:
        """Return the part that all lanes share."""
        return self._changed(self.constant, [(c, f) for c, f in self.terms if not _differs(c)])

    def cell(self, lanes: Lanes) -> Cell:
        """Work it out: one number, or a vector."""
        total = INDEX(self.constant)
        for counter, factor in sorted(self.terms, key=lambda term: (_differs(term[0]), -term[1])):
            value = counter.cell
            if value is None:
                value = ir.VectorType(INDEX, counter.extent)(list(range(counter.extent)))
            total = lanes.apply("add", total, lanes.apply("mul", value, INDEX(factor)))
        return total

    @staticmethod
    def _changed(constant: int, terms: list[tuple[Counter, int]]) -> Place:
        return Place(constant, frozenset(term for term in terms if term[1]))


def strided(coordinates: Sequence[Place], strides: Sequence[int]) -> Place:
    return sum((x * stride for x, stride in zip(coordinates, strides, strict=True)), Place())


def flat(coordinates: Sequence[Place], shape: Sequence[int]) -> Place:
    """Return the place of an entry in a tensor of `shape`, which broadcasts."""
    place = Place()
    for x, size in zip(coordinates[len(coordinates) - len(shape) :], shape, strict=True):
        place = place * size + x if size > 1 else place
    return place


def _differs(counter: Counter) -> bool:
    return counter.cell is None or is_vector(counter.cell)
