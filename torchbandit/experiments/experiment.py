"""An experiment: several policies on the same runs of one environment."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, one_of, whole_number
from torchbandit.engine import processes
from torchbandit.engine.batching import batches
from torchbandit.engine.job import Job
from torchbandit.engine.outcome import Entry, Outcome
from torchbandit.engine.plan import Compile, check_memory
from torchbandit.engine.setup import Setup, find_device
from torchbandit.envs.ab_tests import Table
from torchbandit.experiments import provenance
from torchbandit.experiments.lineup import Contender, Policies, lineup
from torchbandit.experiments.rebuild import settings
from torchbandit.experiments.references import references, traffic_split
from torchbandit.experiments.result import Result
from torchbandit.report.intervals import ranked
from torchbandit.report.kinds import KINDS

Runner = Callable[[Setup, Sequence[Entry], Compile, bool, Callable[[int], None]], list[Outcome]]


class Experiment:
    """Checks its arguments, most of which are those of `tb.compare`, and does no work until `run`.

    Args:
        title, command, config: What the report says about the job.
        figures: The kinds of figure that matter most.
    """

    def __init__(
        self,
        env: Environment,
        policies: Policies,
        *,
        runs: int,
        steps: int,
        seed: int,
        device: torch.device | str,
        compile: Compile,
        delay: int,
        update_every: int,
        command: str,
        title: str | None = None,
        config: str | None = None,
        figures: Sequence[str] = (),
    ) -> None:
        if not (isinstance(compile, bool) or compile == "auto"):
            raise InputError(f"compile must be auto, true or false, not {compile!r}.")
        with torch.random.fork_rng(devices=[]):  # A sweep calls constructors, which may draw.
            torch.default_generator.manual_seed(whole_number("seed", seed, low=0))
            self.compile, self.contenders = compile, lineup(policies)
        first = self.contenders[0].policy
        self.setup = Setup(env, first, runs, steps, seed, find_device(device), delay, update_every)
        self._env_settings = settings("env", env)
        self._jobs = self._plan(self.setup, self.contenders)
        self._references = self._beside(self.contenders)
        self._jobs += self._plan(self.setup, self._references)
        self._families = list(dict.fromkeys(each.family for each in self.contenders))
        self.about: dict[str, Any] = {
            "title": str(title) if title else ", ".join(self._families),
            "command": command,
            "config": config,
            "figures": [one_of("figure", kind, KINDS) for kind in figures],
            "versions": provenance.versions(self.setup.device),
        }
        if isinstance(env, Table):
            self.about["tests"] = env.tests[: self.setup.runs]
        entries = [_entry(self.setup, each, self._env_settings) for each in self.contenders]
        modules = [env, *(each.policy for each in self.contenders)]
        self.about["identity"] = provenance.identity(entries, modules)

    def run(
        self, folder: Path | None = None, resume: bool = False, progress: bool = False
    ) -> Result:
        """Take all steps. With a `folder`, keep a record there, or `resume` from it."""
        identity = self.about["identity"]
        if any(other != identity for other in processes.gather(identity)):
            raise InputError(
                "Under torchrun the processes share the runs of one experiment, but these were "
                "given different ones. Use the same settings and seed in all."
            )
        if folder is None:
            outcomes, fresh = self._outcomes(_run_unrecorded, progress)
            return Result(outcomes, self.about, fresh)

        from torchbandit.experiments.journal import Journal

        labels = [each.label for each in (*self.contenders, *self._references)]
        journal = Journal(folder, labels, self.about)
        with journal.opened(resume):
            outcomes, fresh = self._outcomes(journal.run, progress)
            result = Result(outcomes, journal.about, fresh)
            journal.finish(result)
        return result

    def _beside(self, contenders: Sequence[Contender]) -> list[Contender]:
        setup = self.setup
        found = references(contenders, setup.env.describe(setup.runs, setup.steps))
        return found + traffic_split(contenders, setup.env)

    def _plan(
        self, base: Setup, contenders: Sequence[Contender]
    ) -> list[tuple[Setup, list[Entry]]]:
        jobs = []
        for setup, places in batches(base, [each.policy for each in contenders]):
            with setup.seeded():
                check_memory(setup)
            jobs.append((setup, [_entry(setup, contenders[n], self._env_settings) for n in places]))
        return jobs

    def _outcomes(self, runner: Runner, progress: bool) -> tuple[list[Outcome], list[Outcome]]:
        """Return the outcome of every contender, and after a sweep those of the fresh runs."""
        swept = any(each.swept for each in self.contenders)
        pulls = self.setup.runs * self.setup.steps
        everyone = [*self.contenders, *self._references]
        with _bar(pulls * (len(everyone) + swept * len(self._families)), progress) as bar:
            found = self._run_jobs(self._jobs, runner, False, bar)
            outcomes = [found[each.label] for each in everyone]
            if not swept:
                return outcomes, []
            by_label = {each.label: each for each in self.contenders}
            winners = [
                by_label[ranked([each for each in outcomes if each.family == family])[0].label]
                for family in self._families
            ]
            winners += self._beside(winners)
            bar.total = bar.n + pulls * len(winners)
            jobs = self._plan(replace(self.setup, seed=(self.setup.seed + 1) % 2**63), winners)
            fresh = self._run_jobs(jobs, runner, True, bar)
            return outcomes, [fresh[each.label] for each in winners]

    def _run_jobs(
        self, jobs: Sequence[tuple[Setup, list[Entry]]], runner: Runner, fresh: bool, bar: tqdm
    ) -> dict[str, Outcome]:
        found: dict[str, Outcome] = {}
        for setup, entries in jobs:
            bar.set_description(entries[0].family, refresh=False)
            before, width = bar.n, setup.runs * setup.settings

            def tick(steps: int, before: float = before, width: int = width) -> None:
                bar.update(before + steps * width - bar.n)

            with setup.seeded():
                outcomes = runner(setup, entries, self.compile, fresh, tick)
            tick(setup.steps)
            found |= {outcome.label: outcome for outcome in outcomes}
        return found


def _run_unrecorded(
    setup: Setup,
    entries: Sequence[Entry],
    compile: Compile,
    fresh: bool,
    tick: Callable[[int], None],
) -> list[Outcome]:
    job = Job(setup, entries, compile)
    return job.run(lambda: tick(job.curves.steps))


def _entry(setup: Setup, contender: Contender, env_settings: dict[str, Any]) -> Entry:
    sizes = {
        name: getattr(setup, name) for name in ("runs", "steps", "seed", "delay", "update_every")
    }
    described = env_settings | settings("policy", contender.policy) | sizes
    names = contender.label, contender.family, contender.swept
    return Entry(*names, described, reference=contender.reference)


def _bar(pulls: int, shown: bool) -> tqdm:
    return tqdm(
        total=pulls,
        disable=not (shown and processes.rank() == 0),
        unit=" pulls",
        unit_scale=True,
        delay=1,
        leave=False,
        # A log file keeps every state of the bar.
        mininterval=0.1 if sys.stderr.isatty() else 2,
    )
