"""Shortcuts and checks that look at a tensor's values, where looking is free.

It is not on a GPU, which the host would have to wait for, nor in a step that is being recorded.
"""

from collections.abc import Callable
from contextvars import ContextVar

from torch import Tensor

recording = ContextVar("recording", default=False)


def readable(values: Tensor) -> bool:
    """Say whether Python may look at `values`. What it sees must not change a result."""
    return values.is_cpu and not recording.get()


def where_needed(condition: Tensor, compute: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
    """Return `torch.where(condition, compute(), otherwise)`, for a condition that is seldom true.

    `compute` may be skipped, so it must change nothing and take no new draws. Compiled code skips
    it too. `otherwise` has the type of the result, and broadcasts to its shape.
    """
    if readable(condition) and not condition.any():
        return otherwise
    # The compiler knows this `where` from all others by the needless `or`.
    return compute().where(condition.logical_or(condition), otherwise)
