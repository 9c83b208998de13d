"""Successive elimination."""

import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun, state
from torchbandit.core.host import where_needed
from torchbandit.core.messages import Feedback, Observation
from torchbandit.policies.best_arm.confidence import FixedConfidence, Threshold


class SuccessiveElimination(FixedConfidence):
    """Pull the remaining arms in turn, drop each that has Z(leader, a) > β, and stop at one.

    Even-Dar, Mannor and Mansour (2006). Their test waits for two confidence intervals to part.
    This one, from Garivier and Kaufmann's (2016) Chernoff-Racing, needs about half the draws.

    >>> import torchbandit as tb
    >>> env = tb.envs.Bernoulli(means=[0.1, 0.9, 0.2])
    >>> result = tb.simulate(env, SuccessiveElimination(), 20, 150)
    >>> bool(result.totals["finished"].all()), set(result.totals["arm"].tolist())
    (True, {1})
    """

    def __init__(
        self, delta: PerRun = 0.05, threshold: Threshold = "safe", noise: PerRun | None = None
    ) -> None:
        super().__init__(delta, threshold, noise)
        self.remaining = state(True, "runs", "arms", dtype=torch.bool)

    def forward(self, observation: Observation) -> choices.Choice:
        return self.in_turn(self.remaining, observation)

    def candidates(self) -> Tensor:
        return self.remaining & (self.pulls > 0)

    def review(self, feedback: Feedback) -> Tensor:
        level = self.level()
        possible = self.remaining & (self.most_evidence() > level) & (feedback.weight > 0)
        beaten = where_needed(possible, lambda: self.evidence(self.leader) > level, possible)
        self.remaining = self.remaining & ~beaten
        return self.remaining.sum(-1, keepdim=True) == 1
