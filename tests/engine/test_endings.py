"""Runs that end before the job does, and sizes that come from the environment."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from torchbandit.engine import job, plan, setup
from torchbandit.envs import Bernoulli, Linear, Sleeping


@dataclass(frozen=True)
class Numbered(tb.Problem):
    numbers: torch.Tensor | None = None

    def for_runs(self, runs):
        return replace(self, numbers=runs)


class Ending(tb.Environment):
    """At step t of run r, arm 0 pays (t + r) % 3 + r and arm 1 pays 1.5."""

    def __init__(self, ends):
        super().__init__(2)
        self.ends = list(ends)
        self.run = tb.state(0, "runs", dtype=torch.int64)

    def natural_runs(self):
        return len(self.ends)

    def natural_steps(self, runs):
        return max(self.ends[:runs])

    def describe(self, *sizes):
        return Numbered(**vars(super().describe(*sizes)))

    def start(self, random):
        self.run = self.problem.numbers[:, None]

    def lengths(self):
        return torch.tensor(self.ends)[self.run]

    def expected_rewards(self, observation):
        own = ((observation.step + self.run) % 3 + self.run).double()
        return torch.cat([own, torch.full_like(own, 1.5)], -1)

    def forward(self, observation, arm, random):
        return self.expected_rewards(observation).gather(-1, arm)


class First(tb.Policy):
    def forward(self, observation):
        return tb.choices.Greedy(torch.tensor([1.0, 0.0]))


def ratio(sums, counts):
    """The ratio estimator of survey sampling, and its standard error."""
    if not counts.any():
        return np.nan, np.nan
    value, k = sums.sum() / counts.sum(), np.count_nonzero(counts)
    squares = ((sums - value * counts) ** 2).sum()
    return value, np.sqrt(squares * k / (k - 1)) / counts.sum() if k > 1 else np.nan


def assert_right(result, ends, steps):
    run, step = np.ogrid[: len(ends), 1 : steps + 1]
    live, paid = step <= np.array(ends)[:, None], (step + run) % 3 + run
    reward, optimal, regret = (x * live for x in (paid, paid > 1.5, np.maximum(1.5 - paid, 0)))
    curves = result.outcomes[0].curves

    def check(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-6)

    for row, (start, end) in enumerate(zip([0, *result.step], result.step, strict=False)):
        for name, values, since in (
            ("reward", reward, start),
            ("optimal_rate", optimal, start),
            ("mean_reward", reward, 0),
            ("mean_optimal_rate", optimal, 0),
        ):
            expected = ratio(values[:, since:end].sum(1), live[:, since:end].sum(1))
            check([curves[name][row], curves[f"{name}_se"][row]], expected)
        check(curves["regret"][row], regret[:, :end].sum(1).mean())
        check(curves["total_reward"][row], reward[:, :end].sum(1).mean())
    check(result.totals["steps"], live.sum(1))
    check(result.totals["mean_reward"], reward.sum(1) / live.sum(1))
    check(result.totals["regret"], regret.sum(1))
    check(
        [result.ranks["share"][0], result.ranks["share_se"][0]], ratio(optimal.sum(1), live.sum(1))
    )


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 30), st.integers(1, 4))
def test_averages_count_only_the_steps_that_were_taken(ends, steps, first_round):
    """Rows have several steps, rounds end within rows, and blocks have spare places."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(setup, "MAX_ROWS", 7)
        patch.setattr(job, "FIRST_ROUND_CELLS", first_round * 2 * len(ends))
        patch.setattr(plan, "_safe_eager_layout", lambda _: setup.Layout(4))
        assert_right(tb.simulate(Ending(ends), First(), steps=steps, compile=False), ends, steps)


def test_each_setting_of_a_sweep_has_its_own_averages():
    env, grid = Ending([9, 3, 6]), {"epsilon": [0.0, 0.5, 1.0]}
    swept = tb.sweep(env, tb.policies.EpsilonGreedy(), grid, compile=False)
    for label, epsilon in zip(swept, grid["epsilon"], strict=True):
        alone = tb.simulate(env, tb.policies.EpsilonGreedy(epsilon), compile=False).outcomes[0]
        for part in ("curves", "ranks"):
            for name, values in getattr(swept[label].outcomes[0], part).items():
                np.testing.assert_allclose(values, getattr(alone, part)[name], atol=1e-7)


@pytest.mark.parametrize(
    ("env", "runs", "steps", "expected"),
    [
        (Bernoulli(), None, None, (2000, 1000)),
        (Linear(), None, None, (100, 1000)),
        (Linear(), 7, 1e2, (7, 100)),
        (Ending([4, 9, 6]), None, None, (3, 9)),
        (Ending([4, 9, 6]), 1, None, (1, 4)),
        (Sleeping(Ending([4, 9, 6])), None, None, (3, 9)),
    ],
)
def test_sizes_that_are_not_given_come_from_the_environment(env, runs, steps, expected):
    assert setup.sizes(env, runs, steps) == expected


def test_a_wrapped_environment_still_ends():
    result = tb.simulate(Sleeping(Ending([4, 9, 6]), availability=1), First(), compile=False)
    assert_right(result, [4, 9, 6], 9)
