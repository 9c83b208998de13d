"""Reading, writing and drawing along the arm axis, which is the last of scores and counts.

A value per run is a column, `(runs, 1)`, so it broadcasts against `(runs, arms)`.

These few functions are the only place that knows how tensors lie in memory. With few arms the
runs are contiguous, so that vector instructions work on many runs at once. With many arms each
run's arms are contiguous, so that an update touches one cache line.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.host import readable, where_needed

FEW_ARMS = 128
GROUP = 32


def arranged(values: Tensor) -> Tensor:
    """Return a copy of `values` in the fastest memory layout for its shape."""
    if values.ndim == 2 and 1 < values.shape[1] <= FEW_ARMS:
        return values.T.clone(memory_format=torch.contiguous_format).T
    return values.clone(memory_format=torch.contiguous_format)


def across_arms(operation: Callable[..., Tensor], column: Tensor, row: Tensor) -> Tensor:
    """Combine a `(..., runs, 1)` column and a `(..., 1, arms)` row, in the arranged layout."""
    if 1 < row.shape[-1] <= FEW_ARMS:
        return operation(column.mT, row.mT).mT
    return operation(column, row)


def one_hot(arm: Tensor, arms: int) -> Tensor:
    """Return a `(..., runs, arms)` mask that is true at each run's `arm`."""
    return across_arms(torch.eq, arm, torch.arange(arms, device=arm.device)[None])


def take(values: Tensor, arm: Tensor) -> Tensor:
    """Return each run's entry for its `arm`: `(..., runs, arms)` to `(..., runs, 1)`."""
    if values.shape[:-1] != arm.shape[:-1]:
        values = values.expand(*arm.shape[:-1], -1)
    return values.gather(-1, arm)


def put(values: Tensor, arm: Tensor, new: Tensor) -> None:
    """Set each run's entry for its `arm` to `new`, `(runs, 1)`, in place."""
    fits = (new.shape, new.dtype) == (arm.shape, values.dtype)
    values.scatter_(-1, arm, new if fits else new.to(values.dtype).expand_as(arm))


def take_part(values: Tensor, arm: Tensor, axis: int = 1) -> Tensor:
    """Return all that each run holds for its `arm`: `values` without the `axis` of the arms."""
    if not readable(arm):
        return values.gather(axis, _along(values, arm, axis)).squeeze(axis)
    return values[_part(values, arm, axis)]


def put_part(values: Tensor, arm: Tensor, new: Tensor, axis: int = 1) -> None:
    """Set all that each run holds for its `arm` to `new`, `(runs, ...)`, in place."""
    if readable(arm):
        values[_part(values, arm, axis)] = new
    else:
        values.scatter_(axis, _along(values, arm, axis), new.unsqueeze(axis))


def _part(values: Tensor, arm: Tensor, axis: int) -> tuple[Tensor | slice, ...]:
    """Eager steps on the CPU index several times faster than they gather."""
    return torch.arange(values.shape[0]), *[slice(None)] * (axis - 1), arm.view(-1)


def _along(values: Tensor, arm: Tensor, axis: int) -> Tensor:
    shape = [1 if place == axis else size for place, size in enumerate(values.shape)]
    return arm.reshape(-1, *[1] * (values.ndim - 1)).expand(shape)


def pick(weights: Tensor, uniform: Tensor) -> Tensor:
    """Return an arm per run, in proportion to `weights`, from one uniform draw in [0, 1).

    An arm of weight zero is never picked. A run with no positive weight, or a NaN, gets the
    number of arms, which no arm has: raising would make the host wait for the device.
    """
    if weights.shape[-1] > FEW_ARMS:
        return _pick_in_two_stages(weights, uniform)
    return _pick_in_order(weights.cumsum(-1), uniform)


def pick_among(marked: Tensor, uniform: Callable[[], Tensor]) -> Tensor:
    """Do as `pick` does for a mask that mostly marks one arm. Only ties call for the draw."""
    arms = marked.shape[-1]
    # Each arm counts as `arms` plus its number, so a sum below twice `arms` has one term.
    dtype = torch.int32 if arms < 2**15 else torch.int64
    codes = torch.arange(arms, 2 * arms, dtype=dtype, device=marked.device)
    arm = (marked * codes).sum(-1, keepdim=True, dtype=dtype) - arms
    unclear = (arm < 0) | (arm >= arms)
    return where_needed(unclear, lambda: pick(marked.float(), uniform()).to(dtype), arm).long()


def pick_highest(scores: Tensor, uniform: Callable[[], Tensor]) -> Tensor:
    """Do as `pick_among` does for the arms with the highest of `scores`."""
    top, arms = scores.amax(-1, keepdim=True), scores.shape[-1]
    if not (readable(scores) and scores.dtype == torch.float64 and scores.numel()):
        return pick_among(scores >= top, uniform)
    # Torch's CPU kernels are several times slower on masks than on zeros and ones.
    marks = torch.ge(scores.detach(), top.detach(), out=torch.empty_like(scores))
    codes = marks @ _codes(arms)
    lowest, highest = torch.aminmax(codes)
    arm = (codes - arms).long()
    if lowest.item() < arms or highest.item() >= 2 * arms:
        unclear = ((arm < 0) | (arm >= arms))[..., 0]
        draws = uniform()
        if draws.shape != arm.shape:
            return pick_among(scores >= top, lambda: draws)
        arm[unclear] = pick(marks[unclear].float(), draws[unclear])
    return arm


@functools.lru_cache(maxsize=8)
def _codes(arms: int) -> Tensor:
    return torch.arange(arms, 2 * arms, dtype=torch.float64, device="cpu")[:, None]


def _pick_in_two_stages(weights: Tensor, uniform: Tensor) -> Tensor:
    """Pick a group of arms, and then an arm in it. Unlike running sums, sums vectorise."""
    arms = weights.shape[-1]
    padded = pad(weights, (0, -arms % GROUP)) if arms % GROUP else weights
    groups = padded.unflatten(-1, (-1, GROUP)).expand(*uniform.shape[:-1], -1, -1)
    running = groups.sum(-1).double().cumsum(-1)
    group = _pick_in_order(running, uniform)
    known = group.clamp(max=running.shape[-1] - 1)
    # Given the group, the place of the draw within its share is uniform again.
    low, high = take(running, (known - 1).clamp(min=0)) * (known > 0), take(running, known)
    within = ((uniform * running[..., -1:] - low) / (high - low)).clamp(min=0)
    members = groups.gather(-2, known[..., None].expand(*known.shape, GROUP))[..., 0, :]
    return (group * GROUP + _pick_in_order(members.cumsum(-1), within)).clamp(max=arms)


def _pick_in_order(running: Tensor, uniform: Tensor) -> Tensor:
    largest_below_one = 1 - torch.finfo(running.dtype).eps / 2
    level = uniform.to(running.dtype).clamp(max=largest_below_one) * running[..., -1:]
    return running.shape[-1] - (running > level).sum(-1, keepdim=True, dtype=torch.int32).long()
