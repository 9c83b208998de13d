"""Replay: keep the rows that a policy could have made itself, and let it learn from those alone.

A row is kept with probability c π(a | x) / propensity, where c is as large as keeps that below 1.
The kept rows are distributed as if the policy had been live (Li, Chu, Langford and Wang, 2011).
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.messages import Feedback
from torchbandit.core.policy import Policy
from torchbandit.offline.candidates import breadth
from torchbandit.offline.estimators import Mean, Sample
from torchbandit.offline.intervals import quantile
from torchbandit.offline.log import Log, generator
from torchbandit.offline.overlap import ERRORS

MAX_RUNS = 256
CURVE_POINTS = 100
# From so many learners on, the intervals allow for how much one learner differs from another.
ENOUGH_RUNS = 4


@dataclass(frozen=True)
class Replay:
    """What a policy earned on the rows that were kept.

    Attributes:
        mean: Their mean reward, or None if there are none.
        kept: How many there are, out of the log's first `rows`.
        runs: The independent learners that shared these rows.
        missing: The share of the policy's decisions that the log clearly had no row for.
        curve: For some steps: `step`, and the `mean_reward` so far with its `low` and `high`.
    """

    mean: Mean | None
    kept: int
    rows: int
    runs: int
    missing: float
    curve: dict[str, np.ndarray]


def replay_fixed(sample: Sample, log: Log, steps: int, seed: int) -> Replay:
    """Replay a policy that does not learn. Its weights are known, so c is 1 / the largest."""
    draws = generator(seed, "replay").uniform(0, sample.weight.max(), len(log))
    rewards = log.reward[draws < sample.weight]
    runs = _runs(len(rewards), steps)
    counts = np.arange(1, min(steps, len(rewards)) + 1) * runs
    missing = 1 - sample.overlap.mean if sample.overlap.short else 0.0
    return _summary(log, rewards, counts, len(log), runs, missing)


def replay_learner(policy: Policy, log: Log, steps: int, seed: int) -> Replay:
    """Replay a policy that learns. It may come to choose any arm, so c is the least propensity."""
    learners = _Learners(policy, log, steps, seed)
    kept: list[np.ndarray] = []
    while len(kept) < steps and (found := learners.step(len(kept) + 1)).max() >= 0:
        kept.append(found)
    grid = np.array(kept, np.int64).reshape(-1, learners.runs)
    rewards = log.reward[grid[grid >= 0]]
    rows, least = learners.rows_used(), learners.least
    # Each row is kept with probability c, unless the policy wants arms that the log never tries.
    lacking = 1 - len(rewards) / (least * rows)
    missing = lacking if lacking > ERRORS * math.sqrt((1 - least) / (least * rows)) else 0.0
    counts, errors = (grid >= 0).sum(1).cumsum(), None
    if learners.runs >= ENOUGH_RUNS:
        totals, pulls = (log.reward[grid] * (grid >= 0)).cumsum(0), (grid >= 0).cumsum(0)
        residuals = totals - pulls * (totals.sum(1) / counts)[:, None]
        errors = residuals.std(1, ddof=1) * math.sqrt(learners.runs) / counts
    return _summary(log, rewards, counts, rows, learners.runs, missing, errors)


class _Learners:
    """Copies of a policy that go through a log. Its rows are dealt out to them in turn."""

    def __init__(self, policy: Policy, log: Log, steps: int, seed: int) -> None:
        self.log, self.least = log, float(log.propensity.min())
        # What is left after this is a log of uniform choices, whatever the policy does.
        draws = generator(seed, "replay").random(len(log))
        self.even = np.flatnonzero(draws * log.propensity < self.least)
        expected = max(round(self.least * len(log)), 1)
        self.runs = runs = _runs(expected, steps)
        self.policy = log.fresh(policy, runs, horizon=steps)
        self.choices = log.stream(seed, "replay choice", runs)
        self.updates = log.stream(seed, "replay update", runs)
        # All runs mostly find their next row within this many of their own.
        wanted = math.ceil(len(self.even) / expected * (2 + math.log(runs)))
        self.widest = log.chunk_rows(breadth(self.policy)) // runs or 1
        self.window = min(wanted, self.widest) or 1
        self.places, self.offered = np.arange(runs), 0

    def step(self, number: int) -> np.ndarray:
        """Let each run learn from its next row that agrees with it. Return that row, or -1."""
        log, found = self.log, np.full(self.runs, -1)
        window = self.window
        chances = torch.ones(self.runs, 1, dtype=torch.float64, device=log.device)
        while (looking := (found < 0) & (self.places < len(self.even))).any():
            ahead = self.places + self.runs * np.arange(window)[:, None]
            rows = self.even[np.minimum(ahead, len(self.even) - 1)]
            arms, propensities = self._choose(rows, number)
            same = (arms == log.arm[rows]) & (ahead < len(self.even)) & looking
            hits, first = np.flatnonzero(same.any(0)), same.argmax(0)
            found[hits] = rows[first[hits], hits]
            self.places += np.where(found < 0, window, first + 1) * looking * self.runs
            if propensities is not None:
                runs = torch.from_numpy(hits)
                chances[runs] = propensities[torch.from_numpy(first[hits]), runs]
            window = min(2 * window, self.widest)  # The log may lack what a run wants.
        if (going := found >= 0).any():
            step = torch.tensor(number, device=log.device)
            arm, reward = log.column(log.arm, found), log.column(log.reward, found)
            weight = log.column(going.astype(np.float64), np.arange(self.runs))
            propensity = chances if self.policy.needs_propensities else None
            seen, random = log.observation(found, step), self.updates(step)
            self.policy.update(Feedback(seen, arm, reward, random, propensity, weight))
        return found

    def rows_used(self) -> int:
        """Return how far into the log the runs have come, on average."""
        reached = np.append(self.even, len(self.log))[np.minimum(self.places, len(self.even))]
        return max(round(reached.mean()), 1)

    @torch.no_grad()
    def _choose(self, rows: np.ndarray, number: int) -> tuple[np.ndarray, Tensor | None]:
        """Choose in all `rows` at once. Until a row is kept, the learner stays as it is."""
        counters = self.log.steps(slice(self.offered, self.offered + len(rows)))
        self.offered += len(rows)
        choice = self.policy(self.log.observation(rows, torch.full_like(counters, number)))
        if self.policy.needs_propensities:
            arm, propensity = choice.sample_with_propensity(self.choices(counters))
        else:
            arm, propensity = choice.sample(self.choices(counters)), None
        return arm[..., 0].cpu().numpy(), propensity


def _runs(decisions: int, steps: int) -> int:
    return min(max(decisions // steps, 1), MAX_RUNS)


def _summary(
    log: Log,
    rewards: np.ndarray,
    counts: np.ndarray,
    rows: int,
    runs: int,
    missing: float,
    errors: np.ndarray | None = None,
) -> Replay:
    """`counts` holds how many of the `rewards` were earned up to each step.

    `errors` holds the standard error of their mean, by the spread between the runs.
    """
    if not len(rewards):
        return Replay(None, 0, rows, runs, missing, {})
    extremes = np.array(log.bounds or (log.reward.min(), log.reward.max()))

    def mean(count: int, step: int) -> Mean:
        found = Sample(np.ones(count), rewards[:count], log.bounds).snips()
        assert found is not None
        value, interval = found
        if errors is not None:
            half = quantile(runs, None) * float(errors[step - 1])
            interval = interval.including(value - half, value + half).within(log.bounds)
        ends = (1 - missing) * np.array(interval) + missing * extremes if missing else ()
        return Mean(value, interval.including(value, *map(float, ends)))

    steps = np.linspace(1, len(counts), min(len(counts), CURVE_POINTS)).round().astype(np.int64)
    means = map(mean, counts[steps - 1].tolist(), steps.tolist(), strict=True)
    points = np.array([(each.value, *each.interval) for each in means])
    curve = dict(zip(("step", "mean_reward", "low", "high"), (steps, *points.T), strict=True))
    return Replay(mean(len(rewards), len(counts)), len(rewards), rows, runs, missing, curve)
