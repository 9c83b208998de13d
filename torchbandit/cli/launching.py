"""Start new jobs, through Hydra's launchers."""

import argparse
import contextlib
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from torchbandit.cli import building, configs, console, overrides
from torchbandit.cli.overrides import Word
from torchbandit.cli.resolving import resolved
from torchbandit.core.environment import Environment
from torchbandit.core.errors import BanditError, InputError
from torchbandit.engine import processes
from torchbandit.experiments.experiment import Experiment
from torchbandit.experiments.folder import RESULT, check_unused
from torchbandit.experiments.result import Result
from torchbandit.report.names import folder_name


def job_experiment(
    config: DictConfig, own: Any, prefix: Sequence[str], known: dict[str, Environment] | None = None
) -> Experiment:
    """Return the experiment of one job. `own` is Hydra's part of its config."""
    typed = map(overrides.typed, _raw(own.overrides.task))
    words = [f"{key}={value}" for key, value in typed if key not in ("folder", "resume")]
    return building.experiment(resolved(config, own), console.command(*prefix, *words), known)


def launch(words: Sequence[Word], multirun: bool, prefix: Sequence[str]) -> None:
    """Check every job, and only then run them. `prefix` holds flags that repeating one needs."""
    known: dict[str, Environment] = {}
    with hydra.initialize(None, version_base="1.3"):
        for job in overrides.jobs(words):
            config = configs.compose(job)
            job_experiment(config, config.hydra, prefix, known)
    place = f"hydra.{'sweep' if multirun else 'run'}.dir"
    _check_effect({word.key for word in words}, place, multirun)
    folder = Path(str(config.folder or OmegaConf.select(config, place))).expanduser()
    processes.from_leader(lambda: check_unused(folder))
    # Workers of other launchers would talk over each other, or into their logs.
    local = not multirun or config.hydra.runtime.choices["hydra/launcher"] == "basic"
    failures: list[Exception] = []
    if not local:
        known.clear()  # It would be sent to every worker.

    def task(config: DictConfig) -> float:
        """Return the leader's score, for Hydra's sweepers."""
        own = HydraConfig.get()
        own_folder = Path(_raw(own.runtime)["output_dir"])
        try:
            with console.running(own_folder):
                result = job_experiment(config, own, prefix, known).run(own_folder, progress=local)
        except Exception as error:
            if processes.count() > 1:
                raise  # The other processes cannot go on without this one.
            failure = _named(error, own_folder.name) if multirun else error
            if not local:
                raise failure from error
            failures.append(failure)  # Hydra would add a message of its own.
            return math.nan
        if local:
            console.show(result, own_folder.name if multirun else None)
        return float(result.best.totals[result.measure].mean())

    swept = [word.key for word in words if len(word.values) > 1]
    OmegaConf.register_new_resolver("swept", lambda job: _job_name(job, swept), replace=True)
    with tempfile.TemporaryDirectory() as scratch, _tidied(folder):
        # Hydra makes the folder in every process.
        path = overrides.quoted(str(folder) if processes.rank() == 0 else scratch)
        rest = [str(word) for word in words if word.key != place]
        try:
            hydra_main([*rest, f"{place}={path}", *["--multirun"] * multirun], task)
        except BanditError as error:
            failures.append(error)
    finished = sorted(folder.glob(f"*/{RESULT}"), key=lambda path: _number(path.parent.name))
    for file in () if local else finished:
        console.show(Result.load(file), file.parent.name)
    if finished or not failures:
        console.point_to(folder)
    if failures:
        raise failures[0] if len(failures) == 1 else BanditError("\n".join(map(str, failures)))


def _check_effect(keys: set[str], place: str, multirun: bool) -> None:
    """Refuse those of Hydra's settings that it would pass over in silence."""
    if {"folder", place} <= keys:
        raise InputError(f"folder and {place} mean the same. Give only one.")
    if multirun and "hydra.run.dir" in keys:
        raise InputError("hydra.run.dir has no effect with -m. Use folder=NAME.")
    for key in ("hydra.sweep.dir", "hydra/launcher", "hydra/sweeper"):
        if key in keys and not multirun:
            raise InputError(f"{key} has no effect without -m. Add that.")


def _named(error: Exception, job: str) -> BanditError:
    """Return an error that names its job, and keeps its message on the way from a worker."""
    named = BanditError(f"Job {job} failed. {console.message(error)}")
    named.__cause__ = error
    return named


def _number(name: str) -> tuple[int, str]:
    return len(name.partition("_")[0]), name


@contextlib.contextmanager
def _tidied(folder: Path) -> Iterator[None]:
    """Afterwards remove the folders that were made for jobs which then wrote nothing."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    finally:
        for path in (*folder.glob("*/"), *new) if processes.rank() == 0 else ():
            with contextlib.suppress(OSError):
                path.rmdir()


def hydra_main(argv: Sequence[str], task: Any) -> None:
    """Let Hydra read `argv`, and call `task` with the config of each job."""
    # With this variable Hydra passes errors on, instead of printing tracebacks.
    with (
        mock.patch.object(sys, "argv", ["torchbandit", *argv]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        # Python 3.14 refuses one of Hydra's own help texts, which is never shown.
        mock.patch.object(argparse.ArgumentParser, "_check_help", create=True),
    ):
        hydra.main(None, configs.PRIMARY, version_base="1.3")(task)()


def _job_name(job: Any, swept: Sequence[str]) -> str:
    typed = map(overrides.typed, _raw(job))
    return folder_name(",".join(f"{key}={value}" for key, value in typed if key in swept) or "job")


def _raw(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=False)
