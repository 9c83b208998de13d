"""An order of the rows for each run and pass, worked out one place at a time."""

import torch
from torch import Tensor

from torchbandit.core.random import GOLDEN_GAMMA, mix

ROUNDS = 3
# A short table has several fixed orders, because its few rotations would give too few shuffles.
PLACES = 2**14


def fixed_orders(rows: int) -> Tensor:
    """Return permutations of the rows that depend on nothing else, `(orders, rows)`."""
    orders = max(PLACES // rows, 1)
    return mix(torch.arange(1, orders * rows + 1) * GOLDEN_GAMMA).reshape(orders, rows).argsort(1)


def shuffled(orders: Tensor, key: Tensor, place: Tensor) -> Tensor:
    """Return the row that each run has at `place`, from 0: `(..., runs, 1)`.

    Each round rotates the rows by a keyed amount, and then puts them in a fixed order. That is the
    iterated cipher of Even and Mansour (1997), on the whole numbers below the number of rows. So
    every pass has each row once, and a run holds nothing but its key.

    >>> orders, keys = fixed_orders(5), torch.tensor([[11], [12]])
    >>> first_pass = shuffled(orders, keys, torch.arange(5).reshape(5, 1, 1))
    >>> sorted(first_pass[:, 0, 0].tolist())
    [0, 1, 2, 3, 4]

    Args:
        orders: From `fixed_orders`.
        key: Random bits, `(runs, 1)`; int64.
        place: `()` or `(decisions, 1, 1)`. After the last row, another shuffle starts.
    """
    rows, flat = orders.shape[1], orders.reshape(-1)
    counter = place // rows * ROUNDS + torch.arange(ROUNDS, device=key.device)
    drawn = mix(key + counter * GOLDEN_GAMMA) % len(flat)
    starts = drawn - drawn % rows
    row = place
    for n in range(ROUNDS):
        row = flat[starts[..., n : n + 1] + (row + drawn[..., n : n + 1]) % rows]
    return row
