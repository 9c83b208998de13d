"""Policies over linear and logistic models, in whole simulations."""

from pathlib import Path

import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_wine

import torchbandit as tb
from tests.core.by_hand import STANDARD_ERRORS, assert_close, feedback, observe, ready, tensor
from torchbandit.models import Linear, Logistic, Tabular
from torchbandit.policies import (
    EpsilonGreedy,
    Softmax,
    SquareCB,
    lin_ts,
    lin_ucb,
    logistic_ts,
    logistic_ucb,
)

SHUTTLE = Path(__file__).parents[3] / "shared" / "data" / "statlog_shuttle.csv.gz"
DEFAULTS = [lin_ucb, lin_ts, logistic_ucb, logistic_ts, SquareCB]


def summary(env, policy, runs, steps, compile=False):
    return tb.simulate(env, policy, runs, steps, compile=compile).summary[0]


class Segments(tb.Environment):
    """Each step shows one of a few contexts. An arm pays 1 with its chance there, or else 0.

    An arm that is `steady` pays its chance itself.
    """

    def __init__(self, contexts, chances, steady=-1):
        super().__init__(len(chances[0]), "bounded", features=len(contexts[0]))
        self.register_buffer("contexts", tensor(contexts))
        self.register_buffer("chances", tensor(chances))
        self.steady = steady

    def _segment(self, step):
        return (step % len(self.contexts)).expand(self.problem.runs)

    def observe(self, step, random):
        return tb.Observation(step, self.contexts[self._segment(step)])

    def expected_rewards(self, observation):
        return self.chances[self._segment(observation.step)]

    def forward(self, observation, arm, random):
        chance = tb.arms.take(self.expected_rewards(observation), arm)
        return chance.where(arm == self.steady, (random.uniform() < chance).double())


def test_lin_ucb_earns_what_other_libraries_do_on_digits():
    found = summary(tb.envs.Digits(), lin_ucb(1, Linear(1, intercept=False)), 16, 1797, True)
    assert abs(found["mean_reward"] - 0.790) < 3 * found["mean_reward_se"]


@pytest.mark.skipif(not SHUTTLE.exists(), reason="The Shuttle data are not in ../shared/data.")
def test_lin_ucb_has_the_known_regret_on_shuttle():
    env = tb.envs.Dataset(SHUTTLE, "label", scaling="unit_norm")
    found = summary(env, lin_ucb(1, Linear(1, intercept=False)), 20, 10_000, True)
    assert abs(found["regret"] - 985) < STANDARD_ERRORS * 32 / 20**0.5


@pytest.mark.parametrize("policy", [lin_ucb, lin_ts])
def test_the_defaults_do_well_on_digits(policy):
    assert summary(tb.envs.Digits(), policy(), 32, 1797, True)["mean_reward"] > 0.83


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_defaults_beat_ignoring_the_context_on_unscaled_data(load):
    env = tb.envs.Dataset(*load(return_X_y=True), scaling="none")
    blind = summary(env, EpsilonGreedy(), 8, 150)["mean_reward"]
    for policy in DEFAULTS:
        assert summary(env, policy(), 8, 150)["mean_reward"] > blind + 0.15, policy


@pytest.mark.parametrize("policy", [lin_ucb, lin_ts, SquareCB])
def test_other_units_of_rewards_and_features_change_no_choice(policy):
    x, labels = load_wine(return_X_y=True)
    rewards = (torch.eye(3) * 1024 - 5000).tolist()
    plain = tb.envs.Dataset(x, labels, "none")
    other = tb.envs.Dataset(x * 1e-6 + 3, labels, "none", rewards=rewards)
    rates = [summary(env, policy(), 4, 100)["optimal_rate"] for env in (plain, other)]
    assert rates[0] == rates[1]


@pytest.mark.parametrize("policy", DEFAULTS)
def test_a_context_of_zeros_does_not_stop_learning(policy):
    result = tb.simulate(Segments([[0, 0]], [[0, 0, 1]]), policy(), 20, 100, compile=False)
    assert result.optimal_rate[-20:].mean() > 0.9


@pytest.mark.parametrize("policy", [lin_ucb, lin_ts])
def test_an_arm_that_always_pays_the_same_does_not_end_exploration(policy):
    """Three runs in ten start with a 0 from the better arm."""
    env = Segments([[0]], [[0.5, 0.7]], steady=0)
    assert tb.simulate(env, policy(), 100, 500, compile=False).optimal_rate[-50:].mean() > 0.9


@pytest.mark.parametrize("policy", [lin_ucb, lin_ts])
def test_an_arm_that_is_busy_in_one_context_is_still_explored_in_another(policy):
    env = Segments(torch.eye(3), [[0.9, 0.1], [0.1, 0.9], [0.7, 0.5]])
    result = tb.simulate(env, policy(), 100, 20_000, compile=True)
    assert result.optimal_rate[-50:].mean() > 0.99


@pytest.mark.parametrize(
    ("policy", "env"),
    [
        (lin_ts(Linear(discount=0.99)), tb.envs.Linear(3, 2, 2, noise=0.3)),
        (lin_ucb(model=Linear(ridge=2)), tb.envs.Linear(3, 0, 2, noise=0.3)),
        (EpsilonGreedy(model=Logistic(discount=0.99)), tb.envs.Logistic(3, 2, 2)),
        (SquareCB(model=Tabular()), tb.envs.Gaussian(3)),
    ],
    ids=["hybrid", "shared", "hybrid logistic", "tabular square_cb"],
)
def test_other_pairs_of_policy_and_model_pass_the_checks(policy, env):
    assert tb.check_policy(policy, env, compile=False, steps=100).skipped == ["compiled"]


@pytest.mark.parametrize("policy", [EpsilonGreedy, Softmax])
@pytest.mark.parametrize("model", [Linear, Logistic])
def test_simple_policies_use_the_context_through_their_model(policy, model):
    env = Segments([[0], [1]], [[0, 1], [1, 0]])
    result = tb.simulate(env, policy(model=model()), 20, 100, compile=False)
    assert result.optimal_rate[-20:].mean() > 0.8


def square_cb(paid, **problem):
    policy = ready(SquareCB(gamma=2, exponent=0.5, model=Tabular()), arms=len(paid), **problem)
    for arm, reward in enumerate(paid):
        policy.update(feedback(arm, reward))
    return policy


def test_square_cb_weights_arms_by_their_inverse_gaps():
    policy = square_cb([0.25, 1, 0.5], rewards="bounded")
    low, middle = 1 / (3 + 8 * 0.75), 1 / (3 + 8 * 0.5)
    assert_close(policy(observe(16)).probabilities(), [[low, 1 - low - middle, middle]])
    low = 1 / (2 + 8 * 0.25)
    assert_close(policy(observe(16, [[1, 0, 1]])).probabilities(), [[low, 0, 1 - low]])


def test_square_cb_measures_gaps_in_the_range_of_the_rewards_and_splits_ties():
    low = 1 / (3 + 8)
    found = square_cb([500, -100, 500])(observe(16)).probabilities()
    assert_close(found, [[(1 - low) / 2, low, (1 - low) / 2]])
