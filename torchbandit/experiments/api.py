"""The functions that run experiments from Python."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError
from torchbandit.core.policy import Policy
from torchbandit.engine.plan import Compile
from torchbandit.engine.setup import sizes
from torchbandit.experiments import provenance
from torchbandit.experiments.experiment import Experiment
from torchbandit.experiments.lineup import Policies
from torchbandit.experiments.result import Result
from torchbandit.experiments.sweeps import Sweep

Folder = str | os.PathLike[str]


def simulate(
    env: Environment,
    policy: Policy | Sweep,
    runs: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: torch.device | str = "auto",
    compile: Compile = "auto",
    *,
    label: str | None = None,
    **options: Any,
) -> Result:
    """Run independent copies of `policy`, each on its own problem from `env`.

    Neither module is changed. `label` names the policy, and the rest is as in `compare`.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), tb.policies.UCB(c=0), steps=50)
    >>> float(result.regret[-1]), float(result.optimal_rate[-1])
    (1.0, 1.0)
    """
    policies: Policies = [policy] if label is None else {label: policy}
    return compare(env, policies, runs, steps, seed, device, compile, **options)


def compare(
    env: Environment,
    policies: Policies,
    runs: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: torch.device | str = "auto",
    compile: Compile = "auto",
    *,
    delay: int = 0,
    update_every: int = 1,
    folder: Folder | None = None,
    resume: Folder | None = None,
    progress: bool = False,
) -> Result:
    """Run several policies on the same problems and noise.

    >>> import torchbandit as tb
    >>> policies = [tb.policies.Uniform(), tb.policies.UCB()]
    >>> result = tb.compare(tb.envs.Gaussian(), policies, runs=200, steps=100)
    >>> result.ranking, result.difference("uniform", "ucb").clear
    (['ucb', 'uniform'], True)

    Args:
        policies: A list, or a dict by label. A `Sweep` may stand in place of a policy.
        runs: How many independent problems each policy meets. None is 2000, unless the
            environment has a number of its own.
        steps: How many pulls it has on each. None is 1000, or the length of the environment's data.
        seed: Decides all random draws.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        compile: True, False, or "auto" for whichever should finish sooner.
        delay: How many more decisions are made before a reward is known.
        update_every: Policies learn only after steps that are a multiple of this.
        folder: A new or empty folder for TensorBoard's curves, checkpoints and the final files.
            Without one, nothing is written.
        resume: The folder of the same experiment, to go on from its checkpoint.
        progress: Whether long work shows a progress bar.
    """
    if None not in (folder, resume) and Path(str(folder)).resolve() != Path(str(resume)).resolve():
        raise InputError("A resumed job stays in its folder. Give resume without folder.")
    runs, steps = sizes(env, runs, steps)
    options: dict[str, Any] = {"runs": runs, "steps": steps, "seed": seed, "device": device}
    options |= {"compile": compile, "delay": delay, "update_every": update_every}
    command = provenance.call("tb.compare", env, policies, **options)
    place = folder if resume is None else resume
    with torch.inference_mode(False):  # Policies may learn by autograd.
        experiment = Experiment(env, policies, command=command, **options)
        return experiment.run(None if place is None else Path(place), resume is not None, progress)


def sweep(
    env: Environment,
    policy: Policy | Callable[..., Policy],
    grid: Mapping[str, Iterable[Any]],
    **options: Any,
) -> Result:
    """Run `policy` at each point of `grid`, as one batch, and then the best one on fresh runs.

    See `Sweep` for these two, and `simulate` for the `options`.

    >>> import torchbandit as tb
    >>> grid = {"epsilon": [0.0, 0.1, 1.0]}
    >>> result = tb.sweep(tb.envs.Gaussian(), tb.policies.EpsilonGreedy(), grid, runs=200)
    >>> result.best.labels
    ['epsilon_greedy epsilon=0.1']
    """
    return simulate(env, Sweep(policy, grid), **options)
