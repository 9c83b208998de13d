"""Rewards that are fixed in advance, as an adversary might choose them."""

from typing import get_args

import torch
from torch import Tensor

from torchbandit.core.arms import take
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem, RewardKind
from torchbandit.core.random import Random
from torchbandit.envs.tables import RewardTable, Source, row

# The second arm is the best, but starts badly. After that the first arm's average rises faster
# than any bonus for exploring does.
TRAP = ((0.2, 0.0),) * 100 + ((0.7, 1.0),) * 900
# Totals this close, for their size, differ only by the order of summing.
ROUNDING = 1e-13


class Matrix(Environment):
    """At step t, arm a pays `table[t - 1][a]`, in every run.

    Regret is measured against the one arm that pays most over all the steps that are run. A
    policy that switches well can beat that arm, and then has negative regret.

    >>> import torchbandit as tb
    >>> env = Matrix([[1, 0], [0, 2], [0, 2]])
    >>> tb.simulate(env, tb.policies.greedy(ties="first"), runs=1, steps=3).regret.tolist()
    [-1.0, 1.0, 3.0]

    Args:
        table: A row per step with a reward per arm, or the path of a table or a .npy file that
            holds them. None takes a table that misleads policies that trust averages.
        rewards: What policies are told. None is "binary" if all are 0 or 1, and else "bounded".
        bounds: The lowest and highest reward that policies are told of. None takes the table's.
        repeat: Whether to start again after the last row. None does so only for the default table.
    """

    table: Tensor

    def __init__(
        self,
        table: Source | None = None,
        rewards: RewardKind | None = None,
        bounds: tuple[float, float] | None = None,
        repeat: bool | None = None,
    ) -> None:
        given = RewardTable(TRAP if table is None else table)
        super().__init__(given.values.shape[1], *_kind(given.values, rewards, bounds))
        outside = given.values[~self._kind.within_bounds(given.values)]
        if self._kind.rewards != "real" and len(outside):
            raise InputError(f"table holds {outside[0]:g}, which is outside the bounds {bounds}.")
        repeat = one_of("repeat", repeat, (False, True, None))
        self.repeat = table is None if repeat is None else bool(repeat)
        self._given = given
        self.totals = state(0.0, "arms")

    def settings(self) -> dict[str, object]:
        kind = self._kind
        bounds = {} if kind.rewards == "real" else {"bounds": str(list(kind.bounds))}
        told = {"table": self._given.description, "rewards": kind.rewards}
        return super().settings() | told | bounds

    def reset(self, problem: Problem) -> None:
        table = self._given.values
        steps = problem.horizon or len(table)
        if steps > len(table) and not self.repeat:
            raise InputError(
                f"The table has {len(table):,} rows, too few for {steps:,} steps. Use "
                f"steps={len(table)}, or set the environment's repeat to true to go round again."
            )
        self._given.lend(self, problem.device)
        super().reset(problem)
        rounds, rest = divmod(steps, len(table))
        totals = rounds * table.sum(0) + table[:rest].sum(0)
        tied = torch.isclose(totals, totals.max(), rtol=ROUNDING, atol=0)
        self.totals = totals.where(~tied, totals.max())

    def expected_rewards(self, observation: Observation) -> Tensor:
        return row(self.table, (observation.step - 1) % len(self.table), self.problem.runs)

    def standings(self, observation: Observation) -> Tensor | None:
        return self.totals.expand(*observation.step.shape[:-2], self.problem.runs, -1)

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return take(self.expected_rewards(observation), arm)


def _kind(
    table: Tensor, rewards: RewardKind | None, bounds: tuple[float, float] | None
) -> tuple[RewardKind, tuple[float, float]]:
    """Return the kind of reward and its bounds: as given, or else as the table shows them."""
    others = table[(table != 0) & (table != 1)]
    if rewards is None:
        rewards = "binary" if bounds is None and not len(others) else "bounded"
    if one_of("rewards", rewards, get_args(RewardKind)) != "bounded" and bounds is not None:
        raise InputError(f"bounds are for bounded rewards, not {rewards} ones. Leave one out.")
    if rewards == "binary" and len(others):
        raise InputError(f"table holds {others[0]:g}, so its rewards are not binary.")
    if bounds is None:
        return rewards, (table.min().item(), table.max().item())
    return rewards, tuple(bounds) if isinstance(bounds, list) else bounds
