"""What is timed: each policy with its problem, its hand-written loops and its peers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torchbandit as tb
from benchmarks import bernoulli_loops, family_loops, numba_loops, numpy_loops


class Case(NamedTuple):
    """`env` takes the number of arms. `numba` and `numpy` return a loop, which `peer` names."""

    env: Callable
    policy: Callable
    numba: Callable
    numpy: Callable
    peer: str | None = None
    delay: int = 0


class DecayingGreedy(tb.Policy):
    """The policy of docs/own-policy.md, as a user writes it."""

    def __init__(self, scale=20.0):
        super().__init__()
        self.scale = tb.hyperparameter(scale, low=0)
        self.total = tb.state(0.0, "runs", "arms")
        self.count = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        epsilon = (self.scale / observation.step).clamp(max=1)
        return tb.choices.Greedy(self.total / self.count.clamp(min=1), epsilon)

    def update(self, feedback):
        pulled = feedback.pulled(self.problem.arms) * feedback.weight
        self.count += pulled
        self.total += pulled * feedback.reward


def _gaussian(name, policy, peer=None, drift=0.0, delay=0):
    env = partial(tb.envs.DriftingGaussian, drift=drift) if drift else tb.envs.Gaussian
    loops = (partial(way.simulator, name, drift, delay) for way in (numba_loops, numpy_loops))
    return Case(env, policy, *loops, peer, delay)


def _bernoulli(name, policy, peer, loops):
    ways = partial(loops.numba_simulator, name), partial(loops.numpy_simulator, name)
    return Case(tb.envs.Bernoulli, policy, *ways, peer)


def _window_ucb():
    return tb.policies.UCB(model=tb.models.Tabular(window=family_loops.WINDOW))


policies = tb.policies
CLASSIC = {
    name: _gaussian(name, *rest)
    for name, *rest in (
        ("epsilon_greedy", policies.EpsilonGreedy, "EpsilonGreedy()"),
        ("greedy", policies.greedy),
        ("optimistic", policies.optimistic),
        ("ucb", policies.UCB, "UCB()"),
        ("softmax", policies.Softmax, "Softmax()"),
        ("comparison", policies.Comparison),
        ("damped_comparison", policies.DampedComparison),
        ("pursuit", policies.Pursuit, "Pursuit()"),
        ("preference_pursuit", policies.PreferencePursuit),
        ("gradient", policies.Gradient, "Gradient()"),
        ("uniform", policies.Uniform),
    )
}
ON_BERNOULLI = {
    name: _bernoulli(name, *rest)
    for name, *rest in (
        ("thompson", policies.Thompson, "Thompson()", bernoulli_loops),
        ("kl_ucb", policies.KLUCB, "KLUCB()", bernoulli_loops),
        ("exp3", policies.Exp3, "Exp3()", family_loops),
        ("window_ucb", _window_ucb, "UCB(model=Tabular(window=100))", family_loops),
        (
            "successive_elimination",
            policies.SuccessiveElimination,
            "SuccessiveElimination()",
            family_loops,
        ),
    )
}
SITUATIONS = {
    "epsilon_greedy, drifting": _gaussian(
        "epsilon_greedy", policies.EpsilonGreedy, "EpsilonGreedy()", drift=0.01
    ),
    "ucb, delay 50": _gaussian("ucb", policies.UCB, "UCB()", delay=50),
    "a user's own": _gaussian(
        "decaying_greedy", DecayingGreedy, "EpsilonGreedy(1, schedule=Inverse())"
    ),
}
CASES = CLASSIC | ON_BERNOULLI | SITUATIONS
