"""Whole processes: starting up, the command line, and peak memory."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import fastest

CLASSICS = (
    "epsilon,softmax,drift_step_size,optimistic,ucb,drift_ucb,comparison,damped_comparison,pursuit,"
    "preference_pursuit,gradient,drift_gradient,single_run,bernoulli_epsilon,bernoulli_drift"
)
# Each way of running, as its `compile` and whether the cache is warm.
WAYS = {"eager": ("false", False), "cold": ("true", False), "warm": ("true", True)}
WAYS["auto, cold"] = ("auto", False)
# From Python or from the command line, the cores, and the job.
JOBS = [
    ("Python", 1, "Gaussian(10)", "UCB()", 2000, 1000),
    ("Python", 1, "Gaussian(10)", "UCB()", 2000, 5000),
    ("Python", 1, "Gaussian(10)", "UCB()", 2000, 20_000),
    ("Python", 2, "Gaussian(10)", "Gradient()", 100, 10_000),
    ("Python", 2, "Gaussian(100)", "Gradient()", 2000, 1000),
    ("Python", 2, "Gaussian(1000)", "UCB()", 100, 5000),
    ("Python", 1, "Bernoulli(10)", "Thompson()", 2000, 1000),
    ("Python", 1, "Digits()", "lin_ucb()", 32, 1797),
    ("command", 1, "gaussian", "policy=ucb", 2000, 1000),
    ("command", 2, "gaussian", "compare=[ucb,gradient,softmax,epsilon_greedy]", 2000, 2500),
    ("command", 2, "bernoulli", "policy=ucb +sweep.c=[0.5,1,2] delay=20", 2000, 1000),
    ("command", 2, "drifting_gaussian", "policy=softmax", 2000, 5000),
]
# A child starts with its parent's peak, so a small process stands in between.
MEASURE = (
    "import resource, subprocess, sys, time; began = time.perf_counter();"
    "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=sys.stderr);"
    "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def processes():
    """Seconds and peak GB of a whole process. The command line also draws and writes its files."""
    for interface, cores, env, policy, runs, steps in JOBS:
        found = {}
        with tempfile.TemporaryDirectory() as folder:
            for way, (compile, warm) in WAYS.items():
                words = _words(interface, env, policy, runs, steps, compile)
                shared = folder if warm or way == "cold" else None
                found[way] = _measured(*words, cache=shared, cores=cores)
        better = min(found["eager"][0], found["cold"][0])
        job = f"`{env}`, `{policy}`, {runs:,} × {steps:,}"
        yield (
            {"from": interface, "cores": str(cores), "job": job}
            | {way: f"{seconds:.1f} s, {peak:.2f} GB" for way, (seconds, peak) in found.items()}
            | {"auto over the better": f"{found['auto, cold'][0] / better:.2f}"}
        )


def _words(interface, env, policy, runs, steps, compile):
    if interface == "command":
        sizes = f"runs={runs}", f"steps={steps}", "device=cpu", f"compile={compile}"
        return "-m", "torchbandit", f"env={env}", *policy.split(), *sizes
    way = repr(compile) if compile == "auto" else compile.title()
    call = f"tb.simulate(tb.envs.{env}, tb.policies.{policy}, {runs}, {steps}, 0, 'cpu', {way})"
    return "-c", f"import torchbandit as tb; {call}"


def commands():
    """Each starts with an empty cache of compiled loops."""
    for name, words, repeats in (
        ("The default command", [], 7),
        ("The 15 classic experiments", ["-m", f"+experiment={CLASSICS}"], 2),
    ):
        actions = {
            "import": lambda: [_run("-c", "import torch") for _ in range(3)],
            "command": partial(_run, "-m", "torchbandit", "device=cpu", *words),
        }
        seconds = fastest(actions, repeats)
        yield {
            "command": name,
            "seconds": f"{seconds['command']:.2f}",
            "import torch, s": f"{seconds['import'] / 3:.2f}",
            "ratio": f"{3 * seconds['command'] / seconds['import']:.1f}",
        }


def memory():
    """From the command line, with compiling, checkpoints and all files."""
    for runs, steps in ((2000, 1000), (10**6, 1000), (100, 10**6), (100, 10**7)):
        words = ("-m", "torchbandit", "device=cpu", f"runs={runs}", f"steps={steps}")
        seconds, peak = _measured(*words)
        yield {
            "runs": f"{runs:,}",
            "steps": f"{steps:,}",
            "seconds": f"{seconds:.1f}",
            "peak memory, GB": f"{peak:.2f}",
        }


def _measured(*words, **options):
    """Return the seconds and the peak GB of a Python process."""
    seconds, peak = map(float, _run("-c", MEASURE, *words, **options).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def _run(*words, cache=None, cores=None):
    """Run Python in a new folder, and return what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TORCHBANDIT_CACHE": cache or f"{folder}/cache"}
        environment |= {"OMP_NUM_THREADS": str(cores)} if cores else {}
        done = subprocess.run(
            [sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr}")
    return done.stdout
