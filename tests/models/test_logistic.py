"""The logistic model against a scalar filter, and against the posterior on a grid."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit

import torchbandit as tb
from tests.core.by_hand import assert_close, assert_normal, draws, ready, snapshot
from tests.models.regressions import rows, seen, taught
from torchbandit.models import Logistic


def clicks(count, weights, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, len(weights)))
    return x, (rng.random(count) < expit(x @ weights)).astype(float)


@pytest.mark.parametrize("kind", ["per_arm", "shared"])
def test_it_follows_the_filter_in_covariance_form(kind):
    x, rewards = clicks(30, [1, -2])
    mean, covariance = np.zeros(2), np.eye(2) / 0.5

    def score(row):
        m, v = row @ mean, row @ covariance @ row
        damping = 1 / math.sqrt(1 + math.pi * v / 8)
        return m, v, damping, expit(damping * m)

    for row, reward in zip(x, rewards, strict=True):
        (_, _, damping, p), gain = score(row), covariance @ row
        mean = mean + gain * damping * (reward - p)
        covariance = covariance - np.outer(gain, gain) * damping**2 * p * (1 - p)

    feedback = rows([0] * 30, rewards, x, x[:, None])
    model = taught(Logistic(0.5, False, weights=kind), feedback, 1, rewards="binary")
    (m, v, _, p), now = score(x[0]), seen(x[0], x[:1])
    assert_close(model.mean(now), [[p]], 1e-10)
    assert_close(model.width(now), [[max(expit(m + math.sqrt(v)) - p, 0)]], 1e-10)
    assert_normal(model.draw(now, draws(1).repeated(10_000)).logit(), m, math.sqrt(v))


def test_it_is_close_to_the_true_posterior():
    x, rewards = clicks(300, [1.5])
    model = taught(Logistic(1, False), rows([0] * 300, rewards, x), 1, rewards="binary")
    grid = np.linspace(-6, 6, 2001)
    density = expit(x * (2 * rewards[:, None] - 1) * grid).prod(0) * np.exp(-(grid**2) / 2)
    mean = np.average(grid, weights=density)
    deviation = math.sqrt(np.average((grid - mean) ** 2, weights=density))
    drawn = model.draw(seen([1]), draws(1).repeated(20_000)).logit()
    assert abs(drawn.mean() - mean) < 0.3 * deviation
    assert abs(drawn.std() / deviation - 1) < 0.15


def test_bounds_and_units_change_only_the_scale():
    x, rewards = clicks(30, [1, -2])
    plain = taught(Logistic(), rows([0] * 30, rewards, x), rewards="binary")
    moved = rows([0] * 30, rewards * 40 - 35, x * 1e6 + 1e9)
    wide = taught(Logistic(), moved, rewards="bounded", bounds=(-35, 5))
    mean, width = plain.mean_and_width(seen(x[0], step=31))
    found = wide.mean_and_width(seen(x[0] * 1e6 + 1e9, step=31))
    assert_close(torch.cat(found), torch.cat([mean * 40 - 35, width * 40]), 1e-9)


@pytest.mark.parametrize("ridge", [None, 1e-6])
def test_huge_features_that_separate_the_rewards_give_sure_answers(ridge):
    x = np.resize([1e9, -1e9, 1e12, -1e12], 100)[:, None]
    model = taught(Logistic(ridge), rows([0] * 100, x[:, 0] > 0, x), 1, rewards="binary")
    assert model.mean(seen([1e12])) > 0.9
    assert model.mean(seen([-1e12])) < 0.1


def test_a_reward_of_great_weight_counts_as_that_many():
    """One failure of weight 50 must not throw the estimate far past what 50 failures give."""
    heavy = taught(Logistic(0.1), rows([0, 0], [1, 0], weights=[5, 50]), 1, rewards="binary")
    assert 0.03 < heavy.mean(seen()).item() < 0.25


@pytest.mark.parametrize("kind", ["per_arm", "shared", "both"])
@pytest.mark.parametrize(("ridge", "scale"), [(None, 1), (0.1, 3), (1, 1e6)])
def test_many_rows_are_learned_as_they_are_in_turn(kind, ridge, scale):
    rng, (x, rewards) = np.random.default_rng(1), clicks(150, [1, -2])
    arms, z, weights = rng.integers(3, size=150), rng.normal(size=(150, 3, 2)), np.arange(150) % 4
    feedback = rows(arms, rewards, x * scale, z, weights)
    found = [
        taught(Logistic(ridge, weights=kind), feedback, at_once=at_once, rewards="binary")
        for at_once in (False, True)
    ]
    torch.testing.assert_close(*map(snapshot, found), rtol=1e-6, atol=1e-8)


def test_unbounded_rewards_are_refused():
    with pytest.raises(tb.InputError, match=r"between known bounds.*lin_ucb"):
        ready(Logistic(), features=2)
