"""The processes that torchrun starts for one job. Without torchrun there is just this one.

They exchange only small arrays from the host, so Gloo serves for GPUs too.
"""

import atexit
import functools
import os
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from torchbandit.core.errors import BanditError


def count() -> int:
    """Return how many processes share the job."""
    launched = dist.is_available() and dist.is_torchelastic_launched()
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def on_this_machine() -> int:
    """Return how many of them share this machine's memory."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if count() > 1 else 1


def rank() -> int:
    """Return the number of this process. Number 0, the leader, writes all output."""
    return int(os.environ["RANK"]) if count() > 1 else 0


def share(runs: int) -> range:
    """Return this process's part of `runs`. It may be empty, but the leader's never is."""
    start, stop = (-(-runs * number // count()) for number in (rank(), rank() + 1))
    return range(start, stop)


def gather[Value](value: Value) -> list[Value]:
    """Give every process the `value` of each, in order."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value, _group())
    return values


def collect[Value](value: Value) -> list[Value]:
    """Give the leader the `value` of each process, in order, and the others an empty list."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count() if rank() == 0 else []
    dist.gather_object(value, values or None, 0, _group())
    return values


def from_leader[Value](action: Callable[[], Value]) -> Value:
    """Run `action` in the leader alone. Every process gets its result, or its `BanditError`."""
    if count() == 1:
        return action()
    answer: list[Any] = [None]
    if rank() == 0:
        try:
            answer[0] = action()
        except BanditError as error:
            answer[0] = error
    dist.broadcast_object_list(answer, 0, _group())
    if isinstance(answer[0], BanditError):
        raise answer[0]
    return answer[0]


@functools.cache
def _group() -> Any:
    if dist.is_initialized():
        return dist.new_group(backend="gloo")
    dist.init_process_group("gloo")
    atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
    return dist.group.WORLD
