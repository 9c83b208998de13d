"""Ridge regression in square-root form, which never forms XᵀX or its inverse.

For rows X, targets Y and A = I + XᵀX, a regression is one table, `(..., size + targets, size)`:

    F    lower triangular, with FᵀF = A⁻¹
    W    the weights, (A⁻¹ XᵀY)ᵀ

So `table @ x` holds the predictions, below a vector whose length is sqrt(xᵀA⁻¹x). That cannot turn
negative, and rounding grows only with the root of A's condition number.

Adding rows also returns their residuals, whose squares add up to what the rows add to the loss
|Y - XWᵀ|² + |W|².
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def add_row(table: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the table after the row x, `(..., size)`, with targets y; and its residuals.

    Carlson (1973), "Fast triangular formulation of the square root filter". It takes O(size²).

    >>> one = torch.ones(1, dtype=torch.float64)
    >>> table, _ = add_row(torch.eye(2, 1, dtype=torch.float64), x=one, y=one)
    >>> table.flatten().tolist()  # sqrt(1 / 2), and 1 / 2
    [0.7071067811865475, 0.5]
    """
    size, targets = x.shape[-1], y.shape[-1]
    product = table @ x.unsqueeze(-1)
    miss = product - pad(y, (size, 0)).unsqueeze(-1)
    f = pad(product[..., :size, :], (0, 0, 0, targets))
    # Each row of the table is changed by sums over the rows above it. To sum up to a row and then
    # subtract it would lose every digit where a feature is large.
    above = pad(f[..., :-1, :], (0, 0, 1, 0))
    gain = (pad(table[..., :-1, :], (0, 0, 1, 0)) * above).cumsum(-2)
    before = (above * above).cumsum(-2) + 1
    after = torch.addcmul(before, f, f).rsqrt()
    root = before.sqrt()
    residual = -miss * after
    return torch.addcmul(table * (root * after), residual / root, gain), residual[..., size:, 0]


def add_rows(table: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Do as `add_row` for all of `(..., rows, size)` at once, by one QR decomposition.

    The residuals come as `(..., targets, targets)`, with the sums of products of the rows' own.
    """
    size, targets = x.shape[-1], y.shape[-1]
    misses = x @ table.mT - pad(y, (size, 0))
    prior = torch.eye(size + targets, dtype=x.dtype, device=x.device)
    prior[size:] = 0
    # Householder's method is accurate if the large rows come first.
    stacked = torch.cat([misses, prior.expand(*misses.shape[:-2], -1, -1)], -2)
    triangle = torch.geqrf(stacked)[0][..., : size + targets, :].triu()
    triangle = triangle * (1 - 2 * (triangle.diagonal(0, -2, -1) < 0)).unsqueeze(-1)
    lower = triangle[..., :size, :].mT
    factor = torch.linalg.solve_triangular(lower[..., :size, :], table[..., :size, :], upper=False)
    weights = table[..., size:, :] - lower[..., size:, :] @ factor
    return torch.cat([factor, weights], -2), triangle[..., size:, size:]
