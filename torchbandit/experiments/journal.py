"""What is written while an experiment runs: TensorBoard's curves, and checkpoints."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torchbandit.core.errors import InputError
from torchbandit.engine import processes
from torchbandit.engine.job import Job
from torchbandit.engine.outcome import Entry, Outcome
from torchbandit.engine.plan import Compile
from torchbandit.engine.progress import Progress, restored
from torchbandit.engine.setup import Setup
from torchbandit.experiments import archive
from torchbandit.experiments.folder import CHECKPOINT, CONFIG, RESULT, claim
from torchbandit.experiments.result import Result, as_fresh
from torchbandit.report.board import Board
from torchbandit.report.sheets import write_sheets

LOG_SECONDS = 0.5
CHECKPOINT_SECONDS = 2.0
# A large state is saved less often, so that saving takes at most this share of the time.
CHECKPOINT_SHARE = 0.05

log = logging.getLogger("torchbandit")


class Journal:
    """Runs jobs, and keeps their record in a folder. Only the leader touches the files.

    Attributes:
        about: As in `Result`. A resumed experiment keeps what it began with.
    """

    def __init__(self, folder: Path, labels: Sequence[str], about: Mapping[str, Any]) -> None:
        self.folder, self.labels, self.about = folder, labels, dict(about)
        self._finished: dict[str, Outcome] = {}
        self._fresh: dict[str, Outcome] = {}
        self._state: dict[str, Any] | None = None
        self._running: Progress | None = None
        self._board: Board | None = None
        self._logged = self._saved = time.monotonic()
        self._saving_took = 0.0
        self._is_fresh = False

    @contextmanager
    def opened(self, resume: bool) -> Iterator[None]:
        """Hold the folder. If the experiment is cut short, write out what it has got to."""
        with ExitStack() as stack:
            saved = processes.from_leader(lambda: self._open(stack, resume))
            if saved is not None:
                self.about, self._state = saved["about"], saved["state"]
                for outcomes, part in ((self._finished, "outcomes"), (self._fresh, "fresh")):
                    outcomes.update({each["label"]: Outcome(**each) for each in saved[part]})
            if processes.rank() == 0 and not (self.folder / RESULT).exists():
                self._board = Board(self.folder, self.labels)
                self._board.write([*self._finished.values(), *map(as_fresh, self._fresh.values())])
            try:
                yield
            except BaseException:
                if self._board is not None:
                    self._cut_short(resume)
                raise

    def run(
        self,
        setup: Setup,
        entries: Sequence[Entry],
        compile: Compile,
        fresh: bool,
        tick: Callable[[int], None],
    ) -> list[Outcome]:
        """Return the outcomes of a job, after taking whatever steps it still lacks."""
        done, labels = self._fresh if fresh else self._finished, [each.label for each in entries]
        if all(label in done for label in labels):
            return [done[label] for label in labels]
        running = None
        if self._state is not None and self._state["labels"] == labels:
            running, self._state = restored(setup, entries, self._state), None
        self._running = running = running or Progress(Job(setup, entries, compile))
        self._is_fresh = fresh

        def after_round() -> None:
            tick(running.job.curves.steps)
            if self._board is not None and time.monotonic() - self._logged > LOG_SECONDS:
                self._log(running.job.outcomes())
            if running.job.curves.steps < setup.steps and self._checkpoint_due():
                self._checkpoint(running)

        outcomes = running.job.run(after_round)
        done.update(zip(labels, outcomes, strict=True))
        self._running = None
        self._log(outcomes)
        if self._checkpoint_due():
            self._checkpoint(None)
        return outcomes

    def finish(self, result: Result) -> None:
        """Write the final files, after which the checkpoint has no use."""
        processes.from_leader(lambda: self._finish(result))

    def _finish(self, result: Result) -> None:
        if self._board is not None:
            self._board = None
            try:
                result.write_files(self.folder)
            except BaseException:
                self._write_checkpoint(None)
                raise
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def _open(self, stack: ExitStack, resume: bool) -> dict[str, Any] | None:
        stack.enter_context(claim(self.folder, resume))
        if not resume:
            if self.about["config"]:
                (self.folder / CONFIG).write_text(self.about["config"], encoding="utf-8")
            self._write_checkpoint(None)
            return None
        if finished := (self.folder / RESULT).exists():
            saved = archive.read(self.folder / RESULT, "result") | {"state": None}
        else:
            saved = archive.read(self.folder / CHECKPOINT, "checkpoint")
        check_same(saved["about"]["identity"], self.about["identity"], self.folder)
        if finished:
            log.info("This job has already finished.")
        return saved

    def _log(self, outcomes: list[Outcome]) -> None:
        if self._board is not None:
            self._board.write(list(map(as_fresh, outcomes)) if self._is_fresh else outcomes)
            self._logged = time.monotonic()

    def _checkpoint_due(self) -> bool:
        wait = max(CHECKPOINT_SECONDS, self._saving_took / CHECKPOINT_SHARE)
        return processes.from_leader(lambda: time.monotonic() - self._saved > wait)

    def _checkpoint(self, running: Progress | None) -> None:
        began = time.monotonic()
        state = None if running is None else running.state()
        if processes.rank() == 0:
            self._write_checkpoint(state)
        self._saved = time.monotonic()
        self._saving_took = self._saved - began

    def _write_checkpoint(self, state: dict[str, Any] | None) -> None:
        parts = {"outcomes": self._finished, "fresh": self._fresh}
        content = {name: list(map(vars, part.values())) for name, part in parts.items()}
        archive.write(
            self.folder / CHECKPOINT, "checkpoint", content | {"about": self.about, "state": state}
        )

    def _cut_short(self, resumed: bool) -> None:
        outcomes = list(self._finished.values())
        if self._running is not None and self._running.job.curves.steps:
            partial = self._running.job.outcomes()
            self._log(partial)
            outcomes += [] if self._is_fresh else partial
        if outcomes:
            write_sheets(self.folder, outcomes, [])
        elif not resumed:
            for name in (CHECKPOINT, CONFIG):
                (self.folder / name).unlink(missing_ok=True)


def check_same(saved: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    """Refuse to go on with an experiment that is not the one that was begun."""
    changes = [
        f"{name} was {saved.get(name, 'not set')} and is now {now.get(name, 'not set')}"
        for name in {**saved, **now}
        if saved.get(name) != now.get(name)
    ]
    if changes:
        more = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
        raise InputError(
            f"Cannot resume {folder}, because the experiment has changed: "
            f"{'; '.join(changes[:3])}{more}. Undo that, or start a new job."
        )
