"""The rules that policies and environments share: a run can be repeated, however it is run."""

import io
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.checks.comparing import difference, rows, runs_differ, state_of
from torchbandit.checks.rules import BrokenError, SkippedError, rule
from torchbandit.checks.subject import STAGES, Subject
from torchbandit.checks.trial import Trial
from torchbandit.core.declarations import Hyperparameter
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Observation
from torchbandit.engine.compiler.compile import kept_eager_by
from torchbandit.engine.compiler.trials import obstacle_to_splitting
from torchbandit.engine.hidden import Snapshot
from torchbandit.engine.setup import Layout

STEPS = STAGES[2]
# The most runs that are tried for having as many runs as arms or features.
MAX_SQUARE = 256


@rule("autograd", "Detach what you keep, or declare it with tb.state, and update under no_grad.")
def autograd(subject: Subject) -> None:
    """No autograd graph grows from step to step."""
    trial = subject.trial(STEPS // 2)
    before = _graph_sizes(subject.module(trial))
    for name, size in _graph_sizes(subject.module(trial.until(STEPS))).items():
        if size > 1.5 * before.get(name, size):
            raise BrokenError(
                f"The graph behind {name} grew from {before[name]} to {size} operations "
                f"between steps {STEPS // 2} and {STEPS}."
            )


@rule(
    "seeding",
    "Take random numbers only from the `random` that you are given, or leave them to a choice. "
    "Keep state in the module, not in its class or a global.",
)
def seeding(subject: Subject) -> None:
    """The seed decides everything, whatever the global generators hold."""
    first = subject.stage(STEPS)
    seed_global_generators(2)
    if name := difference(subject.outcome(first), subject.outcome(subject.trial(STEPS))):
        raise BrokenError(f"The same seed gave two results, which differ in {name}.")


@rule(
    "independence",
    "Reduce over arms only, with dim=-1 and keepdim=True, and give all state a runs axis. Sum a "
    "loss over runs; do not average it.",
    needs=("seeding",),
)
def independence(subject: Subject) -> None:
    """A run does not notice the others, even if there are as many runs as arms or features."""
    for size in sorted({size for size in subject.sizes if 2 < size <= MAX_SQUARE} or {7}):
        _require_same_among(subject, size)
    if kept_eager_by(subject.setup()):
        return
    # The compiler's analysis also sees what would take many steps to show.
    obstacle = obstacle_to_splitting(subject.setup(), Layout(2)) or ""
    if "not independent" in obstacle:
        raise BrokenError(f"{obstacle[0].upper()}{obstacle[1:]}.")


def _require_same_among(subject: Subject, size: int) -> None:
    # Another place in the block shows dependence on a run's row.
    runs, first, whole = subject.runs, 3, subject.outcome(subject.stage(STEPS))
    part = Trial(subject.setup(runs=first + size), Layout(size), first).until(STEPS)
    shared = min(size, runs - first)
    among_all = rows(whole, runs, slice(first, first + shared))
    among_few = rows(subject.outcome(part), size, slice(shared))
    # Integers may be row numbers.
    among_all = {name: values for name, values in among_all.items() if values.is_floating_point()}
    if found := runs_differ(among_all, among_few):
        raise BrokenError(
            f"{found[1]} of {shared} runs differ in {found[0]} when they are among {size} runs "
            f"instead of {runs}."
        )


@rule(
    "sweeps",
    "A hyperparameter is a column, (1, 1) or (runs, 1). Let it broadcast: take no single value "
    "from it.",
    needs=("independence",),
)
def sweeps(subject: Subject) -> None:
    """Runs with other hyperparameters can share the batch."""
    varied = dict(_varied(subject.policy))
    if not varied:
        return
    try:
        trial = subject.trial(settings=2, varied=varied)
    except InputError as refusal:
        raise SkippedError(f"It refuses a value per run: {refusal}") from None
    runs = subject.runs
    alone = rows(subject.outcome(subject.stage(STEPS)), runs, slice(None))
    beside = rows(subject.outcome(trial.until(STEPS)), 2 * runs, slice(runs, None))
    alone = {name: values for name, values in alone.items() if values.is_floating_point()}
    if found := runs_differ(alone, beside):
        raise BrokenError(
            f"{found[1]} of {runs} runs differ in {found[0]} beside runs with another "
            f"{' and '.join(varied)}."
        )


@rule(
    "saving",
    "Declare all that changes with tb.state. A state_dict leaves out numbers, lists and plain "
    "tensor attributes.",
    needs=("seeding",),
)
def saving(subject: Subject) -> None:
    """50 steps, saving, loading and 50 more are the same as 100 steps."""
    steps, file = STAGES[-1], io.BytesIO()
    trial = subject.trial(steps // 2)
    torch.save(subject.module(trial).state_dict(), file)
    file.seek(0)
    try:
        saved = torch.load(file, weights_only=True)
    except pickle.UnpicklingError:
        raise BrokenError("Its state_dict cannot be loaded with weights_only=True.") from None
    # With another seed, nothing that was drawn at the start is right by accident.
    module = subject.module(subject.trial(seed=subject.seed ^ 1))
    module.load_state_dict(saved)
    setattr(trial.block, subject.part, module)
    whole = subject.outcome(subject.stage(steps))
    if name := difference(whole, subject.outcome(trial.until(steps))):
        raise BrokenError(f"Saving and loading after step {steps // 2} led to another {name}.")


@rule(
    "reset",
    "Declare all that changes with tb.state, or create it in reset. Leave hyperparameters as "
    "they are.",
    needs=("seeding",),
)
def reset(subject: Subject) -> None:
    """After `reset`, a module that was used does what a new one does."""
    used, trial = subject.module(subject.trial(STEPS // 2)), subject.trial()
    used.reset(used.problem)
    setattr(trial.block, subject.part, used)
    if subject.part == "env":
        trial.block.env.start(trial.block.env_stream(0))
    new = subject.outcome(subject.stage(STEPS))
    if name := difference(new, subject.outcome(trial.until(STEPS))):
        raise BrokenError(f"Its earlier use led to another {name} after reset.")


def seed_global_generators(seed: int) -> None:
    """Seed those of torch on the CPU, of NumPy and of Python."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def unchanged(module: nn.Module, action: str) -> Iterator[None]:
    """Require that the `action` leaves the tensors and Python values of `module` as they are."""
    tensors, values = state_of(module), Snapshot(nn.ModuleDict({"self": module}))
    yield
    if name := difference(tensors, state_of(module)) or values.changed():
        raise BrokenError(f"{action} changed {name}.")


@contextmanager
def left_alone(observation: Observation, action: str) -> Iterator[None]:
    """Require that the `action` does not write into `observation`, which others may still read."""
    before = {name: part.clone() for name, part in observation.parts().items()}
    yield
    if name := difference(before, observation.parts()):
        raise BrokenError(f"{action} changed observation.{name} in place.")


def _varied(policy: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yield each hyperparameter's name, with another value that it may have and then its own."""
    for prefix, module in policy.named_modules():
        for name, declared in vars(module).get("_declared", {}).items():
            if isinstance(declared, Hyperparameter):
                own = getattr(module, name).item()
                for other in (own / 2, own * 2, 0.5):
                    allowed = declared.low <= other <= declared.high and other > declared.above
                    if allowed and other != own:
                        column = torch.tensor([[other], [own]], dtype=torch.float64)
                        yield f"{prefix}.{name}".lstrip("."), column
                        break


def _graph_sizes(root: nn.Module) -> dict[str, int]:
    """Return how many operations autograd remembers behind each attribute that has any."""
    sizes = {}
    for prefix, module in root.named_modules():
        for name, value in (module._buffers | vars(module)).items():
            pending, seen = _graphs(value), set()
            while pending:
                if (node := pending.pop()) is not None and node not in seen:
                    seen.add(node)
                    pending.extend(following for following, _ in node.next_functions)
            sizes[f"{prefix}.{name}".lstrip(".")] = len(seen)
    return {name: size for name, size in sizes.items() if size}


def _graphs(value: Any) -> list[Any]:
    if isinstance(value, Tensor):
        return [value.grad_fn]
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple):
        return [node for item in items for node in _graphs(item)]
    return []
