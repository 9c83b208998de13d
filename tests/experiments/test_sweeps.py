"""A policy in a comparison, or a setting in a sweep, gets the result that it gets alone."""

import functools
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.engine.examples import Counting, Decaying, Sleeping, Summing, assert_same, run
from torchbandit.engine import layouts
from torchbandit.engine.compiler.libraries import NestLibrary
from torchbandit.envs import Bernoulli, Gaussian
from torchbandit.models import Baseline, Tabular
from torchbandit.policies import UCB, EpsilonGreedy, Gradient, optimistic

FIVE = [0.0, 0.05, 0.1, 0.3, 1.0]


def assert_as_alone(result, env, policies, **options):
    for label, policy in zip(result.labels, policies, strict=True):
        assert_same(result[label], run(env, policy, **options), 1e-9)


def swept(make, grid, jobs, template=None, env=None, compile=False, **options):
    """Check a sweep against `make` at each point, and return the sizes of its batches."""
    env = env or Bernoulli()
    result = run(env, tb.Sweep(template or make, grid), compile=compile, **options)
    sizes = [job.setup.settings for job in jobs[:-1]]  # the last is the fresh runs
    policies = [make(*values) for values in itertools.product(*grid.values())]
    assert_as_alone(result, env, policies, **options)
    assert len({outcome.totals["regret"].sum() for outcome in result.outcomes}) > 1
    return sizes


@pytest.mark.parametrize("options", [{}, {"runs": 1}, {"delay": 2, "update_every": 3}])
def test_compared_policies(options, jobs):
    env, policies = tb.envs.DriftingGaussian(), [UCB(), Gradient(), UCB(c=2), Counting(), UCB()]
    result = run(env, policies, **options)
    assert [job.setup.settings for job in jobs] == [3, 1, 1]
    assert result.fresh is None
    assert_as_alone(result, env, policies, **options)


def test_labels():
    policies = [UCB(), EpsilonGreedy(), UCB(c=0.5), Gradient(), Gradient()]
    labels = ["ucb c=1", "epsilon_greedy", "ucb c=0.5", "gradient (1)", "gradient (2)"]
    assert run(Gaussian(), policies, steps=1).labels == labels
    assert run(Gaussian(), {"ε=0.1": UCB(), 2: UCB()}, steps=1).labels == ["ε=0.1", "2"]
    assert tb.simulate(Gaussian(), UCB(), 1, 1, label="a/b").labels == ["a/b"]
    close = tb.Sweep(functools.partial(UCB, ties="first"), {"c": [1.0, 1.00000001]})
    assert run(Gaussian(), close, steps=1).labels == ["ucb c=1.0", "ucb c=1.00000001"]


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([], "Give a list of policies"),
        (UCB(), "Give a list of policies"),
        (["ucb"], "must be an instance of tb.Policy"),
        ({" ": UCB()}, "A label must be one line"),
        ({"a\nb": UCB()}, "A label must be one line"),
        ({1: UCB(), "1": UCB()}, "Two policies have the label 1"),
    ],
)
def test_bad_lists_of_policies(policies, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(Gaussian(), policies)


@pytest.mark.parametrize("options", [{}, {"runs": 1}, {"delay": 2, "update_every": 3}])
@pytest.mark.parametrize("compile", [False, True])
def test_a_sweep_is_one_batch(compile, options, jobs):
    grid = {"epsilon": FIVE}
    assert swept(EpsilonGreedy, grid, jobs, EpsilonGreedy(), compile=compile, **options) == [5]
    assert (jobs[0].loop.compiled, len(jobs[0].blocks)) == (compile, 1)


def test_few_compiled_settings_have_blocks_of_their_own(jobs):
    assert swept(EpsilonGreedy, {"epsilon": FIVE[:3]}, jobs, compile=True) == [3]
    assert len(jobs[0].blocks) == 3


@pytest.mark.parametrize("compile", [False, True])
def test_blocks_with_spare_settings_and_runs(compile, jobs, monkeypatch):
    monkeypatch.setattr(layouts, "CPU_CELLS", 3 * 19 * 10)
    swept(EpsilonGreedy, {"epsilon": FIVE}, jobs, compile=compile, runs=19)
    assert [len(block.settings) for block in jobs[0].blocks] == [3, 2]
    assert (jobs[0].loop.layout.width > 19) == compile


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(
    values=st.lists(st.floats(0, 1), min_size=1, max_size=5),
    runs=st.integers(1, 7),
    block=st.integers(1, 20),
)
def test_any_cut_into_blocks(values, runs, block):
    env, policies = Gaussian(arms=3), [EpsilonGreedy(value) for value in values]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "CPU_CELLS", 3 * block)
        result = run(env, policies, runs, 10)
    assert_as_alone(result, env, policies, runs=runs, steps=10)


def test_the_general_compiler_with_several_settings_a_context_and_a_long_delay(jobs, monkeypatch):
    monkeypatch.setattr("torchbandit.engine.compiler.tiles.unroll.MAX_CELLS", 0)
    env, policies = Sleeping(), [EpsilonGreedy(value) for value in FIVE]
    options = {"steps": 300, "delay": 130, "update_every": 7}
    result = run(env, policies, compile=True, **options)
    assert isinstance(jobs[0].loop.library, NestLibrary)
    assert jobs[0].loop.layout.groups == 5
    assert_as_alone(result, env, policies, **options)


def test_a_grid_with_options_of_the_policy_and_of_its_model(jobs):
    def make(epsilon, step_size, ties):
        return EpsilonGreedy(epsilon, Tabular(5.0, step_size), ties)

    grid = {"epsilon": [0, 0.2], "model.step_size": [None, 0.1, 0.5], "ties": ["first", "random"]}
    assert swept(make, grid, jobs, optimistic()) == [2, 2, 4, 4]


def test_a_preset_and_an_option_of_its_model(jobs):
    def make(epsilon, initial):
        return EpsilonGreedy(epsilon, Tabular(initial))

    assert swept(make, {"epsilon": [0, 0.2], "model.initial": [0, 1]}, jobs, optimistic) == [4]


def test_an_option_of_a_baseline(jobs):
    def make(initial):
        return Gradient(1.0, Baseline(initial))

    assert swept(make, {"baseline.initial": [None, 0, 5]}, jobs, Gradient(1.0)) == [1, 2]


def test_values_per_run_beside_a_swept_one(jobs):
    def make(epsilon):
        return EpsilonGreedy(epsilon, Tabular(np.arange(12)))

    env = Gaussian(noise=np.arange(12))
    assert swept(make, {"epsilon": FIVE}, jobs, env=env) == [5]


class Derived(EpsilonGreedy):
    def __init__(self, odds=1.0):
        super().__init__(odds / (1 + odds), Tabular(initial=odds))


class DerivedInReset(EpsilonGreedy):
    def reset(self, problem):
        super().reset(problem)
        self.rate = self.epsilon**2

    def forward(self, observation):
        return tb.choices.Greedy(self.model.value, self.rate)


class DerivedNumber(Summing):
    def __init__(self, temperature=1.0):
        super().__init__(temperature)
        self._root = temperature**0.5

    def forward(self, observation):
        return tb.choices.Softmax(self.total * self._root, self.temperature)


class StartsFromTensor(Summing):
    def __init__(self, temperature=1.0):
        super().__init__(temperature)
        self.bonus = tb.state(self.temperature, "runs", "arms")

    def forward(self, observation):
        return tb.choices.Softmax(self.total * self.bonus)


class Aliased(Summing):
    def __init__(self, temperature=1.0):
        super().__init__(temperature)
        self.heat = self.temperature

    def forward(self, observation):
        return tb.choices.Softmax(self.total, self.heat)


def reading(read, when):
    """Return a class that takes its hyperparameter for a single number."""

    class Reading(Summing):
        def reset(self, problem):
            super().reset(problem)
            self.heat = read(self.temperature) if when == "reset" else None

        def forward(self, observation):
            heat = self.heat if when == "reset" else read(self.temperature)
            return tb.choices.Softmax(self.total, heat)

    return Reading


READS = {
    "item": lambda value: value.item(),
    "first": lambda value: value[0].clone(),
    "max": lambda value: value.max(),
    "min": lambda value: value.min(),
    "branch": lambda value: 9.0 if (value > 0.8).any() else 0.5,
}
VALUES = [0.5, 0.1, 0.9]


@pytest.mark.parametrize(
    ("make", "key", "batches"),
    [
        (Summing, "temperature", [3]),
        (Derived, "odds", [3]),
        (DerivedInReset, "epsilon", [3]),
        (Decaying, "epsilon", [3]),
        (DerivedNumber, "temperature", [1, 1, 1]),
        (StartsFromTensor, "temperature", [1, 1, 1]),
        (Aliased, "temperature", [1, 1, 1]),
        (lambda epsilon=0.1: Counting(10, epsilon), "epsilon", [1, 1, 1]),
    ],
)
def test_users_policies_share_a_batch_only_where_that_is_safe(make, key, batches, jobs):
    assert swept(make, {key: VALUES}, jobs, make()) == batches


@pytest.mark.parametrize("when", ["reset", "forward"])
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_policies_that_take_a_hyperparameter_for_one_number(read, when, jobs):
    assert swept(reading(read, when), {"temperature": VALUES}, jobs) == [1, 1, 1]


class Holding(Summing):
    def __init__(self, temperature, held):
        super().__init__(temperature)
        self._held = held


def closure(value):
    return lambda: value


def linear(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return torch.nn.Linear(2, 2)


DIFFERENCES = {
    "number": lambda n: n,
    "type of a number": lambda n: (1, 1.0)[n],
    "list": lambda n: [[0, n]],
    "dict": lambda n: {n: 0},
    "array": lambda n: np.eye(2)[n],
    "tensor": lambda n: torch.eye(2)[n],
    "type of a tensor": lambda n: torch.zeros(2, dtype=(torch.int32, torch.float32)[n]),
    "shape of a tensor": lambda n: torch.zeros((2, 3) if n else (3, 2)),
    "function": lambda n: (lambda: 0, lambda: 1)[n],
    "closure": closure,
    "default": lambda n: lambda value=n: value,
    "partial": lambda n: functools.partial(max, n),
    "class": lambda n: (Summing, Aliased)[n],
    "weights": linear,
    "model": lambda n: Tabular(step_size=(None, 0.1)[n]),
    "values per run": lambda n: Tabular(np.arange(12) * n),
}


@pytest.mark.parametrize("make", DIFFERENCES.values(), ids=DIFFERENCES)
def test_any_other_difference_keeps_policies_apart(make, jobs):
    policies = {"a": Holding(1, make(0)), "b": Holding(2, make(1)), "c": Holding(3, make(0))}
    run(Gaussian(), policies, steps=1)
    assert [[entry.label for entry in job.entries] for job in jobs] == [["a", "c"], ["b"]]


def test_a_constructor_that_draws_weights_gets_them_from_the_seed():
    class Drawn(Summing):
        def __init__(self, temperature=1.0):
            super().__init__(temperature)
            self.register_buffer("prior", torch.randn(10))

        def forward(self, observation):
            return tb.choices.Softmax(self.total + self.prior, self.temperature)

    sweep, before = tb.Sweep(Drawn, {"temperature": VALUES}), torch.get_rng_state()
    result = run(Gaussian(), sweep, seed=3)
    assert torch.equal(torch.get_rng_state(), before)
    for label, value in zip(result.labels, VALUES, strict=True):
        with torch.random.fork_rng():
            torch.manual_seed(3)
            assert_same(result[label], run(Gaussian(), Drawn(value), seed=3), 1e-9)


def test_each_winner_and_each_plain_policy_runs_again_on_another_seed():
    env = Gaussian(means=[0, 2])
    result = run(env, [tb.Sweep(EpsilonGreedy(), {"epsilon": [1, 0.2, 0.8]}), UCB()], 100, seed=3)
    assert result.fresh.labels == ["epsilon_greedy epsilon=0.2", "ucb"]
    assert_as_alone(result.fresh, env, [EpsilonGreedy(0.2), UCB()], runs=100, seed=4)
    assert_same(result.best, result.fresh["ucb"])


@pytest.mark.parametrize(
    ("policy", "grid", "message"),
    [
        (UCB(), {}, "needs values by name"),
        (UCB(), {"c": 1}, "needs a list of values"),
        (UCB(), {"c": []}, "has no values"),
        (UCB(), {"c": [1, 1.0]}, "has a value twice"),
        (UCB(), {"c": [[1, 2]]}, "takes numbers"),
        (UCB(), {"c": [1, -1]}, "c must be at least 0"),
        (UCB(), {"c": itertools.count()}, "the limit is 2,000"),
        (UCB(), {"tie": ["first"]}, "Did you mean ties"),
        (UCB(), {"model.stepsize": [0.1]}, "Did you mean step_size"),
        (UCB(), {"c.low": [1]}, "has no options"),
        ("ucb", {"c": [1]}, "needs a policy"),
        (lambda c: None, {"c": [1]}, "must return a tb.Policy"),
        (lambda c, d: UCB(c), {"c": [1]}, "needs a value for d"),
    ],
)
def test_bad_sweeps(policy, grid, message):
    with pytest.raises(tb.InputError, match=message):
        tb.sweep(Gaussian(), policy, grid)


def test_a_policy_that_was_changed_after_it_was_built_is_refused():
    policy = UCB()
    policy.model.initial = 5.0
    with pytest.raises(tb.InputError, match="was changed after it was built"):
        tb.sweep(Gaussian(), policy, {"c": [1, 2]})


def test_ranges_and_arrays_of_values():
    assert tb.log_range(1e-3, 10, 5) == [0.001, 0.01, 0.1, 1.0, 10.0]
    grid = {"c": torch.tensor([1.0, 2.0]), "model.initial": np.arange(2), "ties": iter(["first"])}
    assert tb.Sweep(UCB(), grid).grid == {"c": [1, 2], "model.initial": [0, 1], "ties": ["first"]}
    for bad in ((0, 1, 3), (1, 2, 1)):
        with pytest.raises(tb.InputError, match="log range"):
            tb.log_range(*bad)
