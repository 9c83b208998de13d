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
    "linucb": "LinUCB, ridge 1",
    "default_linucb": "LinUCB, our default",
}


def live():
    """10 arms, binary rewards, 20 features for LinUCB, and the agent's defaults.

    Only MABWiser has calls for batches. The other libraries are called in a loop.
    """
    for batch in (1000, 1):
        costs = {name: _peer(name, batch) for name in LIBRARIES}
        ours, logged = (_times(sys.executable, way, batch) for way in ("torchbandit", "logged"))
        for policy, title in POLICIES.items():
            theirs = {
                name: each.get(policy.removeprefix("default_")) for name, each in costs.items()
            }
            shown = {"torchbandit": ours[policy], "with its log": logged[policy]} | theirs
            least = min(filter(None, theirs.values()), default=None)
            yield (
                {"policy": title, "decisions a call": str(batch)}
                | {f"{name}, µs": f"{x * 1e6:,.2f}" if x else "" for name, x in shown.items()}
                | {"speed-up over the fastest": f"{least / ours[policy]:.2f}×" if least else ""}
            )


def _peer(library, batch):
    python = os.environ.get(f"{library.upper()}_PYTHON")
    policies = [policy for policy in POLICIES if not policy.startswith("default_")]
    policies = ["epsilon", "linucb"] if library == "VowpalWabbit" else policies
    return _times(python, library.lower(), batch, policies) if python else {}


def _times(python, library, batch, policies=tuple(POLICIES)):
    words = [python, Path(__file__).with_name("live_loops.py"), library, str(batch), *policies]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(words, capture_output=True, text=True, env=one_core)
    if done.returncode:
        raise RuntimeError(f"{library} failed:\n{done.stderr}")
    return dict(zip(policies, map(float, done.stdout.split()), strict=True))
