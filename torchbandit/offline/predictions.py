"""A reward model that goes through a log, and predicts each row from earlier ones only.

A model that had seen a row's reward would have a smaller residual there, and bias dr. Splitting
into folds at random does not help on a bandit's log, whose later rows depend on the earlier ones.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from torchbandit.core.errors import InputError
from torchbandit.core.model import Model
from torchbandit.offline.log import Log

# The model catches up whenever the log has grown by this share.
GROWTH = 0.125
# Up to this many predictions are kept for the next policy, and not made again.
KEPT_VALUES = 2**24

Block = tuple[slice, np.ndarray]


class Predictions:
    """Yields blocks of rows, each with the predicted reward of every arm, `(rows, arms)`.

    Args:
        cut: A row at which a block must start.
        weights: How much each row counts in the fit.
    """

    def __init__(
        self, model: Model, log: Log, seed: int, cut: int = 0, weights: np.ndarray | None = None
    ) -> None:
        self.model, self.log, self.seed, self.cut, self.weights = model, log, seed, cut, weights
        self.kept: list[Block] | None = None

    def __iter__(self) -> Iterator[Block]:
        if self.kept is None and len(self.log) * self.log.arms <= KEPT_VALUES:
            self.kept = list(self._blocks())
        return self._blocks() if self.kept is None else iter(self.kept)

    def _blocks(self) -> Iterator[Block]:
        log, stream = self.log, self.log.stream(self.seed, "reward model")
        model, tried = log.fresh(self.model), np.zeros(log.arms, dtype=bool)
        total, lowest, highest = 0.0, np.inf, -np.inf
        for rows in self._schedule():
            feedback, rewards = log.feedback(rows, stream), log.reward[rows]
            with torch.no_grad():
                means = model.mean(feedback.observation)[..., 0, :].double().cpu().numpy()
            if np.isnan(means).any():
                raise InputError(f"The reward model, {type(model).__name__}, predicts NaN.")
            # A model's prior may be far from these rewards, and a line may be drawn far out.
            if rows.start:
                means = np.where(tried, means.clip(lowest, highest), total / rows.start)
            else:
                means = np.full(log.arms, 0.0 if log.bounds is None else log.bounds[0])
            yield rows, np.broadcast_to(means, (len(rewards), log.arms))
            if rows.stop == len(log):
                return
            if self.weights is not None:
                feedback = replace(feedback, weight=log.column(self.weights, rows))
            model.update_many(feedback)
            tried[log.arm[rows] if self.weights is None else self.weights[rows].any()] = True
            total += rewards.sum()
            lowest, highest = min(lowest, rewards.min()), max(highest, rewards.max())

    def _schedule(self) -> Iterator[slice]:
        start = 0
        while start < len(self.log):
            stop = min(start + 1 + int(start * GROWTH), len(self.log))
            stop = self.cut if start < self.cut < stop else stop
            yield from self.log.chunks(range(start, stop))
            start = stop
