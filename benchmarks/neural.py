"""Neural policies: the cost of a decision on one core, and what they earn at their defaults.

CALVERA_PYTHON names a Python that has calvera and scikit-learn. Without it, that row is left out.
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets

import torchbandit as tb
from benchmarks.timing import fastest, threads

DATA = Path(__file__).parents[2] / "shared" / "data"
POLICIES = {
    "epsilon_greedy": tb.policies.EpsilonGreedy,
    "lin_ucb": tb.policies.lin_ucb,
    "neural_ucb": tb.policies.neural_ucb,
    "neural_ts": tb.policies.neural_ts,
    "neural_linear": tb.policies.neural_linear,
    "ensemble": tb.policies.ensemble,
    "policy_gradient": tb.policies.PolicyGradient,
}
MAIN = ("epsilon_greedy", "neural_ucb", "neural_ts")
# Calvera's gradients are large enough for glibc to hand their memory back after every decision.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


def neural_peers():
    """NeuralUCB on one pass through the digits: 16 runs of ours, and 4 of calvera's."""
    env, runs, steps = tb.envs.Digits(), 16, 1797
    theirs = _calvera(runs=4)
    if theirs is not None:
        yield _row("calvera", *theirs, "")
    for options in ({}, {"train_every": 2}, {"train_every": 3}, {"gradients": "all"}):
        policy = tb.policies.neural_ucb(model=tb.models.Neural(**options))
        job = partial(tb.simulate, env, policy, runs, steps, device="cpu")
        with threads(1):
            result = job()
            cost = fastest({"ours": job}, repeats=2)["ours"] / (runs * steps)
        name = ", ".join(["neural_ucb", *(f"{key}={value}" for key, value in options.items())])
        ratio = f"{theirs[0] / cost:.0f}×" if theirs else ""
        yield _row(name, cost, result.totals["mean_reward"], ratio)


def neural_rewards():
    """Mean reward in 16 runs of one pass. Of these data, only digits had a say in the defaults."""
    envs = {
        "digits": tb.envs.Digits(),
        "wine": tb.envs.Dataset(*datasets.load_wine(return_X_y=True), "none"),
        "breast cancer": tb.envs.Dataset(*datasets.load_breast_cancer(return_X_y=True), "none"),
    }
    for name in POLICIES:
        yield {"policy": name} | {
            title: _figure(env, name, 16, None, "mean_reward") for title, env in envs.items()
        }


def neural_synthetic():
    """Regret in 8 runs of 2000 steps."""
    envs = {"nonlinear": tb.envs.Nonlinear(), "wheel, delta 0.7": tb.envs.Wheel(0.7)}
    for name in POLICIES:
        yield {"policy": name} | {
            title: _figure(env, name, 8, 2000, "regret") for title, env in envs.items()
        }


def neural_scales():
    """The share of digits that are named right in 8 runs, with other units for pixels or reward."""
    pixels, digits = datasets.load_digits(return_X_y=True)
    envs = {
        "pixels × 10^6 + 10^9": tb.envs.Dataset(pixels / 16 * 1e6 + 1e9, digits, "none"),
        "rewards 5000 or 6000": tb.envs.Dataset(
            pixels / 16, digits, "none", rewards=(5000 + 1000 * np.eye(10)).tolist()
        ),
    }
    for name in MAIN[1:]:
        yield {"policy": name} | {
            title: _figure(env, name, 8, None, "optimal_rate") for title, env in envs.items()
        }


def neural_shuttle():
    """Regret of neural_ts in 20 runs of 10,000 steps."""
    for scaling in ("standard", "unit_norm") if DATA.exists() else ():
        env = tb.envs.Dataset(DATA / "statlog_shuttle.csv.gz", "label", scaling)
        yield {"scaling": scaling, "regret": _figure(env, "neural_ts", 20, 10_000, "regret")}


def neural_mushroom():
    """Regret in 8 runs of one pass, with standardised one-hot columns and 1 for the right class."""
    for name in MAIN if DATA.exists() else ():
        env = tb.envs.Dataset(DATA / "mushroom.csv.gz", "class")
        yield {"policy": name, "regret": _figure(env, name, 8, None, "regret")}


def _figure(env, name, runs, steps, total):
    result = tb.simulate(env, POLICIES[name](), runs, steps, device="cpu", compile=False)
    return _mean(result.totals[total], digits=0 if total == "regret" else 3)


def _mean(values, digits):
    error = np.std(values, ddof=1) / len(values) ** 0.5
    return f"{np.mean(values):,.{digits}f} ± {error:,.{digits}f}"


def _row(name, cost, rewards, ratio):
    return {"": name, "µs": f"{cost * 1e6:,.0f}", "reward": _mean(rewards, 3), "speed-up": ratio}


def _calvera(runs):
    """Return the least seconds per decision of a run, and each run's mean reward."""
    if not (python := os.environ.get("CALVERA_PYTHON")):
        return None
    words = [python, Path(__file__).with_name("neural_calvera.py"), *map(str, range(runs))]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | KEEP_MEMORY)
    if done.returncode:
        raise RuntimeError(f"calvera failed:\n{done.stderr}")
    costs, rewards = np.loadtxt(done.stdout.splitlines()).T
    return costs.min(), rewards
