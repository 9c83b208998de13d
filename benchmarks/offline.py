"""Evaluation on logs: how often intervals hold the truth, time beside a peer, and peak memory.

OBP_PYTHON names a Python that has Open Bandit Pipeline, which is no dependency. LOGS sets how many
logs of each kind the coverage rests on.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np

import torchbandit as tb
from benchmarks import offline_logs as logs
from benchmarks.timing import fastest, threads

RARE = logs.MEANS / 100
KINDS = {
    "Fixed": logs.fixed,
    "Fixed, with a context": logs.contextual,
    "Fixed, log-normal rewards": partial(
        logs.fixed, noise=lambda rng, rows: rng.lognormal(-0.5, 1, rows)
    ),
    "Fixed, log-normal rewards in 2% of 2000 rows": partial(
        logs.fixed,
        rows=2000,
        noise=lambda rng, rows: rng.lognormal(-0.5, 1, rows) * (rng.random(rows) < 0.02) * 50,
    ),
    "Fixed, 0.5% clicks": partial(logs.fixed, means=RARE),
    "Fixed, 0.5% clicks, 10,000 rows": partial(logs.fixed, rows=10_000, means=RARE),
    "Thompson agent": logs.agent,
    "Thompson agent, 0.5% clicks, 10,000 rows": partial(
        logs.agent, rows=10_000, means=RARE, batch=250
    ),
    "Thompson agent, `floor=0`": partial(logs.agent, floor=0),
    "Thompson, no floor, exact propensities": logs.plain_thompson,
}
FOUR = ("ips", "snips", "dm", "dr")
# A child starts with its parent's peak, so a small process stands in between.
MEASURE = (
    "import resource, subprocess, sys, time; began = time.perf_counter();"
    "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=sys.stderr);"
    "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def coverage():
    """Each cell has ips and then dr."""
    for name, make in KINDS.items():
        with threads(1):
            records = logs.study(make, int(os.environ.get("LOGS", 150)))
        for policy in ("uniform", "greedy"):
            ips, dr = records[policy, "ips"], records[policy, "dr"]
            yield {
                "logging": name * (policy == "uniform"),
                "scored": policy,
                "bias, in standard errors": f"{ips.bias:z.1f}, {dr.bias:z.1f}",
                "% covered": f"{100 * ips.covered:.1f}, {100 * dr.covered:.1f}",
                "width": f"{ips.width:.2f}, {dr.width:.2f}",
                "% poor overlap": f"{100 * ips.poor:.0f}",
                "% covered by ± 1.96 s.e.": f"{100 * ips.ordinary:.1f}" * (policy == "uniform"),
            }


def speed():
    """Four estimators with intervals, and the reward model, for 10,000 rows of 80 arms."""
    for features in (0, 20):
        log = _log(10_000, 80, features)
        job = partial(tb.offline.evaluate, log, tb.policies.Uniform(), estimators=FOUR)
        with threads(1):
            seconds = fastest({"ours": job}, repeats=10)["ours"]
        row = {"features": str(features), "torchbandit, ms": f"{seconds * 1e3:,.0f}"}
        # The defaults of its OffPolicyEvaluation, and of its estimators.
        for samples in (100, 10_000) if "OBP_PYTHON" in os.environ else ():
            theirs, ips = _obp(log, samples)
            np.testing.assert_allclose(job()["ips"].value, ips)
            row[f"OBP, {samples:,} resamples, ms"] = (
                f"{theirs * 1e3:,.0f} ({theirs / seconds:.0f}×)"
            )
        yield row


def memory():
    """The whole command on 10,000,000 rows of 10 arms, with all six estimators and all files."""
    with tempfile.TemporaryDirectory() as folder:
        log = _log(10**7, 10, 0)
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            database.register("log", log)
            database.table("log").write_csv(f"{folder}/log.csv")
        for words in (["+policy=uniform"], ["compare=[uniform,thompson,ucb]"]):
            command = ["-m", "torchbandit.offline", "log=log.csv", *words]
            seconds, peak = _run(sys.executable, "-c", MEASURE, *command, cwd=folder)
            yield {
                "command": f"`{words[0]}`",
                "seconds": f"{seconds:.1f}",
                "peak memory, GB": f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f}",
            }


def _log(rows, arms, features):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(arms, 5))
    arm = rng.choice(arms, rows, p=shares)
    reward = rng.random(rows) < rng.uniform(0, 0.1, arms)[arm]
    log = {"arm": arm, "reward": reward.astype(np.int64), "propensity": shares[arm]}
    return log | ({"context": rng.normal(size=(rows, features))} if features else {})


def _obp(log, samples):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/log.npz", **log)
        script = Path(__file__).with_name("offline_obp.py")
        one_core = os.environ | {"OMP_NUM_THREADS": "1"}
        return _run(
            os.environ["OBP_PYTHON"], script, f"{folder}/log.npz", str(samples), env=one_core
        )


def _run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr}")
    return [float(word) for word in done.stdout.split()]
