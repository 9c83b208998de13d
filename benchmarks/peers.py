"""The cost of a pull on one core, beside other libraries' versions of each policy.

They are no dependencies. PYMAB_PYTHON, RIVER_PYTHON and SMPYBANDITS_PYTHON each name a Python that
has one, and a library without such a variable is left out.
"""

import os
import subprocess
from functools import cache, partial
from pathlib import Path

import numpy as np

import torchbandit as tb
from benchmarks.timing import fastest, threads

MEANS = [0.3, 0.1, 0.5, 0.2, 0.7, 0.4, 0.9, 0.6, 0.8, 0.05]
RUNS, STEPS = 2000, 5000
LIBRARIES = ("pymab", "river", "SMPyBandits")
# Ours, and then each library's, for K arms and T steps.
CASES = [
    (
        "Thompson()",
        "BernoulliThompsonSamplingPolicy(n_arms=K)",
        "ThompsonSampling(Beta())",
        "Thompson(K)",
    ),
    ("KLUCB()", "KLUCBPolicy(n_arms=K, c=1e-9)", None, "klUCB(K)"),
    ("kl_ucb_plus()", None, None, "klUCBPlus(K)"),
    ("BayesUCB()", "BernoulliBayesianUCBPolicy(n_arms=K)", "BayesUCB()", "BayesUCB(K)"),
    ("UCBTuned()", None, None, "UCBVtuned(K)"),
    ("UCBV()", None, None, "UCBV(K)"),
    ("MOSS()", "MOSSPolicy(n_arms=K, horizon=T)", None, "MOSSH(K, T)"),
    ("IMED()", None, None, "IMED(K)"),
    ("ExploreThenCommit()", None, None, "ETC_KnownGap(K, T, 0.5)"),
    ("EpsilonGreedy()", "EpsilonGreedyPolicy(n_arms=K)", "EpsilonGreedy(0.1)", "EpsilonGreedy(K)"),
    (
        "EpsilonGreedy(1, schedule=Inverse())",
        "DecayingEpsilonGreedyPolicy(n_arms=K)",
        "EpsilonGreedy(1, 0.01)",
        "EpsilonDecreasing(K)",
    ),
    ("Softmax()", "SoftmaxPolicy(n_arms=K, temperature=0.1)", None, "Softmax(K, 0.1)"),
    ("UCB()", "UCBPolicy(n_arms=K)", "UCB(1)", "UCB(K)"),
    ("Gradient()", "GradientBanditPolicy(n_arms=K)", None, None),
    ("Pursuit()", None, None, "ProbabilityPursuit(K)"),
    ("Thompson(Normal(1))", "GaussianThompsonSamplingPolicy(n_arms=K)", None, None),
    (
        "UCB(model=Tabular(discount=0.99))",
        "DiscountedUCBPolicy(n_arms=K, discount_factor=0.99)",
        None,
        "DiscountedUCB(K)",
    ),
    ("UCB(model=Tabular(window=100))", "SlidingWindowUCBPolicy(n_arms=K)", None, "SWUCB(K, 100)"),
    (
        "Thompson(Beta(discount=0.95))",
        "DiscountedBernoulliThompsonSamplingPolicy(n_arms=K)",
        None,
        "DiscountedThompson(K)",
    ),
    (
        "Thompson(Beta(window=100))",
        "SlidingWindowBernoulliThompsonSamplingPolicy(n_arms=K)",
        None,
        None,
    ),
    ("glr_kl_ucb()", None, None, "BernoulliGLR_IndexPolicy(K, horizon=T, policy=klUCB_forGLR)"),
    ("Exp3()", "EXP3Policy(n_arms=K)", "Exp3(0.07)", "Exp3(K)"),
    ("Exp3S()", None, None, "Exp3S(K, horizon=T, max_nb_random_events=1)"),
    ("TsallisINF()", None, None, "TsallisInf(K)"),
    ("SuccessiveElimination()", "SuccessiveEliminationPolicy(n_arms=K)", None, None),
]


def peers():
    """Each library takes 1000 steps at a time, by its fastest public way."""
    names = vars(tb.models) | vars(tb.schedules) | vars(tb.policies)
    env = tb.envs.Bernoulli(means=MEANS)
    for ours, *theirs in CASES:
        job = partial(tb.simulate, env, eval(ours, names), RUNS, STEPS, 0, "cpu", True)
        with threads(1):
            cost = fastest({ours: job}, repeats=4)[ours] / (RUNS * STEPS)
        costs = {name: _time(name, each) for name, each in zip(LIBRARIES, theirs, strict=True)}
        least = min(filter(None, costs.values()), default=None)
        yield (
            {"policy": f"`{ours}`", "torchbandit, ns": f"{cost * 1e9:,.1f}"}
            | {f"{name}, ns": f"{x * 1e9:,.0f}" if x else "" for name, x in costs.items()}
            | {"speed-up": f"{least / cost:,.0f}×" if least else ""}
        )


@cache
def least_cost(ours, arms):
    """Return the fastest library's seconds per pull for one of the `CASES`, if any has it."""
    theirs = next((rest for name, *rest in CASES if name == ours), [None] * len(LIBRARIES))
    means = np.random.default_rng(0).random(arms)
    costs = (_time(name, each, means) for name, each in zip(LIBRARIES, theirs, strict=True))
    return min(filter(None, costs), default=None)


def _time(library, expression, means=MEANS):
    python = os.environ.get(f"{library.upper()}_PYTHON")
    if not (python and expression):
        return None
    script = Path(__file__).with_name("peer_loops.py")
    words = [python, script, library, expression, *map(str, means)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{library}'s {expression} failed:\n{done.stderr}")
    return float(done.stdout)
