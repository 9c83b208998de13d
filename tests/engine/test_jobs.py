"""What every simulation promises: repeatable, without side effects, and clear when it fails."""

import copy
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.engine.examples import Counting, Summing, assert_same, run
from torchbandit.engine import layouts
from torchbandit.engine.block import Block
from torchbandit.envs import Gaussian
from torchbandit.policies import UCB, EpsilonGreedy, Gradient, Pursuit


class Dice(tb.Policy):
    """Draws from torch's global generator."""

    def forward(self, observation):
        return tb.choices.Greedy(torch.rand(self.problem.runs, self.problem.arms))


@pytest.mark.parametrize("policy", [EpsilonGreedy, Gradient, Counting, Dice])
def test_the_seed_decides_everything_and_the_global_generator_nothing(policy):
    results = []
    for outside, seed in ((1, 5), (2, 5), (2, 6)):
        with torch.random.fork_rng():
            before = torch.manual_seed(outside).get_state()
            results.append(run(Gaussian(), policy(), seed=seed, compile="auto"))
            assert torch.equal(torch.get_rng_state(), before)
    assert_same(results[0], results[1])
    assert not set(results[0].totals["mean_reward"]) & set(results[2].totals["mean_reward"])


@pytest.mark.parametrize("policy", [EpsilonGreedy, Gradient, Pursuit, Summing, Counting])
def test_a_run_does_not_depend_on_the_others(policy, monkeypatch):
    env = tb.envs.DriftingGaussian()
    few = [run(env, policy(), runs) for runs in (1, 5)]
    monkeypatch.setattr(layouts, "CPU_CELLS", 40)
    many = run(env, policy(), 11)
    for result in few:
        for name, values in result.totals.items():
            np.testing.assert_allclose(values, many.totals[name][: len(values)], 1e-12)


def test_a_longer_job_begins_like_a_shorter_one():
    short, long = (run(Gaussian(), Gradient(), steps=steps) for steps in (70, 300))
    np.testing.assert_array_equal(short.reward, long.reward[:70])


def test_values_per_run_reach_their_runs_in_every_block(monkeypatch):
    monkeypatch.setattr(layouts, "CPU_CELLS", 30)
    result = run(Gaussian(center=np.arange(8), spread=0, noise=0), UCB(), runs=8)
    assert result.totals["mean_reward"].tolist() == list(range(8))


@pytest.mark.parametrize("compile", [False, "auto"])
@pytest.mark.parametrize("make", [Gradient, Counting])
def test_the_given_modules_stay_as_they_were(make, compile):
    env, policy = tb.envs.DriftingGaussian(), make()
    policy.reset(env.describe(runs=3))
    before = [(repr(module), copy.deepcopy(module.state_dict())) for module in (env, policy)]
    run(env, policy, compile=compile, delay=2)
    for module, (text, tensors) in zip((env, policy), before, strict=True):
        assert repr(module) == text
        torch.testing.assert_close(module.state_dict(), tensors, rtol=0, atol=0)
    assert "problem" not in vars(env)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_policy_learns_by_autograd_where_the_caller_has_switched_it_off(mode):
    with mode():
        result = run(Gaussian(), Gradient())
    assert_same(result, run(Gaussian(), Gradient()))


def test_a_tiny_job_writes_nothing_and_imports_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHBANDIT_CACHE", str(tmp_path / "cache"))
    code = """
import sys, torchbandit as tb
sweep = tb.Sweep(tb.policies.UCB(), {"c": [1, 2]})
result = tb.compare(tb.envs.Gaussian(), [sweep, tb.policies.Gradient()], 10, 10, device="cpu")
assert not any(outcome.compiled for outcome in result.outcomes)
heavy = {"torch._dynamo", "torch._inductor", "matplotlib", "tensorboard", "hydra"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert [path for path in tmp_path.rglob("*") if path.name != "cache"] == []


class Spoilt(tb.Policy):
    """The scores of the runs that are `chosen` are NaN at step 5."""

    def __init__(self, chosen):
        super().__init__()
        self.chosen = tb.hyperparameter(chosen)
        self.scores = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        spoilt = (self.chosen > 0) & (observation.step == 5)
        return tb.choices.Greedy(self.scores.masked_fill(spoilt, torch.nan))


@pytest.mark.parametrize("compile", [False, True])
def test_nan_scores_in_one_run_at_one_step_are_an_error(compile):
    policies = {"sound": Spoilt(np.zeros(12)), "broken": Spoilt(np.eye(12)[7])}
    with pytest.raises(tb.BanditError, match="broken had NaN scores"):
        run(Gaussian(), policies, compile=compile)


def test_nan_scores_name_their_setting():
    with pytest.raises(tb.BanditError, match="spoilt chosen=1 had NaN scores"):
        run(Gaussian(), tb.Sweep(Spoilt, {"chosen": [0, 1, -1]}))


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("forward", torch.zeros(12), r"column of rewards, \(12, 1\), not shape \(12,\)"),
        ("forward", None, "column of rewards"),
        ("forward", torch.full((12, 1), torch.inf), "not a finite number"),
        ("expected_rewards", torch.zeros(10, 12), r"\(12, 10\), not shape \(10, 12\)"),
        ("expected_rewards", torch.full((12, 10), torch.nan), "not a finite number"),
        ("observe", torch.zeros(12, 2), "must return a tb.Observation"),
    ],
)
def test_a_faulty_environment_is_named(method, returned, message):
    faulty = type("Faulty", (Gaussian,), {method: lambda *_: returned})
    with pytest.raises(tb.BanditError, match=f"Faulty.*{message}"):
        run(faulty(), UCB())


def test_a_module_that_cannot_be_copied():
    policy = UCB()
    policy.lock = threading.Lock()
    with pytest.raises(tb.InputError, match="own copy of UCB"):
        run(Gaussian(), policy)


def test_a_context_without_features():
    class Empty(Gaussian):
        def observe(self, step, random):
            return tb.Observation(step, random.normal(0))

    assert_same(run(Empty(), UCB()), run(Gaussian(), UCB()), 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"seed": None}, "seed must be a whole number"),
        ({"delay": -1}, "delay must be a whole number"),
        ({"update_every": 0}, "update_every must be a whole number"),
        ({"compile": "yes"}, "compile must be auto, true or false"),
        ({"device": "gpu"}, "device must be auto, cpu"),
        ({"device": "cuda:99"}, "Use device=cpu"),
        ({"env": Gaussian}, r"add \(\) to create one"),
        ({"policy": UCB}, r"add \(\) to create one"),
        ({"policy": UCB(c=[1, 2, 3])}, "c has 3 values for 2000 runs"),
        ({"runs": 10**10}, "GB of memory.*Use fewer runs or arms"),
        ({"runs": 10**5, "steps": 10**8, "delay": 10**7}, "a shorter wait for feedback"),
    ],
)
def test_bad_input_stops_before_any_work(options, message, jobs, tmp_path):
    with pytest.raises(tb.InputError, match=message):
        tb.simulate(**{"env": Gaussian(), "policy": UCB(), **options}, folder=tmp_path / "job")
    assert jobs == []
    assert list(tmp_path.iterdir()) == []


def test_a_job_with_huge_runs_is_refused_before_even_one_is_created(monkeypatch):
    monkeypatch.setattr(Block, "__init__", lambda *_: pytest.fail("A block was created."))
    with pytest.raises(tb.InputError, match="1,000,000 runs of 10,000,000 arms need"):
        run(Gaussian(arms=10**7), UCB(), runs=10**6)
