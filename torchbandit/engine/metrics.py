"""What is measured, and how it is reduced over runs as they go."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchbandit.core.arms import take
from torchbandit.core.declarations import state
from torchbandit.core.stateful import Stateful

# The per-run sums, in the order of `moments`.
SUMS = ("row_reward", "row_optimal", "reward", "optimal", "regret")
# Pulls of the ten best arms are counted one by one, and those of all others together.
MAX_RANKS = 11


class Metrics(Stateful):
    """Each run's sums since the first step, and since the current row of the curves began.

    Attributes:
        lengths: Each run's last step, if some end early. From then on its sums stand still, also
            those of its last row.
    """

    lengths: Tensor | None

    def __init__(self, arms: int, steps: int, stationary: bool) -> None:
        super().__init__()
        self.row_reward = state(0.0, "runs")
        self.row_optimal = state(0.0, "runs")
        self.reward = state(0.0, "runs")
        self.optimal = state(0.0, "runs")
        self.regret = state(0.0, "runs")
        # Pulls by rank. Arms that never change are counted as they are, and ranked at the end.
        self.stationary, self.ranks = stationary, min(arms, MAX_RANKS)
        count = torch.int32 if steps < 2**31 else torch.int64
        self.pulls = state(0, "runs", arms if stationary else self.ranks, dtype=count)
        self.lengths = None

    def end_after(self, lengths: Tensor) -> None:
        """Count only so many steps of each run, `(runs, 1)`."""
        del self.lengths
        self.lengths = state(0, "runs", dtype=torch.int64)
        self.lengths = lengths

    def live(self, taken: Tensor) -> Tensor | None:
        """Return a mask of the runs that go on after `taken` steps; None if all always do."""
        return None if self.lengths is None else taken < self.lengths

    def add_pull(
        self,
        means: Tensor,
        standings: Tensor | None,
        available: Tensor | None,
        arm: Tensor,
        same_row: Tensor,
        live: Tensor | None = None,
    ) -> None:
        """Count one pull of each run. It is measured against the arms that were available."""
        ranked = means if standings is None else standings
        if available is not None:
            ranked = ranked.where(available, -torch.inf)
        own, top = take(ranked, arm), ranked.amax(-1, keepdim=True)
        gap, optimal = top - own, (own == top).double()
        if standings is not None:
            best = ranked == top
            best_mean = (means * best).sum(-1, keepdim=True) / best.sum(-1, keepdim=True)
            gap = best_mean - take(means, arm)
        pull = self.pulls.new_ones(()).expand_as(arm)
        if live is not None:
            gap, optimal, pull = gap.where(live, 0.0), optimal * live, live.to(pull.dtype)
            same_row = same_row | ~live
        self.row_optimal.mul_(same_row).add_(optimal)
        self.optimal.add_(optimal)
        self.regret.add_(gap)
        place = arm if self.stationary else self._rank(ranked, own)
        self.pulls.scatter_add_(-1, place, pull)

    def add_reward(self, reward: Tensor, same_row: Tensor, live: Tensor | None = None) -> None:
        """Count what that pull paid."""
        if live is not None:
            reward, same_row = reward.where(live, 0.0), same_row | ~live
        self.row_reward.mul_(same_row).add_(reward)
        self.reward.add_(reward)

    def by_rank(self, means: Callable[[], Tensor]) -> Tensor:
        """Return each run's pulls by the rank of the arm, `(runs, ranks)`."""
        if not self.stationary:
            return self.pulls
        own = means().expand_as(self.pulls)
        best = own if own.shape[1] == self.ranks else own.topk(self.ranks).values
        places = self._rank(best[:, None], own[..., None])[..., 0]
        return self.pulls.new_zeros(len(own), self.ranks).scatter_add_(1, places, self.pulls)

    def _rank(self, means: Tensor, mean: Tensor) -> Tensor:
        """Return how many of `means` are better than `mean`, up to the last rank."""
        better = (means > mean).sum(-1, keepdim=True, dtype=torch.int32)
        return better.clamp(max=self.ranks - 1).long()

    def sums(self) -> list[Tensor]:
        """Return the `SUMS`, each `(runs, 1)`."""
        return [getattr(self, name) for name in SUMS]


def moments(sums: Sequence[Tensor] | Tensor, groups: int) -> Tensor:
    """Reduce each of `sums` over the runs of each group, to `(groups, 3, len(sums))`.

    The three are a reference, Σ deviations and Σ deviations². The reference is the first run's
    value. Measuring from it keeps the variance exact when the sums are large and close together,
    and leaves out the copies of that run that pad a block.
    """
    stacked = sums if isinstance(sums, Tensor) else torch.stack(tuple(sums))
    values = stacked.view(len(sums), groups, -1)
    deviations = values - values[..., :1]
    parts = [values[..., 0], deviations.sum(2), (deviations * deviations).sum(2)]
    return torch.stack(parts).permute(2, 0, 1)
