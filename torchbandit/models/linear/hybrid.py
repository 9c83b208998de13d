"""One regression over each arm's own weights and the weights that all arms share."""

from typing import cast

import torch
from torch import Tensor

from torchbandit.core.declarations import Axis, state
from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.ridge import ArmRidge, SharedRidge

# The numbers that one run may hold: 1 GiB.
MAX_ENTRIES = 2**27


class Hybrid(Stateful):
    """Ridge regression of a target on x·θ_a + z_a·β, with a ridge of 1. Either term may be absent.

    Each arm regresses z and the target on x. β is the regression of what that leaves of the target
    on what it leaves of z (Frisch and Waugh, 1933). This is exactly the joint regression, yet a row
    touches only β and the arm that was pulled.

    x is `(..., runs, 1, own)` and z is `(..., runs, arms, shared)`. An absent term ignores its
    own.

    Args:
        own, shared: The lengths of θ_a and β.

    Attributes:
        count, loss: The weight of all rows, and the squared errors plus the squared weights. They
            are `(runs, arms)`, or `(runs, 1)` where β makes the arms one regression.
    """

    def __init__(self, own: int, shared: int) -> None:
        super().__init__()
        self.own = ArmRidge(own, targets=shared + 1) if own else None
        self.shared = SharedRidge(shared) if shared else None
        axes: tuple[Axis, ...] = ("runs",) if shared else ("runs", "arms")
        self.count = state(0.0, *axes)
        self.loss = state(0.0, *axes)

    def reset(self, problem: Problem) -> None:
        own, shared = (0 if part is None else part.size for part in (self.own, self.shared))
        entries = (problem.arms * own + shared) * (shared + 1) + problem.arms * own * own
        if entries > MAX_ENTRIES:
            raise InputError(
                f"A linear model of {problem.arms:,} arms with {own + shared:,} weights would take "
                f"{entries * 8 / 2**30:,.1f} GiB in each run, and the limit is 1 GiB. Use fewer "
                "features: a column of ids or free text becomes one for each of its values."
            )
        super().reset(problem)

    def mean(self, x: Tensor, z: Tensor) -> Tensor:
        """Return each arm's prediction, `(..., runs, arms)`."""
        own = z.new_zeros(1) if self.own is None else self.own.predict(x)
        if self.shared is None:
            return own.squeeze(-1)
        return own[..., -1] + self.shared.predict(self._rest(z, own)).squeeze(-1)

    def moments(self, x: Tensor, z: Tensor, arm: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the predictions, and their variances for a noise of 1; or only those of `arm`."""
        own, variance = self._own_moments(x, z, arm)
        if self.shared is None:
            return own.squeeze(-1), variance
        z = z if arm is None else _pulled(z, arm)
        shared, more = self.shared.posterior(self._rest(z, own))
        return own[..., -1] + shared.squeeze(-1), variance + more

    def joint(self, arm: Tensor, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions for pulls, `(runs, decisions, 1)`, and their covariance."""
        own = covariance = z.new_zeros(1)
        if self.own is not None:
            product = _pulled(self.own.product(x), arm).squeeze(-2).transpose(0, 1)
            spread, own = product.tensor_split([self.own.size], -1)
            pulled = arm.transpose(0, 1)
            covariance = spread @ spread.mT * (pulled == pulled.mT)
        if self.shared is None:
            return own, covariance
        product = self._rest(_pulled(z, arm).squeeze(-2).transpose(0, 1), own) @ self.shared.table
        spread, shared = product.tensor_split([self.shared.size], -1)
        return own[..., -1:] + shared, covariance + spread @ spread.mT

    def deviation(self, x: Tensor, z: Tensor, random: Random) -> Tensor:
        """Return how far a draw of β, and of each θ_a, moves the predictions, for a noise of 1."""
        own, variance = self._own_moments(x, z)
        shared = cast(SharedRidge, self.shared)
        moved = shared.deviation(self._rest(z, own), random.normal(shared.size))
        if self.own is None:
            return moved
        # Given β the arms are independent, so each needs one draw and not one per weight.
        return torch.addcmul(moved, variance.sqrt(), random.normal(self.problem.arms))

    def add(self, arm: Tensor, x: Tensor, z: Tensor, target: Tensor, weight: Tensor) -> None:
        """Learn that `arm` had the `target`: `(runs, 1)`, or `(decisions, runs, 1)`."""
        own, shared, single = self.own, self.shared, arm.ndim == 2
        rows, root = target.unsqueeze(-1), weight.sqrt().unsqueeze(-1)
        if shared is not None:
            rows = torch.cat([_pulled(z, arm), rows], -1)
        rows = rows * root
        if own is not None:
            rows = (own.add if single else own.add_many)(arm, x * root, rows)
        elif not single:
            rows = rows.transpose(0, 1)
        if shared is not None:
            self.count.add_(weight if single else weight.sum(0))
            self._pass_on(rows)
        elif single:
            self.count.scatter_add_(1, arm, weight)
            self.loss.scatter_add_(1, arm, (rows * rows).view(-1, 1))
        else:
            self.count.scatter_add_(1, arm[..., 0].T, weight[..., 0].T)
            self._pass_on(rows)

    def fade(self, discount: Tensor) -> None:
        """Multiply the weight of all rows so far by `discount`, `(runs, 1)`."""
        self.count.mul_(discount)
        self.loss.mul_(discount)
        if self.shared is not None:
            self.loss.add_(self.shared.fade(discount).square().sum(1))
        if self.own is not None:
            self._pass_on(self.own.fade(discount))

    def _own_moments(
        self, x: Tensor, z: Tensor, arm: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        own = self.own
        return (z.new_zeros(1), z.new_zeros(1)) if own is None else own.posterior(x, arm)

    def _rest(self, z: Tensor, own: Tensor) -> Tensor:
        """Return what each arm's `own` predictions leave of z."""
        return z if self.own is None else z - own[..., :-1]

    def _pass_on(self, rows: Tensor) -> None:
        """Give β the rows that the arms leave, `(runs, ..., shared + 1)`; the rest is loss."""
        if self.shared is not None:
            rows = self.shared.add(rows.flatten(1, -2)).unsqueeze(1)
        self.loss.add_((rows * rows).sum((2, 3)))


def _pulled(values: Tensor, arm: Tensor) -> Tensor:
    """Keep the row of each `arm`: `(..., runs, arms, size)` to `(..., runs, 1, size)`."""
    return values.gather(-2, arm.unsqueeze(-1).expand(*arm.shape, values.shape[-1]))
