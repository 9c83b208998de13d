"""Run the named parts, or all, and print their tables as Markdown."""

import argparse
import os
import platform
import tempfile

import torch

from benchmarks import commands, gpu, live, offline, peers, pulls, scaling

PARTS = {
    "policies": pulls.policies,
    "peers": peers.peers,
    "live": live.live,
    "coverage": offline.coverage,
    "logs": offline.speed,
    "log-memory": offline.memory,
    "windows": scaling.windows,
    "shapes": pulls.shapes,
    "sweep": scaling.sweep,
    "cores": scaling.cores,
    "gpu": gpu.gpu,
    "startup": commands.startup,
    "commands": commands.commands,
    "memory": commands.memory,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
names = parser.parse_args().parts or list(PARTS)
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
