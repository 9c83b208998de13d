"""The linear model against ridge regression, solved from all rows at once."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.core.by_hand import (
    assert_close,
    assert_mean,
    assert_normal,
    assert_same,
    decisions,
    draws,
    ready,
    snapshot,
    tensor,
)
from tests.models.regressions import exact_ridge, people, rows, seen, taught
from torchbandit.core.resizing import resized
from torchbandit.engine.block import Block
from torchbandit.engine.plan import choose_loop
from torchbandit.engine.setup import Setup
from torchbandit.models import Linear, Logistic

ARMS = 3
KINDS = ["per_arm", "shared", "both"]
BOTH_WAYS = pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once"])


def history(count, seed=0, features=2, arm_features=2):
    """Return arms, rewards from 0 to 1, contexts and features of arms."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(count, features)), rng.normal(size=(count, ARMS, arm_features))
    return rng.integers(ARMS, size=count), rng.random(count), x, z


def joint_row(kind, intercept, arm, x, z):
    """Return a row of the one regression that has all arms' weights side by side."""
    one = [1.0] * intercept
    own = np.outer(np.arange(ARMS) == arm, [*one, *x]).ravel()
    return np.array([*own] * (kind != "shared") + [*one, *z[arm]] * (kind != "per_arm"))


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(
    weights=st.lists(st.sampled_from([0, 0.3, 1, 1, 2]), min_size=1, max_size=20),
    ridge=st.sampled_from([0.01, 1, 30]),
    discount=st.sampled_from([None, 1, 0.9, 0.1]),
    intercept=st.booleans(),
    at_once=st.booleans(),
)
def test_it_is_weighted_ridge_regression(kind, weights, ridge, discount, intercept, at_once):
    arms, rewards, x, z = history(len(weights), seed=len(weights))
    model = Linear(ridge, intercept, noise=2, discount=discount, weights=kind)
    taught(model, rows(arms, rewards, x, z, weights), at_once=at_once)

    design = np.array([joint_row(kind, intercept, *row) for row in zip(arms, x, z, strict=True)])
    later = [np.count_nonzero(weights[row + 1 :]) for row in range(len(weights))]
    weighted = design.T * weights * float(discount or 1) ** np.array(later)
    inverse = np.linalg.inv(weighted @ design + ridge * np.eye(design.shape[1]))
    theta = inverse @ weighted @ rewards
    asked = np.array([joint_row(kind, intercept, arm, x[0], z[0] + 1) for arm in range(ARMS)])
    now = seen(x[0], z[0] + 1)
    assert_close(model.mean(now)[0], asked @ theta, 1e-9)
    assert_close(model.mean_and_width(now)[0][0], asked @ theta, 1e-9)
    assert_close(model.width(now)[0], 2 * np.sqrt(np.diag(asked @ inverse @ asked.T)), 1e-9)
    loss = ridge * theta @ theta
    loss += (weights * float(discount or 1) ** np.array(later)) @ (rewards - design @ theta) ** 2
    assert_close(model._fit.loss.sum(), loss, 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_draws_have_the_covariance_of_the_posterior(kind):
    arms, rewards, x, z = history(6)
    model = taught(Linear(2, noise=3, weights=kind), rows(arms, rewards, x, z))
    design = np.array([joint_row(kind, True, *row) for row in zip(arms, x, z, strict=True)])
    inverse = np.linalg.inv(design.T @ design + 2 * np.eye(design.shape[1]))
    asked = np.array([joint_row(kind, True, arm, x[0], z[1]) for arm in range(ARMS)])
    drawn = model.draw(seen(x[0], z[1]), draws(1).repeated(20_000))[:, 0]
    for mix in np.array([[1, 0, 0], [0, 0, 1], [1, -1, 0], [1, 1, 1]]):
        row = mix @ asked
        mean, deviation = row @ inverse @ design.T @ rewards, 3 * math.sqrt(row @ inverse @ row)
        assert_normal(drawn @ tensor(mix), mean, deviation)


@BOTH_WAYS
@pytest.mark.parametrize(("ridge", "ticks"), [(1, 1), (1e-9, 1), (1, 2**30)])
def test_unscaled_columns_lose_no_digits(at_once, ridge, ticks):
    """The last case is about nanoseconds. The first rows are the hardest."""
    x, y = people(300, np.random.default_rng(0), ticks)
    for count in (2, 5, 300):
        feedback = rows([0] * count, y[:count], x[:count])
        model = taught(Linear(ridge, intercept=False), feedback, 1, at_once)
        found = torch.cat(model.mean_and_width(seen(x[-1])), -1)[0]
        assert_close(found / tensor(exact_ridge(x[:count], y[:count], x[-1], ridge)), [1, 1], 1e-8)


class People(tb.Environment):
    """One arm, whose contexts and rewards are the rows of a table, in order."""

    def __init__(self, x, y):
        super().__init__(1, "real", features=x.shape[1])
        self.register_buffer("x", tensor(x))
        self.register_buffer("y", tensor(y)[:, None])

    def observe(self, step, random):
        return tb.Observation(step, self.x[(step - 1).expand(self.problem.runs)])

    def expected_rewards(self, observation):
        return self.y[(observation.step - 1).expand(self.problem.runs)]

    def forward(self, observation, arm, random):
        return self.expected_rewards(observation)


def test_a_million_updates_with_unscaled_columns_match_exact_ridge_regression():
    x, y = people(10**6, np.random.default_rng(0))
    policy = tb.policies.lin_ucb(model=Linear(ridge=1))
    setup = Setup(People(x, y), policy, 2, len(y), 0, torch.device("cpu"))
    loop = choose_loop(setup, compile=True)
    block = Block(setup, loop.layout, compiled=True)
    loop.advance(block, 0, len(y), None)
    query = [40, 50_000, 1.71e9]
    expected = exact_ridge(np.column_stack([np.ones(len(y)), x]), y, [1, *query])
    now = tb.Observation(block.step, tensor(query).expand(loop.layout.size, -1))
    found = torch.cat(block.policy.model.mean_and_width(now), -1)[0]
    assert_close(found / tensor(expected), [1, 1], 1e-10)


def test_an_arm_with_one_reward_and_an_unseen_one_have_finite_scores():
    policy = tb.policies.lin_ucb(c=1, model=Linear(ridge=1, intercept=False))
    taught(policy, rows([0], [1], [[1]]), arms=2)
    assert_close(policy(seen([1])).scores, [[0.5 + math.sqrt(0.5), 1]], 1e-10)


def test_the_posterior_narrows():
    model = taught(Linear(1, False, noise=1), rows([0] * 99, [1] * 99, [[1]] * 99), arms=1)
    assert_normal(model.draw(seen([1]), draws(1).repeated(20_000)), 0.99, 0.1)


def test_forgetting_ages_the_arms_that_were_not_pulled():
    model = taught(Linear(1, False, discount=0.5), rows([0, 1, 1], [1] * 3, [[1]] * 3), arms=2)
    assert_close(model.mean(seen([1])), [[0.25 / 1.25, 1.5 / 2.5]], 1e-10)


@BOTH_WAYS
def test_what_is_long_forgotten_leaves_the_prior(at_once):
    count = 200
    feedback = rows([0] + [1] * count, [1] * (count + 1), [[1]] * (count + 1))
    model = taught(Linear(4, False, discount=0.001), feedback, 2, at_once)
    mean, width = model.mean_and_width(seen([1]))
    assert_close(mean, [[0, 1 / (1 + 4 * 0.999)]], 1e-9)
    assert_close(width[0, 0], 0.5, 1e-9)


@pytest.mark.parametrize("model", [Linear, Logistic])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [3, 100])
def test_a_context_has_the_same_scores_alone_and_among_others(model, kind, count):
    """Three is also the number of runs, arms and features."""
    model = ready(model(weights=kind), 3, 3, features=3, arm_features=3, rewards="bounded")
    random = draws(3, decisions(count))
    x, z = random.normal(3), random.normal(9).unflatten(-1, (3, 3))
    batch = tb.Observation(decisions(count), x, arm_context=z)
    model.update_many(tb.Feedback(batch, (random.uniform() * 3).long(), random.uniform(), random))
    together = model.mean(batch), model.width(batch), model.draw(batch, draws(3, batch.step))
    for index in (0, count - 1):
        one = batch.decision(index)
        alone = model.mean(one), model.width(one), model.draw(one, draws(3, index + 1))
        for found, expected in zip(together, alone, strict=True):
            assert_close(found[index], expected, 1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("discount", [None, 0.9])
def test_the_default_learns_many_rows_as_it_learns_them_in_turn(kind, discount):
    arms, rewards, x, z = history(40)
    x[:30, 0], weights = 7, np.arange(40) % 3
    feedback = rows(arms, rewards, x, z, weights)
    models = [
        taught(Linear(discount=discount, weights=kind), feedback, at_once=way) for way in (0, 1)
    ]
    torch.testing.assert_close(*map(snapshot, models), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-40, 1e6])
def test_the_default_does_not_notice_units_or_offsets(kind, scale):
    arms, rewards, x, z = history(40)
    found = []
    for unit, offset in ((1, 0), (scale, 1000)):
        u, v = (x + offset) * [unit, -1 / unit], (z - offset) * [1 / unit, unit]
        model = taught(Linear(weights=kind), rows(arms, (rewards + offset) * unit, u, v))
        now = seen(u[3], v[4], step=41)
        scores = model.mean(now), model.width(now) + offset * unit
        found.append(torch.cat(scores) / unit - offset)
    assert_close(*found, 1e-8)


@pytest.mark.parametrize("ridge", [None, 1e-12])
@pytest.mark.parametrize("columns", ["one", "constant", "duplicated", "zero", "one-hot"])
def test_columns_that_add_nothing_do_no_harm(ridge, columns):
    t = np.random.default_rng(0).normal(size=2000)
    extra = {
        "one": [],
        "constant": [t * 0 + 1e9],
        "duplicated": [t, t],
        "zero": [t * 0],
        "one-hot": [t > 0, t <= 0],
    }
    x = np.column_stack([t, *extra[columns]])
    model = taught(Linear(ridge), rows([0] * len(t), 3 * t + 5, x), 1, at_once=True)
    for row in (-1, -2, -3):
        mean, width = model.mean_and_width(seen(x[row]))
        assert abs(mean.item() - (3 * t[row] + 5)) < (1e-6 if ridge else 0.02)
        assert 0 < width.item() < 0.2


def test_the_default_finds_the_noise_of_each_arm():
    rng, count = np.random.default_rng(0), 20_000
    arms, x = np.arange(count) % 2, rng.normal(size=(count, 2))
    feedback = rows(arms, x @ [1, -1] + rng.normal(size=count) * (1 + 2 * arms), x)
    models = [taught(Linear(noise=noise), feedback, 2, at_once=True) for noise in (None, 1)]
    estimated, unit = (model.width(seen([0, 0], step=count)) for model in models)
    # The quiet arm gets that of both together.
    assert_close(estimated / unit, [[math.sqrt((1 + 9) / 2), 3]], 0.03)


def test_the_default_draws_around_the_mean():
    model = taught(Linear(), rows(*history(30)[:3]))
    now = seen([1, 2], step=31)
    drawn = model.draw(now, draws(1).repeated(10_000))[:, 0, 0]
    assert_mean(drawn, model.mean(now)[0, 0].item(), drawn.std().item())


@pytest.mark.parametrize("ridge", [None, 1])
def test_arms_that_had_the_same_rewards_in_another_order_tie(ridge):
    rewards = np.random.default_rng(0).random(20)
    feedback = rows([0] * 20 + [1] * 20 + [2] * 20, [*rewards, *rewards[::-1], *sorted(rewards)])
    for scores in taught(Linear(ridge), feedback).mean_and_width(seen(step=61)):
        assert len(set(scores[0].tolist())) == 1


@pytest.mark.parametrize("model", [Linear, Logistic])
def test_changing_the_arms_leaves_the_others_as_they_were(model):
    old = taught(model(ridge=1), rows(*history(20)[:3]), rewards="bounded")
    now = seen([1, 2])
    new, fresh = resized(old, [0, 2, None]), ready(model(ridge=1), features=2, rewards="bounded")
    for before, after, prior in zip(
        *(m.mean_and_width(now) for m in (old, new, fresh)), strict=True
    ):
        assert_close(after[0], [before[0, 0], before[0, 2], prior[0, 0]], 1e-10)


@pytest.mark.parametrize("model", [Linear, Logistic])
def test_a_reward_out_of_bounds_is_refused_and_changes_nothing(model):
    model = taught(model(discount=0.9), rows([0, 1], [0, 1], [[1], [2]]), rewards="binary")
    before = snapshot(model)
    with pytest.raises(tb.InputError, match="from 0 to 1 here, not 7"):
        model.update_in_turn(rows([0], [7], [[3]]))
    assert_same(snapshot(model), before)


@pytest.mark.parametrize(
    ("options", "sizes", "words"),
    [
        ({"ridge": 0}, {}, "ridge must be at least 1e-30"),
        ({"discount": 0}, {}, "discount must be at least 0.001"),
        ({"weights": "each"}, {}, "weights must be one of auto, per_arm, shared, both"),
        ({"weights": "shared"}, {"features": 2}, "needs features of each arm"),
        ({"intercept": False}, {}, "without an intercept needs a context"),
        ({}, {"features": 50_000}, "55.9 GiB in each run.*column of ids"),
    ],
)
def test_what_cannot_work_is_refused(options, sizes, words):
    with pytest.raises(tb.InputError, match=words):
        ready(Linear(**options), **sizes)


def test_a_context_of_the_wrong_size_is_refused():
    with pytest.raises(tb.InputError, match=r"context must have shape \(1, 2\) here, not shape"):
        ready(Linear(), features=2).mean(seen([1, 2, 3]))


def test_too_many_runs_are_refused_before_their_state_is_made():
    with pytest.raises(tb.InputError, match="GB of memory"):
        tb.simulate(tb.envs.Linear(10, 300), tb.policies.lin_ucb(), runs=10**7)
