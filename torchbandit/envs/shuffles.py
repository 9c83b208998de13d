"""An order of the rows for each run and pass, worked out one place at a time."""

import torch
from torch import Tensor

from torchbandit.core.random import GOLDEN_GAMMA, Random, mix

ROUNDS = 3
# A short table has several fixed orders, because its few rotations would give too few shuffles.
PLACES = 2**14


def fixed_orders(rows: int) -> Tensor:
    """Return permutations of the rows that depend on nothing else, `(orders, rows)`."""
    orders = max(PLACES // rows, 1)
    return mix(torch.arange(1, orders * rows + 1) * GOLDEN_GAMMA).reshape(orders, rows).argsort(1)


def draw_keys(orders: Tensor, random: Random) -> Tensor:
    """Return keys for the first pass, or how far they move with each pass: `(runs, ROUNDS)`."""
    return 1 + (random.uniform(ROUNDS) * orders.numel()).long()


def shuffled(orders: Tensor, keys: Tensor, strides: Tensor, place: Tensor) -> Tensor:
    """Return the row that each run has at `place`, from 0: `(..., runs, 1)`.

    Each round rotates the rows by a keyed amount, and then puts them in a fixed order, as an
    iterated Even-Mansour cipher does. So every pass has each row once, and a run holds nothing but
    its keys.

    >>> keys, strides = torch.tensor([[11, 500, 72]]), torch.tensor([[901, 33, 8]])
    >>> first_pass = shuffled(fixed_orders(5), keys, strides, torch.arange(5).reshape(5, 1, 1))
    >>> sorted(first_pass.flatten().tolist())
    [0, 1, 2, 3, 4]

    Args:
        orders: From `fixed_orders`.
        keys, strides: From `draw_keys`.
        place: `()` or `(decisions, 1, 1)`. After the last row, another shuffle starts.
    """
    rows, flat = orders.shape[1], orders.reshape(-1)
    keys = (keys + place // rows * strides) % len(flat)
    starts = keys - keys % rows
    row = place
    for n in range(ROUNDS):
        row = flat[starts[..., n : n + 1] + (row + keys[..., n : n + 1]) % rows]
    return row
