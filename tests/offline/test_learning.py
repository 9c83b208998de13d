"""What policies and reward models get to see, and replay."""

import numpy as np
import pytest
import torch

import torchbandit as tb
from benchmarks import offline_logs as logs
from tests.checks.shipped import EVERY_POLICY
from torchbandit.offline import evaluate
from torchbandit.offline import log as log_module


def test_a_learner_is_trained_on_the_earlier_rows_and_frozen():
    arm = np.arange(400) % 2
    # Arm 0 pays in the first quarter. From then on it pays every fourth time, and arm 1 always.
    reward = np.where(np.arange(400) < 100, arm == 0, (arm == 1) | (np.arange(400) % 8 == 4))
    log, greedy = {"arm": arm, "reward": reward, "propensity": [0.5] * 400}, tb.policies.greedy()
    result = evaluate(log, {"greedy": greedy, "uniform": tb.policies.Uniform()}, train=0.25)
    assert result.scores["greedy"].rows == range(100, 400)
    assert result["greedy", "ips"].value == pytest.approx(38 / 150)
    assert result["greedy", "ips"].effective_rows == 150
    assert result.scores["uniform"].rows == range(400)
    assert result["uniform", "ips"].value == reward.mean()
    assert "problem" not in vars(greedy)


@pytest.mark.parametrize("per_arm", [True, False])
def test_a_reward_model_sees_only_earlier_rows(per_arm, monkeypatch):
    monkeypatch.setattr(log_module, "CHUNK_VALUES", 200)
    gaps = []

    class Spy(tb.Model):
        latest = 0

        def update(self, feedback):
            assert feedback.observation.context[0, 0] == self.latest + 1
            self.latest += 1

        def mean(self, observation):
            gaps.append(observation.context.min() - self.latest)
            return torch.zeros(1, self.problem.arms)

    log = logs.fixed(0, rows=300).log | {"context": np.arange(1, 301)}
    evaluate(log | {"target": np.full((300, 5) if per_arm else 300, 0.2)}, reward_model=Spy())
    assert min(gaps) == 1


def test_chunks_change_nothing(monkeypatch):
    log, policies = logs.contextual(0, rows=200).log, [tb.policies.lin_ucb(), tb.policies.Uniform()]
    whole = evaluate(log, policies, estimators=["ips", "dr"]).estimates
    monkeypatch.setattr(log_module, "CHUNK_VALUES", 100)
    pieces = evaluate(log, policies, estimators=["ips", "dr"]).estimates
    np.testing.assert_allclose([e[2:] for e in pieces], [e[2:] for e in whole])


def test_a_frozen_posterior_has_its_true_probabilities():
    # Beta(2, 1) beats Beta(1, 2) five times in six.
    log = {"arm": [0, 1, 0, 1], "reward": [1, 0, 1, 0], "propensity": [0.5] * 4}
    assert evaluate(log, tb.policies.Thompson())["ips"].value == pytest.approx(5 / 6, abs=0.005)


def test_context_pays():
    log, means = logs.contextual(0, rows=4000)
    policies = {"lin_ucb": tb.policies.lin_ucb(), "ucb": tb.policies.UCB()}
    result = evaluate(log, policies, estimators=["dr"])
    assert result["lin_ucb", "dr"].value == pytest.approx(means.max(1).mean(), abs=0.04)
    assert "lin_ucb is clearly ahead" in str(result)


def test_features_of_each_arm_pay():
    rng = np.random.default_rng(0)
    features, arm = rng.normal(size=(600, 3, 2)), rng.integers(3, size=600)
    log = {"arm": arm, "reward": features[np.arange(600), arm, 1], "arm_context": features}
    result = evaluate(log, tb.policies.lin_ucb(), propensities="uniform", estimators=["dr"])
    assert result["dr"].value == pytest.approx(features[300:, :, 1].max(1).mean(), abs=0.02)


@pytest.mark.parametrize(
    "policy", [tb.policies.EpsilonGreedy(), tb.policies.Exp3(), tb.policies.Uniform()]
)
def test_replay_on_a_skewed_log_earns_what_the_policy_would_live(policy):
    result = evaluate(logs.fixed(0, rows=200_000).log, policy, estimators=["replay"], steps=80)
    env = tb.envs.Bernoulli(means=logs.MEANS.tolist())
    live = tb.simulate(env, policy, runs=2000, steps=80, compile=False).reward
    [curve] = result.curves.values()
    assert curve["step"].tolist() == list(range(1, 81))
    for step in (20, 80):
        assert curve["low"][step - 1] < live[:step].mean() < curve["high"][step - 1]
    assert curve["high"][-1] - curve["low"][-1] < 0.035


def test_replay_allows_for_luck_in_learning():
    """A greedy learner stays with the first arm that pays, so learners differ widely."""
    policy, env = tb.policies.greedy(), tb.envs.Bernoulli(means=logs.MEANS.tolist())
    live = tb.simulate(env, policy, runs=2000, steps=60, compile=False).reward.mean()
    found = [
        evaluate(
            logs.fixed(seed, rows=6000).log, policy, estimators=["replay"], steps=60, seed=seed
        )
        for seed in range(20)
    ]
    assert sum(each["replay"].low <= live <= each["replay"].high for each in found) >= 18
    alone = evaluate(logs.fixed(0).log, policy, estimators=["replay"])
    assert "room for 1 learner" in str(alone)


def test_the_seed_decides_and_the_global_generator_is_left_alone():
    log, before = logs.fixed(0, rows=200).log, torch.get_rng_state()
    first, again, other = (
        evaluate(log, tb.policies.Softmax(), seed=s).estimates for s in (1, 1, 2)
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", EVERY_POLICY)
def test_every_policy_can_be_scored(name):
    result = evaluate(
        logs.contextual(0, rows=12).log,
        EVERY_POLICY[name](),
        estimators=["ips", "replay"],
        steps=10,
    )
    assert result["ips"].low <= result["ips"].value <= result["ips"].high
