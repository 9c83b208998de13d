"""Take down where a job stands, and put a new job in that state."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core.errors import CompileError
from torchbandit.engine import processes
from torchbandit.engine.block import Block
from torchbandit.engine.hidden import Snapshot
from torchbandit.engine.job import Job
from torchbandit.engine.outcome import Entry
from torchbandit.engine.setup import Layout, Setup
from torchbandit.engine.tensors import changing, forms

log = logging.getLogger("torchbandit")


class Progress:
    """Watches a job from its creation."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._blocks = nn.ModuleList(job.blocks)
        self._start = Snapshot(self._blocks)
        self._forms = [forms(block.tensors()) for block in job.blocks]
        self._warned = processes.rank() > 0

    def state(self) -> dict[str, Any] | None:
        """Return, in the leader, all that the job needs to go on. All processes must ask.

        It is None if some of that is outside the modules' tensors, like a Python list or an
        optimiser. Only pickle could store it.
        """
        job, tensors = self.job, [block.tensors() for block in self.job.blocks]
        hidden = (
            self._start.changed()
            or list(map(forms, tensors)) != self._forms
            or any(parameter.grad is not None for parameter in self._blocks.parameters())
        )
        if any(processes.gather(bool(hidden))):
            if not self._warned:
                log.warning(
                    "If this job is resumed, %s starts again from step 1: a checkpoint holds only "
                    "the tensors that modules have after reset, and it keeps more.",
                    job.entries[0].label,
                )
            self._warned = True
            return None
        tensors = list(map(changing, tensors))
        arrays: dict[int, np.ndarray] = {}  # What the blocks share is stored once.
        for value in (value for each in tensors for value in each.values()):
            if id(value) not in arrays:
                arrays[id(value)] = _array(value)
        own = {
            "layout": job.loop.layout,
            "compiled": job.loop.compiled,
            "blocks": [{name: arrays[id(x)] for name, x in each.items()} for each in tensors],
        }
        return {
            "labels": [entry.label for entry in job.entries],
            "steps": job.curves.steps,
            "curves": job.curves.table,
            "arms": {} if job.trace is None else job.trace.noted,
            "processes": processes.collect(own),
        }


def restored(setup: Setup, entries: Sequence[Entry], state: dict[str, Any]) -> Progress | None:
    """Return a job in `state`, run in the same way as before; None if that is impossible."""
    job = None
    if len(state["processes"]) == processes.count():
        own = state["processes"][processes.rank()]
        try:
            job = Job(setup, entries, own["compiled"], Layout(*own["layout"]))
        except CompileError:
            job = None
        if job and not (
            len(job.blocks) == len(own["blocks"])
            and all(map(_fill, job.blocks, own["blocks"], strict=True))
        ):
            job = None
    if not all(processes.gather(job is not None)) or job is None:
        log.warning(
            "Starting %s again from step 1: its saved state does not fit, as when the number of "
            "processes or the compiler has changed.",
            entries[0].label,
        )
        return None
    job.curves.steps, job.curves.table = state["steps"], state["curves"]
    if job.trace is not None:
        job.trace.noted = state["arms"]
    state["processes"].clear()
    return Progress(job)


def _fill(block: Block, saved: dict[str, np.ndarray]) -> bool:
    """Give the tensors of `block` the `saved` values, and say whether that has worked."""
    tensors = changing(block.tensors())
    if not tensors.keys() <= saved.keys() <= block.tensors().keys():
        return False
    try:
        for name, tensor in tensors.items():
            # A constant may be a view, and read-only.
            if not np.array_equal(saved[name], _array(tensor)):
                values = torch.from_numpy(saved[name]).view(tensor.dtype).view(tensor.shape)
                tensor.detach().copy_(values)
    except RuntimeError:
        return False
    # Two attributes that start as one tensor cannot take different values.
    return all(np.array_equal(saved[name], _array(tensor)) for name, tensor in tensors.items())


def _array(tensor: Tensor) -> np.ndarray:
    """Return the bytes of `tensor`, since NumPy lacks some of torch's types."""
    flat = tensor.detach().cpu().flatten()
    if flat.stride() != (1,):  # With one entry or none, even a contiguous tensor can have another.
        flat = flat.clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy()
