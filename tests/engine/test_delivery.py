"""Late and batched feedback."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.engine.examples import (
    POLICIES,
    Counting,
    Decaying,
    Sleeping,
    Summing,
    Turning,
    assert_same,
    run,
)
from torchbandit.engine.delivery import _learned
from torchbandit.envs import Bernoulli, Gaussian


def arrivals(step, delay, every):
    """The steps whose rewards the policy has learned before it decides `step`."""
    last_update = (step - 1) // every * every
    return list(range(1, last_update - delay + 1))


class Diarist(tb.Policy):
    """Writes down what it sees, and what it has been told by then."""

    needs_propensities = True
    latest = None

    def reset(self, problem):
        super().reset(problem)
        self.seen, self.known, self.told = [], [], []
        Diarist.latest = self

    def forward(self, observation):
        self.seen.append(observation)
        self.known.append([int(feedback.observation.step) for feedback in self.told])
        return tb.choices.Uniform()

    def update(self, feedback):
        self.told.append(feedback)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(delay=st.integers(0, 9), every=st.integers(1, 9), steps=st.integers(1, 30))
@example(delay=10**12, every=1, steps=5)
@example(delay=0, every=10**12, steps=5)
@example(delay=5, every=1, steps=5)
def test_which_feedback_arrives_when_and_what_it_holds(delay, every, steps):
    run(Sleeping(), Diarist(), 3, steps)
    prompt = Diarist.latest.told
    run(Sleeping(), Diarist(), 3, steps, delay=delay, update_every=every)
    late = Diarist.latest
    assert late.known == [arrivals(step, delay, every) for step in range(1, steps + 1)]
    for feedback, original, seen in zip(late.told, prompt, late.seen, strict=False):
        assert torch.equal(feedback.observation.context, seen.context)
        assert torch.equal(feedback.observation.available, seen.available)
        assert torch.equal(feedback.arm, original.arm)
        assert torch.equal(feedback.reward, original.reward)
        assert torch.equal(feedback.propensity, 1 / seen.available.sum(1, True).double())
        assert torch.equal(feedback.random.uniform(), original.random.uniform())
        assert feedback.weight == 1


def test_feedback_that_a_policy_keeps_has_the_draws_of_its_own_step():
    run(Gaussian(), Diarist(), 2000, 40)
    stream = tb.Stream(3, "update", 2000)
    for feedback in reversed(Diarist.latest.told):
        assert torch.equal(feedback.random.uniform(), stream(feedback.observation.step).uniform())


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(("delay", "every"), [(3, 1), (0, 4), (3, 4)])
def test_a_greedy_learner_against_a_scalar_loop(delay, every, compile):
    means, steps = [1.0, 3.0, 2.0], 60
    pulled = []
    for step in range(1, steps + 1):
        value = [5.0] * 3
        for earlier in arrivals(step, delay, every):
            arm = pulled[earlier - 1]
            value[arm] += 0.25 * (means[arm] - value[arm])
        pulled.append(value.index(max(value)))
    policy = tb.policies.greedy(tb.models.Tabular(5, 0.25), ties="first")
    env = Gaussian(means=means, noise=0)
    result = run(env, policy, 2, steps, compile=compile, delay=delay, update_every=every)
    assert result.reward.tolist() == [means[arm] for arm in pulled]


@pytest.mark.parametrize("compile", [False, True])
def test_the_gradient_bandit_weighs_late_rewards(compile):
    means, lr, cap, delay = np.array([1.0, 3.0, 2.0]), 0.4, 1.2, 4
    policy = tb.policies.Gradient(lr, baseline=False, max_weight=cap)
    result = run(Gaussian(means=means, noise=0), policy, 1, 40, compile=compile, delay=delay)
    preferences, decisions, weights = np.zeros(3), [], []
    for reward, shown in zip(result.reward, result.arms["probability"], strict=True):
        now = np.exp(preferences) / np.exp(preferences).sum()
        np.testing.assert_allclose(shown, now, atol=1e-5)
        arm = means.tolist().index(reward)
        decisions.append((arm, now[arm]))
        if len(decisions) > delay:
            arm, propensity = decisions.pop(0)
            weights.append(min(now[arm] / propensity, cap))
            preferences += lr * weights[-1] * means[arm] * (np.eye(3)[arm] - now)
    assert min(weights) < 0.8
    assert max(weights) == cap


@pytest.mark.parametrize(
    ("env", "policy", "delay", "every", "steps"),
    [
        (Gaussian, Summing, 3, 2, 40),
        (tb.envs.Bernoulli, tb.policies.Pursuit, 2, 1, 40),
        (Gaussian, tb.policies.UCB, 99, 1, 15),
    ],
    ids=["ignores weight", "draws in update", "never told"],
)
def test_compiled_agrees_with_eager(env, policy, delay, every, steps):
    eager, compiled = (
        run(env(), policy(), 16, steps, compile=way, delay=delay, update_every=every)
        for way in (False, True)
    )
    assert compiled.compiled
    assert_same(eager, compiled, 1e-9)


NEURAL = {"PolicyGradient", "ensemble", "neural_linear", "neural_ts", "neural_ucb"}


@pytest.mark.parametrize("name", sorted(NEURAL))
def test_a_network_learns_nothing_until_the_first_reward_arrives(name):
    quiet, noisy = (
        run(tb.envs.Linear(3, 2, noise=noise), POLICIES[name](), 8, 16, delay=6, update_every=4)
        for noise in (0, 9)
    )
    np.testing.assert_array_equal(quiet.regret[:8], noisy.regret[:8])
    assert quiet.regret[-1] != noisy.regret[-1]


@pytest.mark.parametrize("name", sorted(POLICIES.keys() - NEURAL))
def test_every_policy_is_blind_until_the_first_reward_arrives(name):
    # The environments differ in their rewards, and have the same best arm.
    one, other = (
        run(Bernoulli(means=means), POLICIES[name](), 200, 40, delay=6, update_every=4).optimal_rate
        for means in ([0.4, 0.45, 0.5], [0, 0, 1])
    )
    np.testing.assert_array_equal(one[:8], other[:8])
    assert (name == "Uniform") == np.array_equal(one, other)


def test_python_state_waits_too():
    # It explores until the tenth reward, which arrives after step 10 + 5.
    env = Gaussian(means=[0, 1], noise=0)
    result = run(env, Counting(patience=10, epsilon=0), 200, 20, compile="auto", delay=5)
    assert result.optimal_rate[:15].max() < 0.7
    assert result.optimal_rate[15:].min() > 0.98


class Impatient(Summing):
    def forward(self, observation):
        self.total *= 0.9
        return super().forward(observation)


@pytest.mark.parametrize(
    ("policy", "reason"), [(Decaying, "changes a hyperparameter"), (Impatient, "forward changes")]
)
def test_changes_that_compiled_batches_would_lose_are_refused(policy, reason):
    with pytest.raises(tb.CompileError, match=reason):
        run(Gaussian(), policy(), compile=True, update_every=3)


class Calendar(Turning):
    """As `Turning`, with a Python counter."""

    day = 0

    def observe(self, step, random):
        self.day += 1
        return tb.Observation(step)

    def expected_rewards(self, observation):
        return self.means * self.day


@pytest.mark.parametrize("env", [Turning, Calendar])
def test_a_delay_leaves_the_environment_as_it_is(env):
    policy = tb.policies.Uniform()
    assert_same(run(env(), policy, delay=2), run(env(), policy))


def test_late_feedback_does_not_copy_the_empty_state_of_an_unused_part():
    # Copying it would send Thompson sampling to the general compiler, which takes far longer.
    policy = tb.policies.Thompson()
    policy.reset(Gaussian().describe(2))
    assert not all(values.numel() for values in policy.buffers())
    assert all(values.numel() for values in _learned(policy).values())


def test_a_context_that_comes_and_goes_is_refused():
    class Fickle(Gaussian):
        def observe(self, step, random):
            return tb.Observation(step, random.normal(2) if step > 2 else None)

    with pytest.raises(tb.InputError, match="every observation has a context or none"):
        run(Fickle(), tb.policies.UCB(), delay=1)
