"""A reward model that goes through a log, and predicts each row from earlier ones only.

A model that had seen a row's reward would have a smaller residual there, and bias dr. Splitting
into folds at random does not help on a bandit's log, whose later rows depend on the earlier ones.
The model catches up whenever the log has doubled, so that all fits together cost less than one.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from torchbandit.core.errors import InputError
from torchbandit.core.model import Model
from torchbandit.offline.candidates import breadth
from torchbandit.offline.log import Log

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
        log, learned = self.log, 0
        model, tried = log.fresh(self.model), np.zeros(log.arms, dtype=bool)
        for block in self._schedule():
            past, unknown = log.reward[: block.start], 0.0 if log.bounds is None else log.bounds[0]
            usual, *extremes = (past.mean(), past.min(), past.max()) if len(past) else [unknown]
            # With fewer rows than arms, the average of all is the better guess.
            if len(past) >= log.arms:
                self._teach(model, range(learned, len(past)), tried)
                learned = len(past)
            for rows in log.chunks(block, breadth(model)):
                # A model's prior may be far from these rewards, and a line may be drawn far out.
                means = self._means(model, rows).clip(*extremes) if learned else np.empty(log.arms)
                means[..., ~tried] = usual
                yield rows, np.broadcast_to(means, (rows.stop - rows.start, log.arms))

    def _teach(self, model: Model, block: range, tried: np.ndarray) -> None:
        """Let `model` learn from `block`, and mark the arms that it has seen in `tried`."""
        log, stream = self.log, self.log.stream(self.seed, "reward model")
        for rows in log.chunks(block):
            feedback = log.feedback(rows, stream)
            if self.weights is not None:
                feedback = replace(feedback, weight=log.column(self.weights, rows))
            model.update_many(feedback)
            tried[log.arm[rows] if self.weights is None else self.weights[rows].any()] = True

    @torch.no_grad()
    def _means(self, model: Model, rows: slice) -> np.ndarray:
        means = model.mean(self.log.observation(rows, self.log.steps(rows)))[..., 0, :]
        if means.sum().isnan():
            raise InputError(f"The reward model, {type(model).__name__}, predicts NaN.")
        return means.double().cpu().numpy()

    def _schedule(self) -> Iterator[range]:
        rows = len(self.log)
        halves = {rows >> times for times in range(rows.bit_length())}
        return itertools.starmap(range, itertools.pairwise(sorted({0, self.cut, *halves})))
