"""Run the named parts, or else the map of the speed, and print their tables as Markdown."""

import argparse
import os
import platform
import tempfile

import torch

from benchmarks import commands, gpu, linear, live, neural, offline, peers, pulls, scaling, tables

# The speed of simulations, in all shapes and by all ways of running them.
MAP = {
    "policies": pulls.policies,
    "shapes": pulls.shapes,
    "linear": linear.linear_by_hand,
    "linear-peers": linear.linear_peers,
    "neural-peers": neural.neural_peers,
    "growth": scaling.growth,
    "windows": scaling.windows,
    "sweep": scaling.sweep,
    "cores": scaling.cores,
    "processes": commands.processes,
    "memory": commands.memory,
}
PARTS = MAP | {
    "peers": peers.peers,
    "commands": commands.commands,
    "gpu": gpu.gpu,
    "live": live.live,
    "tables": tables.tables,
    "logs": offline.speed,
    "log-memory": offline.memory,
    "coverage": offline.coverage,
    "linear-rewards": linear.linear_rewards,
    "linear-regret": linear.linear_regret,
    "neural-rewards": neural.neural_rewards,
    "neural-synthetic": neural.neural_synthetic,
    "neural-scales": neural.neural_scales,
    "neural-shuttle": neural.neural_shuttle,
    "neural-mushroom": neural.neural_mushroom,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
names = parser.parse_args().parts or list(MAP)
if unknown := set(names) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

capability = torch.backends.cpu.get_cpu_capability()
versions = f"Python {platform.python_version()}, torch {torch.__version__}"
print(f"{os.cpu_count()} cores ({capability}), {versions}")
with tempfile.TemporaryDirectory() as cache:
    os.environ["TORCHBANDIT_CACHE"] = cache
    for name in names:
        print(f"\n### {name}\n")
        for number, row in enumerate(PARTS[name]()):
            if number == 0:
                print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
            print("|", " | ".join(row.values()), "|", flush=True)
