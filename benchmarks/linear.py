"""Linear and logistic policies: the cost of a decision on one core, and what they earn.

BANDITLAB_PYTHON, PYMAB_PYTHON, MABWISER_PYTHON and VOWPALWABBIT_PYTHON each name a Python that has
that library and scikit-learn. One without such a variable is left out.
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets

import torchbandit as tb
from benchmarks import linear_loops
from benchmarks.timing import fastest, threads

LIBRARIES = ("banditlab", "pymab", "MABWiser", "VowpalWabbit")
POLICIES = ("lin_ucb", "lin_ts")
DATA = Path(__file__).parents[2] / "shared" / "data"


def textbook(name):
    """Return the form of a policy that the papers, other libraries and `linear_loops` have."""
    return getattr(tb.policies, name)(model=tb.models.Linear(ridge=1, intercept=False))


def linear_peers():
    """Digits: 64 features, 10 arms, and 32 runs of one pass. Eager steps take a fifth of it."""
    env, runs, steps = tb.envs.Digits(), 32, 1797
    for name in POLICIES:
        theirs = {library: _peer(library, name) for library in LIBRARIES}
        least = min(filter(None, theirs.values()), default=None)
        for form, policy in {
            "ridge 1": textbook(name),
            "default": getattr(tb.policies, name)(),
        }.items():
            cost = _costs(_ours(env, policy, runs, steps), repeats=3)
            yield (
                {"policy": f"{name}, {form}"}
                | {
                    f"{way}, µs": f"{x * 1e6:,.1f}" if x else ""
                    for way, x in (cost | theirs).items()
                }
                | {"speed-up": f"{least / cost['compiled']:.1f}×" if least else ""}
            )


def linear_by_hand():
    """`env=linear`: 10 features, 10 arms, and 1000 runs of 1000 steps."""
    runs, steps, arms, features = 1000, 1000, 10, 10
    env, rng = tb.envs.Linear(arms, features), np.random.default_rng(0)
    for name in POLICIES:
        ways = _ours(env, textbook(name), runs, steps)
        ways["default, compiled"] = _ours(env, getattr(tb.policies, name)(), runs, steps)[
            "compiled"
        ]
        (summary,) = ways["compiled"][0]().summary
        makers = {"NumPy": linear_loops.numpy_simulator, "Numba": linear_loops.numba_simulator}
        for way, make in makers.items():
            ways[way] = partial(make(name), rng, runs, steps, arms, features), runs * steps
            # A baseline that earns another reward is not the same algorithm.
            if (
                abs((reward := ways[way][0]()) - summary["mean_reward"])
                > 6 * summary["mean_reward_se"]
            ):
                raise AssertionError(f"{way} earns {reward}, and torchbandit {summary}.")
        cost = _costs(ways, repeats=3)
        yield (
            {"policy": name}
            | {f"{way}, ns": f"{x * 1e9:,.0f}" for way, x in cost.items()}
            | {f"speed-up over {way}": f"{cost[way] / cost['compiled']:.2f}×" for way in makers}
        )


def linear_rewards():
    """The mean reward of one pass, ± its standard error over 32 runs.

    The defaults were chosen on digits, Shuttle and synthetic problems, and on none of the others.
    """
    envs = {"digits": tb.envs.Digits()}
    for name in ("wine", "breast_cancer", "iris"):
        envs[name] = tb.envs.Dataset(*getattr(datasets, f"load_{name}")(return_X_y=True), "none")
    for (name, env), steps in zip(envs.items(), (1797, 178, 569, 150), strict=True):
        yield _row(name, env, steps, "mean_reward", ".3f")


def linear_regret():
    """Regret on two data sets of the UCI repository, if they are in ../shared/data."""
    if not DATA.is_dir():
        yield {"data": f"skipped: there is no {DATA}"}
        return
    shuttle = tb.envs.Dataset(DATA / "statlog_shuttle.csv.gz", "label", "unit_norm")
    yield _row("Shuttle", shuttle, 10_000, "regret", ".0f", runs=20)
    mushroom = tb.envs.Dataset(DATA / "mushroom.csv.gz", "class", "none")
    yield _row("Mushroom", mushroom, 8124, "regret", ".0f", runs=20)


def _row(data, env, steps, metric, digits, runs=32):
    names = ("lin_ucb", "lin_ts", "logistic_ucb", "logistic_ts")
    policies = {name: getattr(tb.policies, name)() for name in names} | {
        "square_cb": tb.policies.SquareCB(),
        "LinUCB, ridge 1": textbook("lin_ucb"),
        "ε-greedy, no context": tb.policies.EpsilonGreedy(),
    }
    return {"data": data} | {
        row["policy"]: f"{row[metric]:{digits}} ± {row[f'{metric}_se']:{digits}}"
        for row in tb.compare(env, policies, runs, steps, device="cpu").summary
    }


def _ours(env, policy, runs, steps):
    job = partial(tb.simulate, env, policy, runs, device="cpu")
    return {
        "compiled": (partial(job, steps, compile=True), runs * steps),
        "eager": (partial(job, steps // 5, compile=False), runs * (steps // 5)),
    }


def _costs(ways, repeats):
    """Return the seconds per decision of each way: an action, and its number of decisions."""
    with threads(1):
        seconds = fastest({way: action for way, (action, _) in ways.items()}, repeats)
    return {way: seconds[way] / decisions for way, (_, decisions) in ways.items()}


def _peer(library, policy):
    if not (python := os.environ.get(f"{library.upper()}_PYTHON")):
        return None
    words = [python, Path(__file__).with_name("linear_peers.py"), library.lower(), policy]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(words, capture_output=True, text=True, env=one_core)
    if done.returncode:
        raise RuntimeError(f"{library}'s {policy} failed:\n{done.stderr}")
    return float(done.stdout)
