"""Jobs of any shape give the same runs, compiled or not. tests/checks tries each shipped module."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.compiler.examples import agree, both_ways
from torchbandit import envs, policies


def general_builds():
    return len(list(Path(os.environ["TORCHBANDIT_CACHE"]).glob("*.nests")))


@pytest.mark.parametrize(
    ("runs", "arms"),
    [(1, 3), (5, 1), (16, 16), (47, 47)],
    ids=["one run", "one arm", "16x16", "47x47"],
)
def test_sizes_that_could_be_mistaken_for_each_other(runs, arms):
    both_ways(envs.Gaussian(arms=arms), policies.EpsilonGreedy(), runs)


def test_rows_that_span_several_steps():
    result = both_ways(envs.Gaussian(), policies.EpsilonGreedy(), steps=2003)
    assert len(result.reward) <= 1000


def test_per_run_hyperparameters_in_blocks_on_two_threads():
    torch.set_num_threads(2)
    epsilon = np.resize([0.0, 1.0, 0.5], 101)
    result = both_ways(envs.Bernoulli(means=[0, 1]), policies.optimistic(epsilon), runs=101)
    # Five standard errors of a run that explores always.
    np.testing.assert_allclose(result.totals["optimal_rate"], 1 - epsilon / 2, atol=0.08)


def test_a_run_does_not_depend_on_how_many_blocks_there_are():
    torch.set_num_threads(2)
    env, policy = envs.Gaussian(), policies.EpsilonGreedy()
    many = tb.simulate(env, policy, runs=14_001, steps=50, device="cpu", compile=True)
    agree(many, tb.simulate(env, policy, runs=14_001, steps=50, device="cpu", compile=False))
    few = tb.simulate(env, policy, runs=100, steps=50, device="cpu", compile=True)
    np.testing.assert_array_equal(many.totals["mean_reward"][:100], few.totals["mean_reward"])


class Rooted(policies.UCB):
    def forward(self, observation):
        root = (self.model.count + 1).sqrt()
        return tb.choices.Greedy((self.model.value + 3) / root - root * (observation.step % 2))


def test_loops_keep_roots_and_quotients_of_them_up_to_date():
    both_ways(envs.Gaussian(arms=130), Rooted(), runs=20, steps=300)


def test_many_arms_go_through_loops():
    torch.set_num_threads(2)
    before = general_builds()
    both_ways(envs.Gaussian(arms=200), policies.UCB(), runs=101)
    assert general_builds() == before + 1
