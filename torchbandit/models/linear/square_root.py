"""Ridge regression in square-root form, which never forms XᵀX or its inverse.

For rows X, targets Y and A = I + XᵀX, a regression is one table [S W], `(size, size + targets)`:

    S    upper triangular, with S Sᵀ = A⁻¹
    W    the weights, A⁻¹ XᵀY

So `x @ table` holds the predictions, behind a vector whose length is sqrt(xᵀA⁻¹x). That cannot turn
negative, and rounding grows only with the root of A's condition number.

Whatever changes a table also returns residuals: rows whose squares add up to what the change adds
to the loss |Y - XW|² + |W|². Every function takes many tables at once, on leading axes.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def add_row(table: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return `(runs, ...)` tables after the row x, `(runs, 1, size)`, with the targets y.

    Carlson (1973), "Fast triangular formulation of the square root filter". It takes O(size²).

    >>> one = torch.ones(1, 1, 1, dtype=torch.float64)
    >>> table, _ = add_row(torch.eye(1, 2, dtype=torch.float64)[None], x=one, y=one)
    >>> table.flatten().round(decimals=3).tolist()  # sqrt(1 / 2), and 1 / 2
    [0.707, 0.5]
    """
    size, targets = x.shape[-1], y.shape[-1]
    f, predicted = torch.bmm(x, table).split_with_sizes([size, targets], -1)
    error, padded = predicted - y, pad(f, (0, targets))
    # Each column is changed by sums over the columns before it. To sum up to a column and then
    # subtract it would lose every digit where a feature is large.
    gain = pad((table * padded)[..., :-1], (1, 0)).cumsum(-1)
    sums = pad(padded * padded, (1, 0), value=1.0).cumsum(-1)
    before, after = sums[..., :-1], sums[..., 1:]
    moved = torch.addcmul(table, torch.cat([f, error], -1) / before, gain, value=-1)
    return moved.mul_((before / after).sqrt()), error * sums[..., -1:].rsqrt()


def add_rows(table: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Do as `add_row` for all of `(..., rows, size)` at once, by one QR decomposition."""
    size, targets = x.shape[-1], y.shape[-1]
    misses = x @ table - pad(y, (size, 0))
    prior = torch.eye(size + targets, dtype=x.dtype, device=x.device)
    prior[size:] = 0
    # Householder's method is accurate if the large rows come first.
    stacked = torch.cat([misses, prior.expand(*misses.shape[:-2], -1, -1)], -2)
    triangle = torch.geqrf(stacked)[0][..., : size + targets, :].triu()
    triangle = triangle * (1 - 2 * (triangle.diagonal(0, -2, -1) < 0)).unsqueeze(-1)
    factor = _divided(table[..., :size], triangle[..., :size, :size])
    weights = table[..., size:] - factor @ triangle[..., :size, size:]
    return torch.cat([factor, weights], -1), triangle[..., size:, size:]


def fade(table: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply the weight of all rows by γ, the `discount`, and keep the ridge at 1.

    A becomes γ A + (1 - γ) I, which takes O(size³).
    """
    size, lost = table.shape[-2], 1 - discount
    old, weights = table[..., :size], table[..., size:]
    # Its eigenvalues lie between γ and 1, whatever the features, so forming it loses no digits.
    change = (old.mT @ old).mul_(lost)
    change.diagonal(0, -2, -1).add_(discount[..., 0])
    root = torch.linalg.cholesky_ex(change, upper=True).L
    factor = _divided(old, root)
    pull = factor.mT @ weights * lost
    weights = weights - factor @ pull
    moved = torch.linalg.solve_triangular(root, pull, upper=True)
    residuals = torch.cat([moved * discount.sqrt(), weights * lost.sqrt()], -2)
    return torch.cat([factor, weights], -1), residuals


def _divided(factor: Tensor, triangle: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(triangle, factor, upper=True, left=False)
