"""Every number of a result, against a plain loop over a script of pulls."""

import math
import statistics
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.engine.examples import Sleeping, Tiring, Turning, assert_same, run
from torchbandit.engine import job, layouts


@dataclass
class Script:
    """All that happens, as `(steps, runs, ...)` arrays."""

    means: np.ndarray
    available: np.ndarray | None
    arm: np.ndarray
    reward: np.ndarray


def written(runs, steps, arms, drifting=False, sleeping=False, tied=False, offset=0.0, seed=0):
    random = np.random.default_rng(seed)
    means = random.normal(size=(steps if drifting else 1, runs, arms))
    means = np.broadcast_to(means.round() if tied else means, (steps, runs, arms)) + offset
    arm = random.integers(arms, size=(steps, runs, 1))
    available = (random.random(means.shape) < 0.5) | (arm == np.arange(arms))
    reward = np.take_along_axis(means, arm, 2) + random.normal(size=arm.shape)
    return Script(means, available if sleeping else None, arm, reward)


def _line(table, step, runs):
    return table.index_select(0, (step - 1).clamp(max=len(table) - 1)[None])[0][runs[:, 0].long()]


class Stage(tb.Environment):
    def __init__(self, script):
        _, runs, arms = script.means.shape
        super().__init__(arms)
        self.run = tb.hyperparameter(np.arange(runs))
        for name in ("means", "available", "reward"):
            values = getattr(script, name)
            self.register_buffer(name, None if values is None else torch.tensor(values))

    def observe(self, step, random):
        available = None if self.available is None else _line(self.available, step, self.run)
        return tb.Observation(step, available=available)

    def expected_rewards(self, observation):
        return _line(self.means, observation.step, self.run)

    def forward(self, observation, arm, random):
        return _line(self.reward, observation.step, self.run).expand_as(arm)


class StillStage(Stage):
    stationary = True


class Actor(tb.Policy):
    def __init__(self, script):
        super().__init__()
        self.run = tb.hyperparameter(np.arange(script.arm.shape[1]))
        self.register_buffer("arm", torch.tensor(script.arm))

    def forward(self, observation):
        arm = _line(self.arm, observation.step, self.run)
        return tb.choices.Greedy(tb.arms.one_hot(arm, self.problem.arms).double())


def by_hand(script):
    """Return the steps of the rows, and for each run its curves and its shares by rank."""
    steps, runs, arms = script.means.shape
    every = math.ceil(steps / 1000)
    ends = [*range(every, steps, every), steps]
    curves, shares = {}, []
    for number in range(runs):
        rewards, optimal, gaps, pulls = [], [], [], [0] * min(arms, 11)
        for step in range(steps):
            means = script.means[step, number].tolist()
            own = means[script.arm[step, number, 0]]
            if script.available is not None:
                means = [means[arm] for arm in range(arms) if script.available[step, number, arm]]
            rewards.append(script.reward[step, number, 0].item())
            optimal.append(own == max(means))
            gaps.append(max(means) - own)
            pulls[min(sum(mean > own for mean in means), 10)] += 1
        rows = list(zip([0, *ends], ends, strict=False))
        own_curves = {
            "reward": [sum(rewards[start:end]) / (end - start) for start, end in rows],
            "optimal_rate": [sum(optimal[start:end]) / (end - start) for start, end in rows],
            "regret": [sum(gaps[:end]) for end in ends],
            "total_reward": [sum(rewards[:end]) for end in ends],
            "mean_reward": [sum(rewards[:end]) / end for end in ends],
            "mean_optimal_rate": [sum(optimal[:end]) / end for end in ends],
        }
        for name, curve in own_curves.items():
            curves.setdefault(name, []).append(curve)
        shares.append([count / steps for count in pulls])
    return ends, curves, shares


def check_over_runs(mean, error, table):
    columns = list(zip(*table, strict=True))
    np.testing.assert_allclose(mean, list(map(statistics.fmean, columns)), 1e-12, 1e-12)
    if len(table) == 1:
        assert np.isnan(error).all()
        return
    expected = [statistics.stdev(column) / math.sqrt(len(table)) for column in columns]
    # Each run's own value is rounded to about 1e-16 of its size.
    np.testing.assert_allclose(error, expected, 1e-9, 1e-12 + 1e-15 * np.abs(table).max())


def check(script, stage=Stage):
    steps, runs, _ = script.means.shape
    result = run(stage(script), Actor(script), runs, steps)
    ends, curves, shares = by_hand(script)
    assert result.step.tolist() == ends
    for name, table in curves.items():
        check_over_runs(getattr(result, name), getattr(result, f"{name}_se"), table)
    check_over_runs(result.ranks["share"], result.ranks["share_se"], shares)
    sources = {"mean_reward": "mean_reward", "optimal_rate": "mean_optimal_rate"}
    for name in ("mean_reward", "optimal_rate", "regret"):
        last = [curve[-1] for curve in curves[sources.get(name, name)]]
        np.testing.assert_allclose(result.totals[name], last, 1e-12, 1e-12)
        row = result.summary[0]
        check_over_runs([row[name]], [row[f"{name}_se"]], [[value] for value in last])


@pytest.mark.parametrize("arms", [1, 4, 11, 12, 30, 200])
@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("stage", [Stage, StillStage])
def test_stationary_arms_with_and_without_the_promise(stage, arms, tied):
    check(written(7, 30, arms, tied=tied), stage)


@pytest.mark.parametrize("arms", [4, 30])
@pytest.mark.parametrize("sleeping", [False, True], ids=["all available", "some unavailable"])
def test_drifting_arms(arms, sleeping):
    check(written(7, 30, arms, drifting=True, sleeping=sleeping))


@pytest.mark.parametrize("steps", [1000, 1001, 2003])
def test_rows_of_several_steps_and_a_short_last_one(steps, monkeypatch):
    # Rounds of seven steps end inside rows.
    monkeypatch.setattr(job.Job, "_round_end", lambda _, start, length: min(start + 7, steps))
    check(written(3, steps, 3, drifting=True))


@pytest.mark.parametrize("offset", [0, 1e9, -1e12])
def test_several_blocks_with_padding_and_huge_rewards(offset, monkeypatch, jobs):
    monkeypatch.setattr(layouts, "CPU_CELLS", 4 * 3)
    check(written(10, 30, 3, offset=offset), StillStage)
    assert [len(block.runs) for block in jobs[0].blocks] == [4, 4, 2]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    sizes=st.tuples(st.integers(1, 6), st.integers(1, 12), st.integers(1, 14)),
    kind=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    block=st.integers(1, 6),
)
def test_any_small_script(sizes, kind, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "CPU_CELLS", block * sizes[2])
        check(written(*sizes, *kind))


@pytest.mark.parametrize("compile", [False, True])
def test_a_pull_is_measured_before_it_changes_the_environment(compile):
    env = Tiring(means=[1, 0.5], noise=0)
    result = run(env, tb.policies.greedy(ties="first"), steps=5, compile=compile)
    # Arm 0 keeps a positive average, and is the only one that is pulled.
    assert result.reward.tolist() == [1, 0.75, 0.5, 0.25, 0]
    assert result.optimal_rate.tolist() == [1, 1, 1, 0, 0]
    assert result.regret.tolist() == [0, 0, 0, 0.25, 0.75]
    assert result.ranks["share"].tolist() == [0.6, 0.4]


def test_compiled_code_keeps_the_errors_of_huge_rewards():
    near, far = (
        run(tb.envs.Gaussian(center=center), tb.policies.Uniform(), 100, 2003, compile=True)
        for center in (0, 1e9)
    )
    for name in ("reward_se", "total_reward_se", "regret_se"):
        np.testing.assert_allclose(getattr(far, name), getattr(near, name), 1e-4)
    assert_same(near, run(tb.envs.Gaussian(), tb.policies.Uniform(), 100, 2003), 1e-9)


def test_compiled_code_ranks_the_available_arms():
    env, policy = Sleeping(arms=13), tb.policies.EpsilonGreedy()
    assert_same(run(env, policy, compile=True), run(env, policy), 1e-9)


@pytest.mark.parametrize("compile", [False, True])
def test_the_arms_of_a_single_run(compile):
    env = tb.envs.Gaussian(means=[1, 3, 2], noise=0)
    result = run(env, tb.policies.UCB(c=0, ties="first"), 1, 5, compile=compile)
    assert result.arms["true_mean"].tolist() == [[1, 3, 2]] * 5
    assert result.arms["estimate"].tolist() == [[0, 0, 0], [1, 0, 0], [1, 3, 0], *[[1, 3, 2]] * 2]
    assert result.arms["probability"].tolist() == np.eye(3)[[0, 1, 2, 1, 1]].tolist()


def test_a_long_single_run_is_traced_at_the_end_of_each_row():
    script = written(1, 2003, 3, drifting=True)
    result = run(Stage(script), Actor(script), 1, 2003)
    np.testing.assert_array_equal(result.arms["true_mean"], script.means[result.step - 1, 0])
    assert (result.arms["probability"].argmax(1) == script.arm[result.step - 1, 0, 0]).all()
    assert "estimate" not in result.arms


@pytest.mark.parametrize(("env", "steps"), [(tb.envs.DriftingGaussian, 1003), (Turning, 20)])
def test_tracing_leaves_a_run_as_it_is_among_others(env, steps):
    policy = tb.policies.EpsilonGreedy()
    alone, among = (run(env(), policy, runs, steps, compile=True) for runs in (1, 2))
    assert among.arms == {}
    assert alone.totals["mean_reward"][0] == among.totals["mean_reward"][0]
    assert_same(alone, run(env(), policy, 1, steps), 1e-9)
