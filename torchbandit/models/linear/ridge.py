"""Ridge regressions on given features, side by side: one for each arm, or one for all arms."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.arms import put_part, take_part
from torchbandit.core.declarations import Axis, state
from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.square_root import add_row, add_rows

# The numbers that one run may hold: 1 GiB.
MAX_ENTRIES = 2**27


class Ridge(Stateful):
    """Regressions with a ridge of 1. For a ridge λ, divide the features by sqrt(λ).

    To give a row the weight w, multiply its features and targets by sqrt(w). Zeros change nothing.
    Whatever learns returns residuals, as in `square_root`.

    Args:
        size: The number of features.
        targets: How many values each row predicts.
        axes: Which regressions there are.
    """

    def __init__(self, size: int, targets: int, *axes: Axis) -> None:
        super().__init__()
        self.size, self.targets = size, targets
        self.table = state(partial(_prior, size, targets), *axes, size + targets, size)

    def reset(self, problem: Problem) -> None:
        count = problem.arms if isinstance(self, ArmRidge) else 1
        if (entries := count * self.size * (self.size + self.targets)) > MAX_ENTRIES:
            raise InputError(
                f"{count:,} linear model{'s' * (count > 1)} of {self.size:,} weights would take "
                f"{entries * 8 / 2**30:,.1f} GiB in each run, and the limit is 1 GiB. Use fewer "
                "features: a column of ids or free text becomes one for each of its values."
            )
        super().reset(problem)

    def fade(self, discount: Tensor) -> Tensor:
        """Multiply the weight of all rows by `discount`, `(runs, 1)`, and keep the ridge at 1."""
        size, table = self.size, self.table
        discount = discount.reshape(-1, *[1] * (table.ndim - 1))
        faded = torch.cat([table[..., :size, :] * discount.rsqrt(), table[..., size:, :]], -2)
        rows = torch.eye(size, dtype=table.dtype, device=table.device) * (1 - discount).sqrt()
        new, residuals = add_rows(faded, rows, table.new_zeros(size, self.targets))
        self.table = new.where(discount < 1, table)
        return residuals.reshape(len(table), -1, self.targets)

    def _split(self, product: Tensor) -> tuple[Tensor, Tensor]:
        return product[..., self.size :], product[..., : self.size]


class ArmRidge(Ridge):
    """Each arm has its own regression on features that all arms see, `(..., runs, size)`.

    >>> ridge = ArmRidge(size=1)
    >>> ridge.reset(Problem(runs=1, arms=2))
    >>> one = torch.ones(1, 1, dtype=torch.float64)
    >>> _ = ridge.add(arm=torch.tensor([[0]]), x=3 * one, y=one)
    >>> ridge.predict(one).flatten().round(decimals=3).tolist()  # 3 / (1 + 3²)
    [0.3, 0.0]
    """

    def __init__(self, size: int, targets: int = 1) -> None:
        super().__init__(size, targets, "runs", "arms")

    def predict(self, x: Tensor) -> Tensor:
        """Return each arm's predictions, `(..., runs, arms, targets)`."""
        return _apply(self.table[:, :, self.size :], x)

    def posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, and `(..., runs, arms, size)` whose squares sum to xᵀA⁻¹x."""
        return self._split(_apply(self.table, x))

    def posterior_of(self, arm: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Do as `posterior` for one decision and its `arm` alone, with 1 in place of `arms`."""
        return self._split(_apply(take_part(self.table, arm).unsqueeze(1), x))

    def add(self, arm: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Give each run's `arm` the row x with the targets y, `(runs, targets)`."""
        table, residual = add_row(take_part(self.table, arm), x, y)
        put_part(self.table, arm, table)
        return residual

    def add_many(self, arm: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Do as `add` for decisions on a leading axis. Residuals are `(runs, rows, targets)`."""
        runs, arms = self.table.shape[:2]
        owner = (arm[..., 0] + arms * torch.arange(runs, device=arm.device)).flatten()
        # Sorted, the rows of each regression follow each other. The last row is for padding.
        owner, order = owner.sort(stable=True)
        rows = pad(torch.cat([x, y], -1).flatten(0, 1)[order], (0, 0, 0, 1))
        owners, left = owner.unique_consecutive(return_counts=True)
        ends, tables = left.cumsum(0), self.table.view(runs * arms, -1, self.size)
        residuals = []
        # Padding all to the busiest arm would take arms times the memory. Each round takes up to
        # twice the average, and so finishes at least half of the regressions.
        while len(owners):
            height = min(int(left.max()), 2 * int(left.sum()) // len(left))
            places = torch.arange(height, device=arm.device) - left[:, None]
            batch = rows[(ends[:, None] + places).where(places < 0, -1)]
            tables[owners], some = add_rows(tables[owners], *batch.tensor_split([self.size], -1))
            spread = some.new_zeros(runs * arms, *some.shape[1:]).index_copy_(0, owners, some)
            residuals.append(spread.view(runs, -1, self.targets))
            more = left > height
            owners, ends, left = owners[more], ends[more], left[more] - height
        return torch.cat(residuals, 1)


class SharedRidge(Ridge):
    """All arms share one regression, and each has its own features, `(..., runs, arms, size)`."""

    def __init__(self, size: int) -> None:
        super().__init__(size, 1, "runs")

    def predict(self, z: Tensor) -> Tensor:
        """Return each arm's prediction, `(..., runs, arms, 1)`."""
        return torch.einsum("rij,...raj->...rai", self.table[:, self.size :], z)

    def posterior(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, and `(..., runs, arms, size)` whose squares sum to zᵀA⁻¹z."""
        return self._split(torch.einsum("rij,...raj->...rai", self.table, z))

    def draw(self, z: Tensor, normal: Tensor) -> Tensor:
        """Predict with weights from N(W, A⁻¹), given N(0, 1) draws: `(..., runs, size)`."""
        weights = torch.einsum("rij,...ri->...rj", self.table, pad(normal, (0, 1), value=1.0))
        return torch.einsum("...raj,...rj->...ra", z, weights)

    def add(self, row: Tensor) -> Tensor:
        """Learn from each run's features and then its target, `(runs, size + 1)`."""
        self.table, residual = add_row(self.table, row[..., :-1], row[..., -1:])
        return residual

    def add_many(self, rows: Tensor) -> Tensor:
        """Do as `add` for `(runs, rows, size + 1)`."""
        self.table, residuals = add_rows(self.table, rows[..., :-1], rows[..., -1:])
        return residuals


def _prior(size: int, targets: int, problem: Problem) -> Tensor:
    return torch.eye(size + targets, size, dtype=torch.float64, device=problem.device)


def _apply(tables: Tensor, x: Tensor) -> Tensor:
    """Multiply `(runs, arms, rows, size)` with `(..., runs, size)`, in one product per run."""
    runs, arms, rows, size = tables.shape
    by_run = x.reshape(-1, runs, size).transpose(0, 1)
    product = torch.bmm(by_run, tables.flatten(1, 2).mT)
    return product.transpose(0, 1).reshape(*x.shape[:-1], arms, rows)
