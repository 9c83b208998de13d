"""Decide whether a build pays, for a process that may go on to other jobs.

As with renting skis, eager steps go on until they have cost as much as the build would. So a
series of small jobs loses at most that much.
"""

import sys

# The first build of a process also has to import torch's tracer.
IMPORT_SECONDS = 1.3

# For each step that has run eagerly, the seconds that its code would have saved, less its price.
_gains: dict[str, float] = {}


def pays(name: str, saving: float, price: float) -> bool:
    """Say whether to build the code called `name`, which saves this job so many seconds."""
    _gains[name] = gain = _gains.get(name, -price) + saving
    imported = "torchbandit.engine.compiler.graph" in sys.modules
    return gain > 0 and (imported or sum(max(x, 0) for x in _gains.values()) > IMPORT_SECONDS)
