"""Assumed-density filtering of logistic scores, as rows for a ridge regression.

A row is a target and a weight, side by side on the last axis. All else is a column.
"""

import math
from functools import partial

import torch
from torch import Tensor

from torchbandit.core.host import where_needed

# Beyond these log-odds p (1 - p) would round to 0.
LARGEST_LOG_ODDS = 30.0
# A weight of up to 2^8 then at most doubles from one stage to the next.
STAGES = 8
# `rows_in_turn` has converged once no score or variance changes by more.
TOLERANCE = 1e-10


def row(score: Tensor, variance: Tensor, success: Tensor, weight: Tensor) -> Tensor:
    """Return the row that tells a score with this mean and `variance` of a `success`, 0 to 1."""
    heavy = (weight > 1).to(score.device).expand_as(score)
    in_stages = partial(_row_in_stages, score, variance, success, weight)
    return where_needed(heavy, in_stages, _row(score, variance, success, weight))


def rows_in_turn(scores: Tensor, covariance: Tensor, successes: Tensor, weights: Tensor) -> Tensor:
    """Do as `row` for `(runs, decisions, 1)`, where each score has learned from the rows before it.

    Given the rows, one Cholesky factor gives all those scores. So guess the rows and repeat: each
    round makes at least one more of them exact, and a handful mostly settles all.
    """
    variances = covariance.diagonal(0, -2, -1).unsqueeze(-1)
    moments = prior = torch.cat([scores, variances], -1)
    identity = torch.eye(scores.shape[-2], dtype=scores.dtype, device=scores.device)
    for _ in range(scores.shape[-2]):
        rows = row(moments[..., :1], moments[..., 1:], successes, weights)
        root = rows[..., 1:].sqrt()
        scaled = root * covariance
        factor = torch.linalg.cholesky(torch.addcmul(identity, scaled, root.mT))
        both = torch.cat([root * (rows[..., :1] - scores), scaled], -1)
        both = torch.linalg.solve_triangular(factor, both, upper=False)
        surprises, gains = both[..., :1], both[..., 1:].triu(1).mT
        changes = torch.cat([gains @ surprises, -gains.square().sum(-1, keepdim=True)], -1)
        before, moments = moments, prior + changes
        if (moments - before).abs().max() < TOLERANCE:
            break
    return rows


def _row(score: Tensor, variance: Tensor, success: Tensor, weight: Tensor) -> Tensor:
    """Return the target and the weight of the row that takes the filter's step, `(..., 2)`."""
    damping = damping_of(variance)
    chance = torch.sigmoid((score * damping).clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    slope = damping * chance * (1 - chance)
    curvature = damping * slope
    target = torch.addcdiv(score, success - chance, slope)
    return torch.cat([target, weight * curvature / (1 - variance * curvature)], -1)


def _row_in_stages(score: Tensor, variance: Tensor, success: Tensor, weight: Tensor) -> Tensor:
    """Do as `_row` in steps of growing weight. One step of a weight above 1 could overshoot."""
    growth, taken = (weight.clamp(min=1).log() / STAGES).exp(), torch.ones_like(score)
    part, total, precision = taken, torch.zeros_like(score), torch.zeros_like(score)
    for _ in range(STAGES + 1):
        target, added = _row(score, variance, success, part).split_with_sizes([1, 1], -1)
        total, precision = total + added * target, precision + added
        variance = variance / (1 + variance * added)
        score = score + variance * added * (target - score)
        part, taken = taken * (growth - 1), taken * growth
    return torch.cat([total / precision, precision], -1)


def damping_of(variance: Tensor) -> Tensor:
    """Return κ: the mean of sigmoid(score) is close to sigmoid(κ m)."""
    return (variance * (math.pi / 8) + 1).rsqrt()
