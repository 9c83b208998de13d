"""One regression over each arm's own weights and the weights that all arms share."""

import torch
from torch import Tensor

from torchbandit.core.arms import take_part
from torchbandit.core.random import Random
from torchbandit.core.stateful import Stateful
from torchbandit.models.linear.ridge import ArmRidge, SharedRidge


class Hybrid(Stateful):
    """Ridge regression of a target on x·θ_a + z_a·β, with a ridge of 1. Either term may be absent.

    Each arm regresses z and the target on x. β is the regression of what that leaves of the target
    on what it leaves of z (Frisch and Waugh, 1933). This is exactly the joint regression, yet a row
    touches only β and the arm that was pulled.

    x is `(..., runs, own)` and z is `(..., runs, arms, shared)`. That of an absent term is ignored.
    Whatever learns returns what it adds to the loss, `(runs, 1)`.

    Args:
        own, shared: The lengths of θ_a and β.
    """

    def __init__(self, own: int, shared: int) -> None:
        super().__init__()
        self.own = ArmRidge(own, targets=shared + 1) if own else None
        self.shared = SharedRidge(shared) if shared else None

    def mean(self, x: Tensor, z: Tensor) -> Tensor:
        """Return each arm's prediction, `(..., runs, arms)`."""
        own = z.new_zeros(1) if self.own is None else self.own.predict(x)
        if self.shared is None:
            return own[..., 0]
        return own[..., -1] + self.shared.predict(self._rest(z, own))[..., 0]

    def moments(self, x: Tensor, z: Tensor, arm: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the predictions, and their variances for a noise of 1; or only those of `arm`."""
        own, variance = self._own_moments(x, z, arm)
        if self.shared is None:
            return own[..., 0], variance
        z = z if arm is None else take_part(z, arm).unsqueeze(1)
        shared, spread = self.shared.posterior(self._rest(z, own))
        return own[..., -1] + shared[..., 0], variance + (spread * spread).sum(-1)

    def draw(self, x: Tensor, z: Tensor, noise: Tensor | float, random: Random) -> Tensor:
        """Return each arm's prediction with weights from the posterior, `(..., runs, arms)`."""
        own, variance = self._own_moments(x, z)
        score = own[..., -1]
        if self.own is not None:
            # Given β the arms are independent, so each needs one draw and not one per weight.
            score = torch.addcmul(score, variance.sqrt() * noise, random.normal(self.problem.arms))
        if self.shared is None:
            return score
        return score + self.shared.draw(self._rest(z, own), noise * random.normal(self.shared.size))

    def add(self, arm: Tensor, x: Tensor, z: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        """Learn that each run's `arm` had the `target`, `(runs, 1)`."""
        row = target if self.shared is None else torch.cat([take_part(z, arm), target], -1)
        root = weight.sqrt()
        row = row * root if self.own is None else self.own.add(arm, x * root, row * root)
        residual = row if self.shared is None else self.shared.add(row)
        return residual * residual

    def add_many(self, arm: Tensor, x: Tensor, z: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        """Do as `add` for decisions on a leading axis."""
        rows, root = target, weight.sqrt()
        if self.shared is not None:
            rows = torch.cat([z.take_along_dim(arm[..., None], -2)[..., 0, :], target], -1)
        if self.own is None:
            return self._pass_on((rows * root).transpose(0, 1))
        return self._pass_on(self.own.add_many(arm, x * root, rows * root))

    def fade(self, discount: Tensor) -> Tensor:
        """Multiply the weight of all rows so far by `discount`, `(runs, 1)`."""
        loss = torch.zeros_like(discount)
        if self.shared is not None:
            loss = self.shared.fade(discount).square().sum(1)
        return loss if self.own is None else loss + self._pass_on(self.own.fade(discount))

    def _own_moments(
        self, x: Tensor, z: Tensor, arm: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.own is None:
            return z.new_zeros(1), z.new_zeros(1)
        own, spread = self.own.posterior(x) if arm is None else self.own.posterior_of(arm, x)
        return own, (spread * spread).sum(-1)

    def _rest(self, z: Tensor, own: Tensor) -> Tensor:
        """Return what each arm's `own` predictions leave of z."""
        return z if self.own is None else z - own[..., :-1]

    def _pass_on(self, rows: Tensor) -> Tensor:
        """Give β the rows that the arms leave, `(runs, rows, shared + 1)`, and return the loss."""
        return (rows if self.shared is None else self.shared.add_many(rows)).square().sum(1)
