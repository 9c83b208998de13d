"""The cost of a pull on one core, beside hand-written Numba and NumPy and other libraries.

The product's time is that of a whole `tb.simulate` call with a warm cache, set-up included.
"""

from functools import cache, partial

import numpy as np

import torchbandit as tb
from benchmarks import peers
from benchmarks.cases import CASES
from benchmarks.timing import fastest, threads

# Arms, runs and steps.
EVERY_SHAPE = [
    *((arms, 1, 10**6) for arms in (2, 10, 100, 1000)),
    *((arms, 100, 10**5) for arms in (2, 10, 100, 1000)),
    *((arms, 2000, 5000) for arms in (2, 10, 100, 1000)),
    *((arms, 10**6, 100) for arms in (2, 10, 100)),
    (10, 2000, 100),
    (10, 2000, 1000),
]
CORNERS = [(2, 2000, 5000), (10, 100, 10**5), (100, 2000, 5000), (1000, 100, 20_000)]
FAMILIES = ["ucb", "gradient", "thompson", "kl_ucb", "exp3", "window_ucb", "successive_elimination"]
# Slow ways take part of a job, at the same cost per pull. NumPy is fastest in blocks of this size.
SLOW_CELLS = 2**24
NUMPY_CELLS = 2**16


def policies():
    for name in CASES:
        yield {"policy": name} | measure(name, arms=10, runs=2000, steps=20_000, repeats=5)


def shapes():
    cells = [("epsilon_greedy", shape) for shape in EVERY_SHAPE]
    for name, (arms, runs, steps) in cells + [(name, x) for name in FAMILIES for x in CORNERS]:
        shape = {"policy": name, "arms": str(arms), "runs": f"{runs:,}", "steps": f"{steps:,}"}
        yield shape | measure(name, arms, runs, steps, repeats=2)


def measure(name, arms, runs, steps, repeats):
    """Return a row of the table."""
    case, (numba, numpy), rng = CASES[name], _baselines(name), np.random.default_rng(0)
    product = partial(tb.simulate, case.env(arms), case.policy(), device="cpu", delay=case.delay)
    batch = min(runs, max(NUMPY_CELLS // arms, 100), 8000)
    slow = min(steps, max(SLOW_CELLS // (batch * arms), 100), 1000)
    # Numba takes a run at a time, so fewer runs cost it the same per pull.
    few = max(1, min(runs, 2 * SLOW_CELLS // (steps * arms)))
    eager = runs if runs <= 2000 else batch
    ways = {
        "compiled": (partial(product, runs, steps, compile=True), runs * steps),
        "eager": (partial(product, eager, slow, compile=False), eager * slow),
        "Numba": (partial(numba, rng, few, steps, arms), few * steps),
        "NumPy": (partial(numpy, rng, batch, slow, arms), batch * slow),
    }
    with threads(1):
        policies = len(product(runs=2, steps=100, compile=True).summary)  # This fills the cache.
        seconds = fastest({way: action for way, (action, _) in ways.items()}, repeats)
    # A search comes with an even split, whose pulls count too.
    seconds["compiled"] /= policies
    seconds["eager"] /= policies
    cost = {way: seconds[way] / pulls * 1e9 for way, (_, pulls) in ways.items()}
    ratio = min(cost["Numba"], cost["NumPy"]) / cost["compiled"]
    library = peers.least_cost(case.peer, arms)
    return {f"{way}, ns": f"{value:,.1f}" for way, value in cost.items()} | {
        "library, ns": "" if library is None else f"{library * 1e9:,.0f}",
        "speed-up": f"{ratio:.2f}×",
    }


@cache
def _baselines(name):
    """A baseline that earns another reward is not the same algorithm. This also compiles it."""
    case, rng = CASES[name], np.random.default_rng(0)
    sizes = {"runs": 2000, "steps": 500, "delay": case.delay, "device": "cpu", "compile": True}
    summary = tb.simulate(case.env(10), case.policy(), **sizes).summary[0]
    loops = case.numba(), case.numpy()
    for loop in loops:
        reward = loop(rng, summary["runs"], summary["steps"], 10)
        if abs(reward - summary["mean_reward"]) > 6 * summary["mean_reward_se"]:
            raise AssertionError(f"A baseline earns {reward}, and torchbandit {summary}.")
    return loops
