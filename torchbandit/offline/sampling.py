"""Weigh the rows of a log for one policy."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from torchbandit.core.model import Model
from torchbandit.offline.estimators import Sample
from torchbandit.offline.log import Log
from torchbandit.offline.predictions import Predictions


def weighed(
    log: Log,
    probabilities: Callable[[slice], np.ndarray],
    start: int,
    predictions: Predictions | None,
) -> Sample:
    """Return the rows from `start` on, for a policy with the given `probabilities` of each arm."""
    weight, expected, residual = (np.empty(len(log) - start) for _ in range(3))
    blocks: Iterable[tuple[slice, np.ndarray | None]] = (
        ((rows, None) for rows in log.chunks(range(start, len(log))))
        if predictions is None
        else predictions
    )
    for rows, predicted in blocks:
        if rows.start < start:
            continue
        here, given = slice(rows.start - start, rows.stop - start), probabilities(rows)
        logged = np.arange(len(given)), log.arm[rows]
        weight[here] = given[logged] / log.propensity[rows]
        if predicted is not None:
            expected[here] = np.einsum("ra,ra->r", given, predicted)
            residual[here] = log.reward[rows] - predicted[logged]
    modelled = () if predictions is None else (expected, residual)
    return Sample(weight, log.reward[start:], log.bounds, *modelled)


def weighed_by_target(log: Log, target: np.ndarray, model: Model | None, seed: int) -> Sample:
    """Return all rows, for a policy of which only the logged arm's probability is known.

    Predictions per arm cannot be averaged over such a policy. So the model is told of one arm, and
    of each reward with its importance weight. It then predicts what the policy earns in a context.
    """
    weight = target / log.propensity
    if model is None:
        return Sample(weight, log.reward, log.bounds)
    merged = replace(log, labels=["any"], arm=np.zeros_like(log.arm), available=None)
    expected = np.empty(len(log))
    for rows, predicted in Predictions(model, merged, seed, weights=weight):
        expected[rows] = predicted[:, 0]
    return Sample(weight, log.reward, log.bounds, expected, log.reward - expected)
