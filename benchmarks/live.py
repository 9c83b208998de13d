"""The cost of a live decision with its update on one core, beside other libraries'.

PYMAB_PYTHON, RIVER_PYTHON, MABWISER_PYTHON and VOWPALWABBIT_PYTHON each name a Python that has
that library. One without such a variable is left out.
"""

import os
import subprocess
import sys
from pathlib import Path

LIBRARIES = ("pymab", "river", "MABWiser", "VowpalWabbit")
POLICIES = {
    "epsilon": "ε-greedy",
    "ucb": "UCB",
    "thompson": "Thompson",
    "linucb": "LinUCB, 20 features",
}


def live():
    """10 arms, binary rewards, the agent's defaults. The speed-up is over the fastest library."""
    for batch in (1000, 1):
        for policy, title in POLICIES.items():
            ours = _time(sys.executable, "torchbandit", policy, batch)
            logged = _time(sys.executable, "logged", policy, batch)
            costs = {name: _peer(name, policy, batch) for name in LIBRARIES}
            least = min(filter(None, costs.values()), default=None)
            costs = {"torchbandit": ours, "with its log": logged} | costs
            yield (
                {"policy": title, "decisions a call": str(batch)}
                | {f"{name}, µs": f"{x * 1e6:,.2f}" if x else "" for name, x in costs.items()}
                | {"speed-up": f"{least / ours:.2f}×" if least else ""}
            )


def _peer(library, policy, batch):
    python = os.environ.get(f"{library.upper()}_PYTHON")
    if not python or (library == "VowpalWabbit" and policy in ("ucb", "thompson")):
        return None
    return _time(python, library.lower(), policy, batch)


def _time(python, library, policy, batch):
    words = [python, Path(__file__).with_name("live_loops.py"), library, policy, str(batch)]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(words, capture_output=True, text=True, env=one_core)
    if done.returncode:
        raise RuntimeError(f"{library}'s {policy} failed:\n{done.stderr}")
    return float(done.stdout)
