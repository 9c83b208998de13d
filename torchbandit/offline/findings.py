"""All that was found out about some policies on a log. It holds none of the log's rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from torchbandit.offline.comparison import Standing
from torchbandit.offline.estimators import Estimate, Sample
from torchbandit.offline.overlap import Overlap
from torchbandit.offline.replay import Replay

# The labels of the policy that made the log, and of given probabilities.
LOGGED, TARGET = "logged", "target"


@dataclass(frozen=True)
class Support:
    """What the weighted rows of a policy are worth.

    Attributes:
        rewards: How many have some weight, and a reward other than the usual one.
        effective_rewards: The effective number of those.
    """

    overlap: Overlap
    rewards: int
    effective_rewards: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        unusual = sample.reward != np.quantile(sample.reward, 0.5, method="lower")
        weights = sample.weight[unusual & (sample.weight > 0)]
        worth = Overlap.of(weights).effective_rows if len(weights) else 0.0
        return cls(sample.overlap, len(weights), worth)


@dataclass(frozen=True)
class Score:
    """One policy's estimates, and what they rest on.

    Attributes:
        estimates: By estimator. One that has no row to go on is left out.
        rows: The rows that it was scored on, from 0. It was trained on those before them.
        support: None for a learner that was only replayed.
    """

    estimates: dict[str, Estimate]
    rows: range
    learns: bool
    replay: Replay | None
    support: Support | None

    @property
    def poor_overlap(self) -> bool:
        return self.support is not None and self.support.overlap.poor


@dataclass(frozen=True, repr=False)
class Findings:
    """The scores of all policies.

    Attributes:
        title: The log, in one line.
        arms: The labels of its arms.
        logged: The mean reward in the log.
        scores: By the label of each policy.
        standings: The policies and the logging policy on the `shared` rows, the best first.
        remarks: On the log as a whole.
    """

    title: str
    arms: list[Any]
    logged: float
    scores: dict[str, Score]
    standings: list[Standing]
    shared: range
    remarks: list[str]

    @property
    def estimates(self) -> list[Estimate]:
        """Every estimate, as `estimates.csv` lists them."""
        return [each for score in self.scores.values() for each in score.estimates.values()]

    def brief(self, most: int) -> list[Estimate]:
        """Return all estimates or, if there are over `most`, the highest of one estimator."""
        if len(estimates := self.estimates) <= most:
            return estimates
        name = "dr" if any(e.estimator == "dr" for e in estimates) else estimates[0].estimator
        return sorted((e for e in estimates if e.estimator == name), key=lambda e: -e.value)[:most]

    @property
    def curves(self) -> dict[str, dict[str, np.ndarray]]:
        """The learning curve of each policy that could be replayed."""
        replays = {label: score.replay for label, score in self.scores.items()}
        return {label: each.curve for label, each in replays.items() if each and each.curve}
