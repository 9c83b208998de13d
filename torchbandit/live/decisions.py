"""What an agent is asked, and what it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Label = str | int | float
# The circumstances of some decisions, named as in `Observation`. Each has a row per decision:
# "context" (rows, features), "available" (rows, arms), "arm_context" (rows, arms, arm_features).
Parts = dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class Decision:
    """One choice of an agent.

    Attributes:
        id: What `Agent.update` needs to know it again.
        arm: The label of the chosen arm.
        propensity: The probability with which that arm was drawn.
    """

    id: int
    arm: Label
    propensity: float


class Decisions:
    """Several choices. Each list is made when it is first read, and a `Decision` by indexing.

    Attributes:
        indices: Each arm's place among the agent's arms at the time, as an array.
    """

    def __init__(
        self, first: int, indices: np.ndarray, propensities: np.ndarray, labels: Sequence[Label]
    ) -> None:
        self.indices = indices
        self._ids = range(first, first + len(indices))
        self._propensities, self._labels = propensities, labels

    @cached_property
    def ids(self) -> list[int]:
        """The id of each decision."""
        return list(self._ids)

    @cached_property
    def arms(self) -> list[Label]:
        """The label of each chosen arm."""
        return np.array(self._labels, dtype=object)[self.indices].tolist()

    @cached_property
    def propensities(self) -> list[float]:
        """The probability with which each arm was drawn."""
        return self._propensities.tolist()

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int) -> Decision:
        arm = self._labels[self.indices[index]]
        return Decision(self._ids[index], arm, float(self._propensities[index]))

    def __iter__(self) -> Iterator[Decision]:
        return map(Decision, self.ids, self.arms, self.propensities, strict=True)

    def __repr__(self) -> str:
        return f"<{len(self):,} decisions from id {self._ids.start}>"
