"""What every shipped policy promises beyond the rules of `tb.check_policy`."""

import pickle
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.checks.shipped import MODELS, NEED_BOUNDS, NEED_LIGHT_TAILS, POLICIES, SEARCHES
from tests.core.by_hand import (
    assert_close,
    assert_frequencies,
    assert_same,
    decisions,
    draws,
    feedback,
    observe,
    ready,
    snapshot,
)

RUNS, ARMS = 4, 3
NEED_HORIZON = {
    "exp3_s",
    "explore_then_commit",
    "glr_kl_ucb",
    "moss",
    "restarts",
    "sequential_halving",
}

every_policy = pytest.mark.parametrize("name", POLICIES)
every_learner = pytest.mark.parametrize("name", [name for name in POLICIES if name != "uniform"])


def new(name, runs=RUNS, arms=ARMS, **problem):
    return ready(POLICIES[name](), runs, arms, **{"rewards": "binary", "horizon": 100} | problem)


def play(policy, steps=6):
    """Let `policy` choose and learn where arm a pays 1 with probability (a + 1) / 4."""
    runs = policy.problem.runs
    world, luck, learning = (tb.Stream(0, name, runs) for name in ("world", "luck", "learning"))
    for step in range(1, steps + 1):
        with torch.no_grad():
            choice = policy(observe(step))
            arm = choice.sample(luck(step))
            propensity = choice.probability(arm) if policy.needs_propensities else None
        reward = (4 * world(step).uniform() < arm + 1).double()
        policy.update(tb.Feedback(observe(step), arm, reward, learning(step), propensity))
    return policy


def probabilities(policy, step, available=None):
    with torch.no_grad():
        return policy(observe(step, available)).probabilities(draws(policy.problem.runs))


def assert_distribution(values):
    assert (values >= 0).all()
    assert_close(values.sum(-1), [1] * len(values), 1e-6)


@every_policy
def test_a_new_policy_favours_no_arm(name):
    # Some go through the arms in order, so take one of the first four steps.
    runs, steps = 250, decisions(4)
    assert_frequencies(new(name, runs, 4)(observe(steps)).sample(draws(runs, steps)), [0.25] * 4)


@every_policy
def test_a_policy_can_be_sent_to_another_process(name):
    sent = pickle.loads(pickle.dumps(new(name)))
    assert_same(snapshot(play(sent)), snapshot(play(new(name))))


@every_learner
def test_reset_takes_other_sizes(name):
    used = ready(play(new(name)), 2, 5, rewards="binary", horizon=50)
    assert_same(snapshot(used), snapshot(new(name, 2, 5, horizon=50)))


@every_learner
def test_a_restart_renews_its_runs_and_no_others(name):
    policy, runs = play(new(name)), torch.tensor([[True], [False]] * 2)
    expected = probabilities(new(name), 1).where(runs, probabilities(policy, 1))
    policy.restart(runs)
    assert_same(probabilities(policy, 1), expected)


@every_learner
@pytest.mark.parametrize("arm", [-1, ARMS])
def test_an_unknown_arm_is_an_error_that_changes_nothing(name, arm):
    policy = play(new(name))
    before = snapshot(policy)
    with pytest.raises((RuntimeError, IndexError, tb.InputError), match=r"out of bounds|arm"):
        policy.update(feedback([0, 1, arm, 0], [1.0] * RUNS, 7, [0.5] * RUNS))
    assert_same(snapshot(policy), before)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in POLICIES
        if name in {"bayes_ucb", "ids", "thompson"} | NEED_BOUNDS | NEED_LIGHT_TAILS
    ],
)
def test_a_policy_that_relies_on_bounds_refuses_a_reward_beyond_them(name):
    policy = play(new(name))
    before = snapshot(policy)
    with pytest.raises(tb.InputError, match="from 0 to 1 here, not 7"):
        policy.update(feedback([0] * RUNS, [1, 7, 0, 1], 7, [0.5] * RUNS))
    assert_same(snapshot(policy), before)


@every_learner
def test_weight_zero_hides_any_reward(name):
    policy = play(new(name))
    before = snapshot(policy)
    policy.update(feedback([0, 1, 2, 0], [1e9, -1e9] * 2, 7, [0.5] * RUNS, [0] * RUNS))
    assert_same(snapshot(policy), before)


@pytest.mark.parametrize("name", [name for name in POLICIES if POLICIES[name]().needs_propensities])
def test_a_late_reward_is_weighted_by_the_propensity_that_comes_with_it(name):
    late, learned = feedback([0, 0, 1, 1], [0, 1, 0, 1], 7), []
    for propensity in (0.25, 0.5):
        policy = play(new(name))
        policy.update(replace(late, propensity=torch.full((RUNS, 1), propensity).double()))
        learned.append(probabilities(policy, 8))
    assert not torch.equal(*learned)


@pytest.mark.parametrize("name", MODELS)
def test_forgetting_ages_every_arm(name):
    model = ready(MODELS[name](discount=0.5), arms=2, rewards="binary")
    for arm in (0, 1, 1):
        model.update(feedback(arm, 1.0))
    assert_close(model.pulls(observe(4)), [[0.25, 1.5]])


@every_policy
def test_without_a_horizon_it_works_at_any_step_or_is_refused(name):
    if name in NEED_HORIZON:
        with pytest.raises(tb.InputError, match="number of steps"):
            new(name, horizon=None)
    else:
        assert_distribution(probabilities(play(new(name, horizon=None)), 10**12))


# A linear model sorts a batch by arm, which takes the values that meta tensors lack.
@pytest.mark.parametrize("name", sorted(POLICIES.keys() - {"lin_ts", "lin_ucb", "square_cb"}))
def test_several_decisions_leave_no_tensor_on_the_cpu(name):
    """Meta tensors stand in for a GPU's: torch refuses to mix either kind with the CPU's."""
    policy, step = new(name, device="meta"), decisions(2).to("meta")
    random = tb.Stream(0, "test", RUNS).to("meta")(step)
    with torch.no_grad():
        arm, propensity = policy(observe(step)).sample_with_propensity(random)
    policy.update_many(tb.Feedback(observe(step), arm, random.uniform(), random, propensity))
    assert all(values.is_meta for values in (arm, propensity))


@every_policy
@settings(derandomize=True, deadline=None, database=None, max_examples=10)
@given(
    arms=st.integers(1, 6),
    pulls=st.lists(st.tuples(st.integers(0, 5), st.floats(-1e100, 1e100)), max_size=8),
    closed=st.sets(st.integers(1, 5)),
)
def test_probabilities_are_a_distribution_after_any_rewards(name, arms, pulls, closed):
    kind = "bounded" if name in NEED_BOUNDS else "real"
    stationary = name in SEARCHES
    policy = new(
        name, 1, arms, rewards=kind, bounds=(-1e100, 1e100), noise=1.0, stationary=stationary
    )
    for step, (arm, reward) in enumerate(pulls, start=1):
        policy.update(feedback(arm % arms, reward, step, propensity=1 / arms))
    available = torch.tensor([[stationary or arm not in closed for arm in range(arms)]])
    for mask in (None, available):
        assert_distribution(stated := probabilities(policy, len(pulls) + 1, mask))
    assert (stated[~available] == 0).all()
