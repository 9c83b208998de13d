"""The neural policies in simulations and live."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import torchbandit as tb
from tests.experiments.interrupting import LENGTH, Rounds, without_figures
from tests.models.test_neural import ARMS, convolutional, history, smooth, started, trained
from torchbandit.checks.trial import Trial
from torchbandit.engine.setup import Layout, Setup
from torchbandit.models import Ensemble, Neural, NeuralLinear
from torchbandit.models.neural.networks import Networks
from torchbandit.policies import PolicyGradient, ensemble, neural_linear, neural_ts, neural_ucb

POLICIES = {
    "neural_ucb": lambda **options: neural_ucb(model=Neural(**options)),
    "neural_ts": lambda **options: neural_ts(Neural(**options)),
    "neural_linear": lambda **options: neural_linear(NeuralLinear(**options)),
    "ensemble": lambda **options: ensemble(Ensemble(**options)),
    "policy_gradient": PolicyGradient,
}
every_policy = pytest.mark.parametrize("make", POLICIES.values(), ids=POLICIES)


class Nothing(nn.Module):
    """Leaves each arm with its intercept alone."""

    def __init__(self, inputs):
        super().__init__()

    def forward(self, x):
        return x[:, :1] * 0


def test_a_convolutional_network_learns_what_a_linear_model_cannot():
    """An image has a horizontal or a vertical bar, which is as often dark as bright."""
    bars = np.eye(3).repeat(3, 1).reshape(3, 3, 3)
    images = np.concatenate([bars, -bars, bars.swapaxes(1, 2), -bars.swapaxes(1, 2)])

    def network(inputs):
        layers = nn.Conv2d(1, 16, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        return nn.Sequential(nn.Unflatten(1, (1, 3, 3)), *layers)

    env = tb.envs.Dataset(images, [0] * 6 + [1] * 6)
    result = tb.simulate(env, neural_ts(Neural(network)), 4, 100)
    assert result.optimal_rate[-25:].mean() > 0.95


@pytest.mark.parametrize(
    "policy",
    [tb.policies.EpsilonGreedy, tb.policies.Softmax, tb.policies.SquareCB],
)
def test_any_rule_works_over_a_network(policy):
    env = tb.envs.Dataset(np.array([[-1.0], [0.0], [0.0], [1.0]]), [0, 1, 1, 0])
    result = tb.simulate(env, policy(model=Neural(hidden=20)), 8, 60)
    assert result.optimal_rate[-15:].mean() > 0.85  # A straight line gets at most 0.75.


@every_policy
def test_constant_and_repeated_columns(make):
    x = np.array([[1.7e9, 0, value, value] for value in (0, 1, 0, 1)])
    env = tb.envs.Dataset(x, [0, 1, 0, 1], scaling="none")
    assert tb.simulate(env, make(hidden=30), 8, 40).optimal_rate[-10:].mean() > 0.6


@every_policy
def test_a_run_is_the_same_however_runs_are_split(make):
    setup = Setup(tb.envs.Linear(3, 2), make(hidden=5), 19, 12, 0, torch.device("cpu"))
    before = torch.get_rng_state()
    whole, alone = Trial(setup, Layout(19)).until(12), Trial(setup, Layout(1), 17).until(12)
    assert torch.get_rng_state().equal(before)
    assert whole.column("arm")[:, 17].equal(alone.column("arm")[:, 0])
    among, own = (
        next(part.weights for part in trial.block.modules() if isinstance(part, Networks))
        for trial in (whole, alone)
    )
    torch.testing.assert_close(among[17], own[0])
    assert len(among.unique(dim=0)) == 19


@pytest.mark.parametrize("network", [None, smooth])
def test_a_sweep_gives_what_each_setting_gives_alone(network):
    env, sizes = tb.envs.Linear(3, 2), {"runs": 2, "steps": 10}
    policies = {str(lr): neural_ts(Neural(network, hidden=4, lr=lr)) for lr in (0.01, 0.3)}
    together = tb.compare(env, policies, **sizes).regret
    alone = [tb.simulate(env, policy, **sizes).regret for policy in policies.values()]
    np.testing.assert_allclose(together, alone)
    assert not np.allclose(*alone)


@pytest.mark.parametrize("name", ["neural_ts", "neural_linear"])
def test_a_job_goes_on_from_its_checkpoint(name, tmp_path, monkeypatch):
    without_figures(monkeypatch)
    rounds, policy = Rounds(monkeypatch), POLICIES[name](network=smooth)
    job = partial(tb.simulate, tb.envs.Linear(3, 2), policy, 2, 20, delay=1)
    whole = job()
    rounds.interrupt(1, partial(job, folder=tmp_path / "job"))
    np.testing.assert_array_equal(job(resume=tmp_path / "job").regret, whole.regret)
    assert rounds.starts[0] == LENGTH


def serve(agent, contexts):
    arms = []
    for context in contexts:
        decision = agent.choose(context)
        agent.update(decision.id, float((decision.arm == "a") == (context[0] > 0)))
        arms.append(decision.arm)
    return arms


@every_policy
@pytest.mark.parametrize("network", [None, convolutional])
def test_a_saved_agent_goes_on_as_it_would_have(make, network, tmp_path):
    contexts = np.random.default_rng(0).normal(size=(8, 9))
    policy = make(network=network, hidden=4)
    agent = tb.Agent(policy, ["a", "b", "c"], features=9, rewards="binary", seed=0)
    serve(agent, contexts[:4])
    agent.remove_arm("b")
    agent.add_arm("d")
    agent.save(tmp_path / "agent")
    loaded = tb.Agent.load(tmp_path / "agent", policy=network and policy)
    assert serve(loaded, contexts[4:]) == serve(agent, contexts[4:])
    torch.testing.assert_close(
        loaded.policy.state_dict(), agent.policy.state_dict(), rtol=0, atol=0
    )


def logged(steps):
    feedback = history(steps)
    return [tb.Feedback(**vars(one) | {"propensity": one.weight * 0 + 0.1}) for one in feedback]


def test_without_features_the_policy_gradient_is_the_gradient_bandit():
    shared = {"lr": 0.3, "max_weight": 3.0, "baseline": tb.models.Baseline()}
    plain = {"entropy": 0, "optimizer": "SGD", "standardize": False}
    *past, last = logged(15)
    found, expected = (
        trained(started(copy.deepcopy(policy)), past)(last.observation).probabilities()
        for policy in (
            PolicyGradient(network=Nothing, **shared, **plain),
            tb.policies.Gradient(**shared),
        )
    )
    assert (expected - 1 / ARMS).abs().max() > 0.2
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_the_entropy_bonus_follows_its_gradient():
    policy = PolicyGradient(0.5, False, entropy=0.4, network=Nothing, optimizer="SGD")
    (feedback,) = logged(1)
    feedback.reward.zero_(), feedback.weight.fill_(1)
    preferences = started(policy)._networks.heads[:, 0, :, -1]
    preferences[:] = before = torch.tensor([0.0, 1.0, 3.0])
    policy.update(feedback)
    p = before.softmax(0)
    torch.testing.assert_close(preferences[0], before - 0.5 * 0.4 * p * (p.log() - p @ p.log()))
