"""All that decides a simulation's result, and how its runs are cut into blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.policy import Policy
from torchbandit.core.problem import MAX_RUNS, MAX_STEPS
from torchbandit.engine import processes

MAX_ROWS = 1000
DEFAULT_RUNS, DEFAULT_STEPS = 2000, 1000


class Layout(NamedTuple):
    """The shape of each block: `groups` settings, with `width` runs of each."""

    width: int
    groups: int = 1

    @property
    def size(self) -> int:
        return self.width * self.groups


@dataclass(frozen=True, eq=False)
class Setup:
    """One policy on one environment. The modules are templates, and never change.

    Attributes:
        delay: How many more decisions are made before a reward is known.
        update_every: The policy learns what is known after each step that is a multiple of this.
        settings: How many versions of the policy meet the same runs.
        varied: The hyperparameters in which those differ, by dotted name: `(settings, 1)`.
        split: Whether the processes of torchrun share the runs, or the leader takes all.
    """

    env: Environment
    policy: Policy
    runs: int
    steps: int
    seed: int
    device: torch.device
    delay: int = 0
    update_every: int = 1
    settings: int = 1
    varied: Mapping[str, Tensor] = field(default_factory=dict)
    split: bool = True

    def __post_init__(self) -> None:
        for name, kind in (("env", Environment), ("policy", Policy)):
            if not isinstance(module := getattr(self, name), kind):
                hint = ": add () to create one" if callable(module) else ""
                raise InputError(
                    f"{name} must be an instance of tb.{kind.__name__}, not {module!r}{hint}."
                )
        limits = {
            "runs": (1, MAX_RUNS),
            "steps": (1, MAX_STEPS),
            "seed": (0, 2**63 - 1),
            "delay": (0, MAX_STEPS),
            "update_every": (1, MAX_STEPS),
        }
        for name, bounds in limits.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), *bounds))

    @property
    def own_runs(self) -> range:
        """The runs of this process."""
        return (
            processes.share(self.runs) if self.split else range(self.runs * (processes.rank() == 0))
        )

    @property
    def row_steps(self) -> int:
        """How many steps share a row of the curves."""
        return steps_per_row(self.steps)

    def rows_between(self, start: int, end: int) -> range:
        """Return the rows that the steps after `start` and up to `end` belong to."""
        return range(start // self.row_steps, (end - 1) // self.row_steps + 1)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Seed torch's own generators, for users' code that draws from them, then restore them."""
        gpus = [self.device.index] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(self.seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(self.seed)
            yield


def sizes(env: Environment, runs: int | None, steps: int | None) -> tuple[int, int]:
    """Return `runs` and `steps`. In place of None stands the environment's own, or the default."""
    known = isinstance(env, Environment)  # Anything else is for `Setup` to refuse.
    if runs is None:
        runs = (env.natural_runs() if known else None) or DEFAULT_RUNS
    runs = whole_number("runs", runs, high=MAX_RUNS)
    if steps is None:
        steps = (env.natural_steps(runs) if known else None) or DEFAULT_STEPS
    return runs, whole_number("steps", steps, high=MAX_STEPS)


def steps_per_row(steps: int) -> int:
    """Return the fewest steps per row that fit `steps` into `MAX_ROWS`."""
    return -(-steps // MAX_ROWS)


def find_device(name: torch.device | str) -> torch.device:
    """Return the device that `name` means. Under torchrun, each process takes the next GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", str(name))):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if match[0] == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(match[1] or 0) >= count:
        raise InputError(f"device is {name}, but torch finds {count} CUDA devices. Use device=cpu.")
    if match[1] is None and processes.count() > 1:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % count)
    return torch.device("cuda", int(match[1] or torch.cuda.current_device()))
