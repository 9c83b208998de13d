"""Imports point one way, and each large library stays where it belongs."""

import ast
import graphlib
from pathlib import Path

import pytest

import torchbandit

ROOT = Path(torchbandit.__file__).parent
LEARNERS = {"core", "models", "schedules", "detectors"}
MAY_IMPORT = {
    "core": set(),
    "data": {"core"},
    "envs": {"core", "data"},
    "models": {"core"},
    "schedules": {"core"},
    "detectors": {"core", "models"},
    "policies": LEARNERS,
    "engine": {"core"},
    "report": {"core", "engine"},
    "experiments": {"core", "engine", "envs", "models", "policies", "report"},
    "checks": {"core", "engine", "policies"},
    "live": {*LEARNERS, "engine", "experiments", "policies"},
    "offline": {"core", "data", "engine", "experiments", "live", "models", "policies", "report"},
    "cli": {"core", "engine", "envs", "experiments", "offline", "report", "schedules"},
}
KNOWN_TO = {
    "duckdb": {"data", "live"},
    "hydra": {"cli"},
    "llvmlite": {"engine"},
    "omegaconf": {"cli"},
    "tensorboard": {"report"},
}


def imports(path):
    """Yield each full name that a file imports, also within functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import."
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_the_rules_cover_every_part_and_have_no_cycle():
    parts = {path.stem for path in ROOT.iterdir() if path.name[0] not in "_."}
    assert parts - {"py", "conf"} == set(graphlib.TopologicalSorter(MAY_IMPORT).static_order())


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_it_may(part):
    files = [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
    allowed, wrong = {part, *MAY_IMPORT[part]}, []
    for path in (path for path in files if path.name != "__main__.py"):
        for package, *rest in imports(path):
            ours = package == "torchbandit" and rest and rest[0] not in allowed
            if ours or part not in KNOWN_TO.get(package, {part}):
                wrong.append(f"{path.relative_to(ROOT)}: {'.'.join([package, *rest])}")
    assert files
    assert wrong == []
