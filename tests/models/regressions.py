"""Drive linear and logistic models by hand, and solve their regressions in exact arithmetic."""

from fractions import Fraction

import numpy as np
import torch

import torchbandit as tb
from tests.core.by_hand import column, decisions, draws, ready, tensor


def seen(x=None, z=None, step=1):
    """Return one run's observation: x is `(features,)` and z `(arms, arm_features)`."""
    x, z = (None if part is None else tensor(part)[None] for part in (x, z))
    return tb.Observation(torch.as_tensor(step), x, arm_context=z)


def rows(arms, rewards, x=None, z=None, weights=None):
    """Return the feedback on several decisions of one run."""
    steps, count = decisions(len(arms)), len(arms)
    x, z = (None if part is None else tensor(part)[:, None] for part in (x, z))
    return tb.Feedback(
        tb.Observation(steps, x, arm_context=z),
        column(arms, torch.int64)[:, None],
        column(rewards)[:, None],
        draws(1, steps),
        weight=column(np.ones(count) if weights is None else weights)[:, None],
    )


def taught(model, feedback, arms=3, at_once=False, **problem):
    """Return `model` with one run, after `feedback`."""
    parts = feedback.observation.context, feedback.observation.arm_context
    features, arm_features = (0 if part is None else part.shape[-1] for part in parts)
    ready(model, 1, arms, features=features, arm_features=arm_features, **problem)
    (model.update_many if at_once else model.update_in_turn)(feedback)
    return model


def exact(gram, moment, query):
    """Return q·A⁻¹b and sqrt(q·A⁻¹q) for a matrix A and vectors b and q, without rounding."""
    table = [
        [Fraction(x) for x in (*row, b, q)] for row, b, q in zip(gram, moment, query, strict=True)
    ]
    for i in range(len(table)):
        pivot = table[i] = [x / table[i][i] for x in table[i]]
        for j in set(range(len(table))) - {i}:
            table[j] = [x - table[j][i] * y for x, y in zip(table[j], pivot, strict=True)]
    mean, variance = (
        float(sum(Fraction(q) * row[k] for q, row in zip(query, table, strict=True)))
        for k in (-2, -1)
    )
    return mean, variance**0.5


def exact_ridge(x, y, query, ridge=1):
    """Do as `exact` for the ridge regression of y on x, which hold whole numbers."""
    x, y = (np.asarray(values).astype(np.int64).astype(object) for values in (x, y))
    gram = x.T @ x + np.eye(x.shape[1], dtype=int).astype(object) * Fraction(ridge)
    return exact(gram, x.T @ y, [int(q) for q in query])


def people(count, rng, ticks=1):
    """Return ages, incomes, Unix times with so many `ticks` a second, and rewards for them."""
    age, income = rng.integers(18, 90, count), rng.lognormal(10.8, 0.6, count).round()
    seconds = np.sort(rng.integers(0, 3 * 10**7, count))
    reward = (age + income / 1000 + seconds / 10**6 + rng.normal(0, 10, count)).round()
    return np.column_stack([age, income, (1.7e9 + seconds) * ticks]), reward
