"""What the host must know to train networks: which runs need something, and whether they fit."""

import psutil
import torch
from torch import Tensor

from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem


def runs_where(mask: Tensor) -> list[int]:
    """Return the runs that a `(runs, 1)` mask marks. On a GPU this waits for the device."""
    return [] if mask.is_meta else mask[:, 0].nonzero()[:, 0].tolist()


def require_room(problem: Problem, what: str, bytes_per_run: float, advice: str) -> None:
    """Refuse state that would not fit, before it is allocated."""
    device, needed = torch.device(problem.device), problem.runs * bytes_per_run
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{what} needs {bytes_per_run / 1e9:,.2f} GB of memory for each run, and "
            f"{free / 1e9:,.1f} GB is free in all. Use fewer runs or features, or {advice}."
        )
