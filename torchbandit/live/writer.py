"""Appending to a decision log, which one agent holds at a time."""

import contextlib
import gc
import json
import mmap
import os
import secrets
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

from torchbandit.core.errors import BanditError, InputError
from torchbandit.core.problem import Problem
from torchbandit.live import log

Event = dict[str, Any]

_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=np.ndarray.tolist
).encode
_holders: weakref.WeakValueDictionary[Path, Writer] = weakref.WeakValueDictionary()


class Writer:
    """Holds a log for the agent named `agent`. The system frees it if the process is killed.

    An agent of the same name in this process, as there is after saving and loading, gives way.

    Attributes:
        name: What tells this log from others, wherever it is moved.
        size: How many bytes it has.
    """

    def __init__(self, path: Path, agent: str, problem: Problem, sync: bool) -> None:
        if path.suffix == ".gz":
            raise InputError(f"A log is written as plain text, so it cannot be named {path.name}.")
        self.path, self.agent, self.sync = path, agent, sync
        self._guard, self._ended = threading.Lock(), ""
        with contextlib.ExitStack() as stack:
            try:
                if path.exists() and path.stat().st_size and not log.is_decision_log(path):
                    raise InputError(f"{path} exists and is not a decision log. Name a new file.")
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.callback(self._locked().release)
                self._file = stack.enter_context(path.open("ab", buffering=0))
                self.size = self._file.tell()
                self.name = self._begin(problem)
            except OSError as error:
                raise InputError(f"Cannot log to {path}: {error.strerror}.") from None
            self._release = weakref.finalize(self, stack.pop_all().close)
        _holders[path] = self

    def write(self, *events: Event) -> None:
        """Hand `events` to the operating system: all of them, or none."""
        self._append("".join([_encode(event) + "\n" for event in events]).encode())

    def cut(self, size: int) -> None:
        """Take back what was written since the log had this `size`."""
        with self._guard:
            if size < self.size and not self._ended:
                self.size = self._file.truncate(size)

    def flush(self) -> None:
        """Wait until the disk has all that was written."""
        with self._guard:
            if not self._ended:
                os.fsync(self._file.fileno())

    def close(self, reason: str = "it was closed") -> None:
        """Give up the log."""
        with self._guard:
            self._ended = self._ended or reason
            self._release()

    def next_id(self) -> int:
        """Return an id above all in the log."""
        with self.path.open("rb") as file:
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with text:
            end = len(text) - 1
            while (start := text.rfind(b"\n", 0, end)) >= 0:
                event = _parsed(text[start + 1 : end], self.path) if text[start:end].strip() else {}
                if event.get("event") in ("agent", "decisions"):
                    return event["next"] if "next" in event else event["id"][-1] + 1
                end = start
        return 1

    def _locked(self) -> filelock.BaseFileLock:
        if (holder := _holders.get(self.path)) and holder.agent == self.agent:
            holder.close("an agent that was loaded from its saved file took the log over")
        elif holder and not holder._ended:
            del holder
            gc.collect()  # An agent that was dropped, but is part of a cycle, does not count.
        lock = filelock.FileLock(f"{self.path}.lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another agent is writing to {self.path}. Call its close() first, or give this "
                "one a log of its own. To only look at a saved agent, load it with log=False."
            ) from None
        return lock

    def _begin(self, problem: Problem) -> str:
        """Start the log, or check and mend the one that is there. Return its name."""
        sizes = {"features": problem.features, "arm_features": problem.arm_features}
        if not self.size:
            name = secrets.token_hex(8)
            self.write({"format": log.FORMAT, "version": log.VERSION, "log": name} | sizes)
            return name
        with self.path.open("rb") as file:
            first = log.header(file, self.path)
            for option, size in sizes.items():
                if first[option] != size:
                    raise InputError(
                        f"{self.path} is a log with {option}={first[option]}, and this agent has "
                        f"{option}={size}. Name a new file."
                    )
            self._mend(file)
        return first["log"]

    def _mend(self, file: IO[bytes]) -> None:
        """Drop a last line that a crash cut short. Its call never returned."""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            tail = text[text.rfind(b"\n") + 1 :]
        try:
            json.loads(tail)
        except ValueError:
            self.size = self._file.truncate(self.size - len(tail))
        else:
            self._append(b"\n")

    def _append(self, text: bytes) -> None:
        with self._guard:
            if self._ended:
                raise BanditError(f"This agent no longer writes to {self.path}: {self._ended}.")
            status = os.fstat(self._file.fileno())
            if status.st_size != self.size or not status.st_nlink:
                raise BanditError(
                    f"{self.path} was deleted or changed by something else, such as a forked copy "
                    "of this agent. Save the agent, and load it with a new log."
                )
            try:
                written = 0
                while written < len(text):
                    written += self._file.write(text[written:])
                if self.sync:
                    os.fsync(self._file.fileno())
                self.size += written
            except BaseException as error:
                with contextlib.suppress(OSError):
                    self._file.truncate(self.size)
                if isinstance(error, OSError):
                    raise BanditError(f"Cannot write to {self.path}: {error.strerror}.") from error
                raise


def events(path: Path, start: int) -> Iterator[tuple[Event, int]]:
    """Yield the whole lines of a log from the byte `start` on, each with the place of its end."""
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            start += len(line)
            if line.endswith(b"\n") and line.strip():
                yield _parsed(line, path), start


def _parsed(line: bytes, path: Path) -> Event:
    with contextlib.suppress(ValueError):
        if isinstance(event := json.loads(line), dict):
            return event
    raise InputError(f"{path} is damaged at a line that begins {line[:60]!r}.")
