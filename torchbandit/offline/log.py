"""A checked log, and its rows as the messages that policies and models take."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.learner import Learner
from torchbandit.core.messages import PART_AXES, Feedback, Observation
from torchbandit.core.problem import Problem, RewardKind
from torchbandit.core.random import Stream

Rows = slice | np.ndarray

# The values in a chunk's widest tensor: enough to hide Python's overhead, and still in the cache.
CHUNK_VALUES = 2**20
PER_ROW = ("arm", "reward", "propensity", "target", *PART_AXES)


def generator(seed: int, name: str) -> np.random.Generator:
    """Return draws for whole columns. A simulated log may have come from the plain `seed`."""
    return np.random.default_rng([seed, *name.encode()])


@dataclass(frozen=True)
class Log:
    """Decisions in the order in which they were made.

    Attributes:
        labels: The name of each arm.
        arm: The arm that was pulled, as its place in `labels`, `(rows,)`; int64.
        reward: `(rows,)`; float64.
        propensity: The probability with which that arm was chosen, `(rows,)`; float64.
        context: `(rows, features)`, or None.
        available: A `(rows, arms)` mask, or None when every arm always was.
        arm_context: `(rows, arms, arm_features)`, or None.
        target: Given probabilities to score: of the logged arm, `(rows,)`, or `(rows, arms)`.
        bounds: The lowest and highest possible reward, or None if they are not known.
        notes: What a reader of the estimates should know about the log.
    """

    name: str
    labels: list[Any]
    arm: np.ndarray
    reward: np.ndarray
    propensity: np.ndarray
    context: np.ndarray | None = None
    available: np.ndarray | None = None
    arm_context: np.ndarray | None = None
    target: np.ndarray | None = None
    kind: RewardKind = "real"
    bounds: tuple[float, float] | None = None
    notes: list[str] = field(default_factory=list)
    device: torch.device | str = "cpu"

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def arms(self) -> int:
        return len(self.labels)

    @property
    def features(self) -> int:
        return 0 if self.context is None else self.context.shape[1]

    @property
    def arm_features(self) -> int:
        return 0 if self.arm_context is None else self.arm_context.shape[2]

    @property
    def contextual(self) -> bool:
        return bool(self.features or self.arm_features)

    def select(self, rows: Rows) -> Self:
        """Return a log of the given `rows`."""
        parts = {name: part[rows] for name in PER_ROW if (part := getattr(self, name)) is not None}
        return replace(self, **parts)

    def chunk_rows(self, breadth: int = 1) -> int:
        """Return the rows in a chunk, for work that takes `breadth` values per row and arm."""
        values = self.arms * max(breadth, self.arm_features) + self.features
        return max(1, CHUNK_VALUES // values)

    def chunks(self, rows: range, breadth: int = 1) -> Iterator[slice]:
        """Cut `rows` into chunks."""
        size = self.chunk_rows(breadth)
        for start in rows[::size]:
            yield slice(start, min(start + size, rows.stop))

    def fresh[Module: Learner](
        self, module: Module, runs: int = 1, horizon: int | None = None
    ) -> Module:
        """Return a copy of `module` that knows the sizes of this log, and has learned nothing."""
        module = copy.deepcopy(module)
        module.reset(
            Problem(
                runs,
                self.arms,
                self.features,
                self.kind,
                self.bounds or (0.0, 1.0),
                horizon or len(self),
                self.device,
                stationary=self.available is None,
                arm_features=self.arm_features,
            )
        )
        return module

    def stream(self, seed: int, name: str, runs: int = 1) -> Stream:
        """Return a source of random numbers on this log's device."""
        return Stream(seed, name, runs).to(self.device)

    def steps(self, rows: slice) -> Tensor:
        """Return the numbers of `rows`, from 1, as `(decisions, 1, 1)`."""
        return torch.arange(rows.start + 1, rows.stop + 1, device=self.device)[:, None, None]

    def observation(self, rows: Rows, step: Tensor) -> Observation:
        """Return what was seen in `rows`: a slice for one run, or indices as `(..., runs)`."""
        parts = {name: part for name in PART_AXES if (part := getattr(self, name)) is not None}
        return Observation(step, **{name: self._tensor(part, rows) for name, part in parts.items()})

    def column(self, values: np.ndarray, rows: Rows) -> Tensor:
        """Return a value for each of `rows`, as `(..., runs, 1)`."""
        return self._tensor(values, rows)[..., None]

    def feedback(self, rows: slice, stream: Stream) -> Feedback:
        """Return `rows` as several decisions of one learner."""
        step = self.steps(rows)
        arm, reward, propensity = (
            self.column(values, rows) for values in (self.arm, self.reward, self.propensity)
        )
        return Feedback(self.observation(rows, step), arm, reward, stream(step), propensity)

    def _tensor(self, values: np.ndarray, rows: Rows) -> Tensor:
        # A copy, because a user's module may write to what it is given.
        chosen = torch.from_numpy(np.array(values[rows])).to(self.device)
        return chosen[:, None] if isinstance(rows, slice) else chosen
