"""Environments with features, against their definitions."""

import math
from statistics import NormalDist

import pytest
import torch

import torchbandit as tb
from tests.core.by_hand import (
    assert_close,
    assert_frequencies,
    assert_mean,
    assert_normal,
    assert_same,
    assert_uncorrelated,
    decisions,
    draws,
    tensor,
)
from tests.envs.test_envs import started
from torchbandit.envs import Linear, Logistic, Nonlinear, Wheel

RUNS = 20_000
# Runs, arms and both kinds of features are the same number, so that no axis can hide a mistake.
SQUARE = {"arms": 3, "features": 3, "arm_features": 3}


def seen(env, step=1):
    return env.observe(torch.as_tensor(step), draws(env.problem.runs, step))


def score(env, observation, run, arm):
    pairs = (
        (env.weights[run, arm], observation.context[run]),
        (env.shared_weights[run], observation.arm_context[run, arm]),
    )
    return sum(float(w * x) for both in pairs for w, x in zip(*both, strict=True))


@pytest.mark.parametrize(
    ("env", "mean"),
    [
        (Linear(**SQUARE), lambda m: m),
        (Nonlinear(**SQUARE), lambda m: m * m),
        (Nonlinear(**SQUARE, curve="cosine"), lambda m: math.cos(2 * m)),
        (Logistic(**SQUARE, center=-1, spread=3), lambda m: 1 / (1 + math.exp(1 - 3 * m))),
    ],
)
def test_means_follow_the_formula(env, mean):
    observation = seen(started(env, 3))
    expected = [[mean(score(env, observation, run, arm)) for arm in range(3)] for run in range(3)]
    assert_close(env.expected_rewards(observation), expected)


@pytest.mark.parametrize("kind", [Linear, Nonlinear])
@pytest.mark.parametrize("step", [1, decisions(3)])
@pytest.mark.parametrize("fixed", [False, True])
def test_without_noise_an_arm_pays_its_mean(kind, step, fixed):
    env = started(kind(**SQUARE, noise=0, fixed_arms=fixed), 3)
    observation = seen(env, step)
    means = env.expected_rewards(observation)
    arm = torch.tensor([[2], [0], [1]]).expand(*means.shape[:-1], 1)
    assert_close(env(observation, arm, draws(3, step)), means.gather(-1, arm))


def test_features_weights_and_noise_are_normal():
    env = started(Linear(2, features=3, arm_features=1, noise=0.5), RUNS)
    observation = seen(env)
    for features in (observation.context, observation.arm_context):
        assert_normal(features)
    for weights in (env.weights, env.shared_weights):
        assert_normal(weights, deviation=0.5)
    assert_uncorrelated(observation.context, seen(env, 2).context)
    assert_uncorrelated(env.weights[:, 0], env.weights[:, 1])
    reward = env(observation, torch.ones(RUNS, 1, dtype=torch.int64), draws(RUNS, 3))
    assert_normal(reward - env.expected_rewards(observation)[:, 1:], deviation=0.5)


def test_logistic_arms_pay_with_their_probability():
    env = started(Logistic(2, 4, center=-1), RUNS)
    observation = seen(env)
    chance = env.expected_rewards(observation)[:, :1]
    reward = env(observation, torch.zeros(RUNS, 1, dtype=torch.int64), draws(RUNS, 2))
    for group in (chance < 0.2, chance > 0.6):
        assert_mean((reward - chance)[group], 0, (chance * (1 - chance))[group].mean().sqrt())


def test_drift_moves_the_weights_by_its_share():
    env = started(Linear(2, features=3, arm_features=1, drift=0.2), RUNS)
    before = env.weights.clone(), env.shared_weights.clone()
    env.advance(draws(RUNS, 5))
    for old, new in zip(before, (env.weights, env.shared_weights), strict=True):
        assert_normal(new - old, deviation=0.2 / math.sqrt(4))


def test_fixed_arms_keep_their_features_and_have_a_best_one():
    env = started(Linear(4, features=0, arm_features=2, fixed_arms=True), 5)
    assert_same(seen(env, 1).arm_context, seen(env, 2).arm_context)
    assert env.problem.stationary
    for changing in ({"drift": 0.1}, {"features": 1}, {"fixed_arms": False}):
        options = {"features": 0, "arm_features": 2, "fixed_arms": True} | changing
        assert not Linear(**options).describe(1).stationary


def test_the_regret_of_guessing_between_two_linear_arms():
    """With one feature the gap is |x (θ - θ')|, of which a guess loses half."""
    result = tb.simulate(Linear(2, 1), tb.policies.Uniform(), 4000, 10, compile=False)
    size = 2 * NormalDist().pdf(0)
    expected = 10 * size * size * math.sqrt(2) / 2
    assert abs(result.regret[-1] - expected) < 4 * result.regret_se[-1]


def test_the_wheels_points_fill_the_disc_evenly():
    point = seen(started(Wheel(), RUNS)).context
    ring = (5 * point.square().sum(-1)).long()
    sector = (4 * (torch.atan2(point[:, 1], point[:, 0]) / math.pi + 1)).long()
    assert_frequencies(8 * ring + sector, [1 / 40] * 40)


@pytest.mark.parametrize(
    ("point", "prize"),
    [((0.4, 0.4), 1), ((0.4, -0.4), 2), ((-0.4, 0.4), 3), ((-0.4, -0.4), 4), ((0.3, 0.3), None)],
)
def test_the_wheels_prize_is_on_the_rim_in_its_quadrant(point, prize):
    env = started(Wheel(delta=0.5, safe=3, low=2, high=9, noise=0.1), 2000)
    observation = tb.Observation(torch.tensor(1), tensor([point] * 2000))
    means = [9 if arm == prize else 2 if arm else 3 for arm in range(5)]
    assert_close(env.expected_rewards(observation)[0], means)
    assert_normal(env(observation, torch.full((2000, 1), 2), draws(2000)), means[2], 0.1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Linear(features=0), "at least 1"),
        (lambda: Linear(arms=10**4, features=10**4), "too many"),
        (lambda: Linear(fixed_arms=True), "arm_features"),
        (lambda: Linear(features=2.5), "features must be a whole number"),
        (lambda: Logistic(spread=-1), "spread"),
        (lambda: Nonlinear(curve="cube"), "square, cosine"),
        (lambda: Wheel(delta=1.5), "delta"),
    ],
)
def test_bad_options(make, words):
    with pytest.raises(tb.InputError, match=words):
        make()
