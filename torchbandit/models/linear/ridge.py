"""Ridge regressions on given features, side by side: one for each arm, or one for all arms."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.arms import put_part, take_part
from torchbandit.core.declarations import state
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.square_root import add_row, add_rows, fade

# Of a table for each arm. With the arms behind the features, one product per run scores them all.
ARMS = 2


class ArmRidge(Stateful):
    """Each arm has its own regression on features that all arms see, `(..., runs, 1, size)`.

    The ridge is 1: for another λ, divide the features by sqrt(λ). To give a row the weight w,
    multiply its features and targets by sqrt(w). Whatever learns returns residuals, as in
    `square_root`: `(runs, arms, rows, targets)`, or from `add` `(runs, 1, targets)`.

    >>> ridge = ArmRidge(size=1)
    >>> ridge.reset(Problem(runs=1, arms=2))
    >>> one = torch.ones(1, 1, 1, dtype=torch.float64)
    >>> _ = ridge.add(arm=torch.tensor([[0]]), x=3 * one, y=one)
    >>> ridge.predict(one).flatten().round(decimals=3).tolist()  # 3 / (1 + 3²)
    [0.3, 0.0]

    Args:
        size: The number of features.
        targets: How many values each row predicts.
    """

    def __init__(self, size: int, targets: int = 1) -> None:
        super().__init__()
        self.size, self.targets = size, targets
        self.table = state(self._prior, "runs", size, "arms", size + targets)

    def predict(self, x: Tensor) -> Tensor:
        """Return each arm's predictions, `(..., runs, arms, targets)`."""
        return _for_each_arm(x, self.table[..., self.size :])

    def posterior(self, x: Tensor, arm: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the predictions and xᵀA⁻¹x; or for one decision, only those of its `arm`."""
        if arm is None:
            return _moments(self.product(x), self.size)
        return _moments(torch.bmm(x, take_part(self.table, arm, ARMS)), self.size)

    def product(self, x: Tensor) -> Tensor:
        """Return x times each arm's table, `(..., runs, arms, size + targets)`."""
        return _for_each_arm(x, self.table)

    def add(self, arm: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Give each run's `arm` the row x with the targets y, `(runs, 1, targets)`."""
        tables = self.table
        table, residual = add_row(take_part(tables, arm, ARMS), x, y)
        put_part(tables, arm, table, ARMS)
        return residual

    def add_many(self, arm: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Do as `add` for decisions on a leading axis."""
        runs, arms = self.problem.runs, self.problem.arms
        owner = (arm[..., 0] + arms * torch.arange(runs, device=arm.device)).flatten()
        # Sorted, the rows of each regression follow each other. The last row is for padding.
        owner, order = owner.sort(stable=True)
        rows = pad(torch.cat([x, y], -1).flatten(0, 2)[order], (0, 0, 0, 1))
        owners, left = owner.unique_consecutive(return_counts=True)
        ends, tables = left.cumsum(0), self.table.transpose(1, ARMS)
        residuals = []
        # Padding all to the busiest arm would take arms times the memory. Each round takes up to
        # twice the average, and so finishes at least half of the regressions.
        while len(owners):
            height = min(int(left.max()), 2 * int(left.sum()) // len(left))
            places = torch.arange(height, device=arm.device) - left[:, None]
            batch = rows[(ends[:, None] + places).where(places < 0, -1)]
            busy = owners // arms, owners % arms
            tables[busy], some = add_rows(tables[busy], *batch.tensor_split([self.size], -1))
            spread = some.new_zeros(runs * arms, *some.shape[1:]).index_copy_(0, owners, some)
            residuals.append(spread.unflatten(0, (runs, arms)))
            more = left > height
            owners, ends, left = owners[more], ends[more], left[more] - height
        return torch.cat(residuals, 2)

    def fade(self, discount: Tensor) -> Tensor:
        """Multiply the weight of all rows by `discount`, `(runs, 1)`."""
        tables, residuals = fade(self.table.transpose(1, ARMS), discount[..., None, None])
        self.table.copy_(tables.transpose(1, ARMS))
        return residuals

    def _prior(self, problem: Problem) -> Tensor:
        return _identity(self.size, self.targets, problem).unsqueeze(1)


class SharedRidge(Stateful):
    """All arms share one regression, and each has its own features, `(..., runs, arms, size)`.

    It is like `ArmRidge`, with one target, and residuals of shape `(runs, rows, 1)`.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.table = state(self._prior, "runs", size, size + 1)

    def predict(self, z: Tensor) -> Tensor:
        """Return each arm's prediction, `(..., runs, arms, 1)`."""
        return _product(z, self.table[..., self.size :])

    def posterior(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions and zᵀA⁻¹z."""
        return _moments(_product(z, self.table), self.size)

    def deviation(self, z: Tensor, normal: Tensor) -> Tensor:
        """Return z·b for weights b from N(0, A⁻¹), given N(0, 1) draws: `(..., runs, size)`."""
        weights = _product(normal.unsqueeze(-2), self.table[..., : self.size].mT)
        return torch.einsum("...raj,...rj->...ra", z, weights.squeeze(-2))

    def add(self, rows: Tensor) -> Tensor:
        """Learn from each run's features and then their target, `(runs, rows, size + 1)`."""
        add = add_row if rows.shape[1] == 1 else add_rows
        self.table, residuals = add(self.table, rows[..., :-1], rows[..., -1:])
        return residuals

    def fade(self, discount: Tensor) -> Tensor:
        """Multiply the weight of all rows by `discount`, `(runs, 1)`."""
        self.table, residuals = fade(self.table, discount[..., None])
        return residuals

    def _prior(self, problem: Problem) -> Tensor:
        return _identity(self.size, 1, problem)


def _identity(size: int, targets: int, problem: Problem) -> Tensor:
    return torch.eye(size, size + targets, dtype=torch.float64, device=problem.device)


def _moments(product: Tensor, size: int) -> tuple[Tensor, Tensor]:
    spread, predictions = product.split_with_sizes([size, product.shape[-1] - size], -1)
    # Without keepdim, torch 2.11 works out a wrong shape where there is one feature.
    return predictions, torch.linalg.vector_norm(spread, dim=-1, keepdim=True).square().squeeze(-1)


def _for_each_arm(x: Tensor, tables: Tensor) -> Tensor:
    return _product(x, tables.flatten(ARMS)).reshape(*x.shape[:-2], *tables.shape[ARMS:])


def _product(rows: Tensor, tables: Tensor) -> Tensor:
    """Return `rows @ tables` for a table per run, which `@` would copy for each decision."""
    if rows.ndim == 3:
        return torch.bmm(rows, tables)
    return torch.einsum("...rai,rij->...raj", rows, tables)
