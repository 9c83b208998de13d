"""Pulls per second on a GPU, beside hand-written JAX on the same card. Needs `jax[cuda]`."""

from functools import partial

import torch

import torchbandit as tb
from benchmarks.timing import fastest

# The policy, and its arms, runs and steps.
CASES = [
    ("epsilon_greedy", 10, 10**6, 1000),
    ("ucb", 10, 10**6, 1000),
    ("gradient", 10, 10**6, 1000),
    ("thompson", 10, 10**6, 200),
    ("epsilon_greedy", 10, 10**6, 10_000),
    ("epsilon_greedy", 10, 2000, 10_000),
    ("epsilon_greedy", 100, 10**5, 1000),
    ("epsilon_greedy", 1000, 10**4, 1000),
]
POLICIES = {
    "epsilon_greedy": tb.policies.EpsilonGreedy,
    "ucb": tb.policies.UCB,
    "gradient": tb.policies.Gradient,
    "thompson": tb.policies.Thompson,
}
EAGER_STEPS = 200


def gpu():
    """JAX gets the better of two layouts. Ours is a whole `tb.simulate` call, set-up included."""
    if not torch.cuda.is_available():
        yield {"skipped": "There is no GPU."}
        return
    from benchmarks import jax_loops

    for name, arms, runs, steps in CASES:
        env = (tb.envs.Bernoulli if name == "thompson" else tb.envs.Gaussian)(arms)
        ours = partial(tb.simulate, env, POLICIES[name](), runs, device="cuda")
        ways = {first: jax_loops.simulator(name, runs, steps, arms, first) for first in (0, 1)}
        (summary,) = ours(steps, compile=True).summary
        for loop in ways.values():
            if abs((reward := loop()) - summary["mean_reward"]) > 6 * summary["mean_reward_se"]:
                raise AssertionError(f"JAX earns {reward}, and torchbandit {summary}.")
        ways["compiled"] = partial(ours, steps, compile=True)
        ways["eager"] = partial(ours, EAGER_STEPS, compile=False)
        seconds = fastest(ways, repeats=3)
        jax = min(seconds[0], seconds[1])
        yield {
            "policy": name,
            "arms": str(arms),
            "runs": f"{runs:,}",
            "steps": f"{steps:,}",
            "compiled, pulls/s": f"{runs * steps / seconds['compiled']:.2g}",
            "eager, pulls/s": f"{runs * EAGER_STEPS / seconds['eager']:.2g}",
            "JAX, pulls/s": f"{runs * steps / jax:.2g}",
            "speed-up": f"{jax / seconds['compiled']:.2f}×",
        }
