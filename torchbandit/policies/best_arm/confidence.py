"""Searches that stop when they are sure enough."""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor

from torchbandit.core.arithmetic import TINY
from torchbandit.core.arms import take
from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.host import where_needed
from torchbandit.core.messages import Feedback
from torchbandit.core.problem import Problem
from torchbandit.models import Divergence
from torchbandit.policies.best_arm.search import Search

Threshold = Literal["safe", "heuristic", "proven"]


class FixedConfidence(Search):
    """Stop once the evidence Z that the leader b beats a is above β, for every other arm a:

        Z(b, a) = N(b) d(Q(b), m) + N(a) d(Q(a), m),  m the average reward of both arms together

    That is Chernoff's rule, as in Garivier and Kaufmann (2016). d is the `Divergence`.

    Args:
        delta: The share δ of runs that may stop with a wrong arm.
        threshold: β after t draws from K arms.
            "safe":       ln((K - 1) (ln t + 1)² / δ), which has kept δ wherever it was measured
            "heuristic":  ln((ln t + 1) / δ), as in papers' experiments; close arms break it
            "proven":     ln(2t (K - 1) / δ), from their Theorem 10, for binary rewards
        noise: As in `Divergence`.
    """

    def __init__(
        self, delta: PerRun = 0.05, threshold: Threshold = "safe", noise: PerRun | None = None
    ) -> None:
        super().__init__()
        self.delta = hyperparameter(delta, above=0, high=0.5)
        self.threshold = one_of("threshold", threshold, get_args(Threshold))
        self.divergence = Divergence(noise)

    def reset(self, problem: Problem) -> None:
        if self.threshold == "proven" and (
            problem.rewards != "binary" or self.divergence.noise is not None
        ):
            raise InputError(
                "threshold=proven holds for binary rewards, with no noise set. Use threshold=safe."
            )
        super().reset(problem)

    def level(self) -> Tensor:
        """Return β, `(runs, 1)`."""
        t, rivals = self.draws.clamp(min=1), max(self.problem.arms - 1, 1)
        if self.threshold == "proven":
            return (2 * rivals * t / self.delta).log()
        growth = t.log() + 1
        return ((rivals * growth**2 if self.threshold == "safe" else growth) / self.delta).log()

    def evidence(self, arm: Tensor) -> Tensor:
        """Return Z(`arm`, a) for every a, `(..., runs, arms)`; 0 unless `arm` is ahead of it."""
        return self._weighed(arm, self.divergence)

    def review(self, feedback: Feedback) -> Tensor:
        leading, level = self.mask(self.leader), self.level()

        def beats_all(evidence: Tensor) -> Tensor:
            return evidence.masked_fill(leading, torch.inf).amin(-1, keepdim=True) > level

        possible = beats_all(self.most_evidence()) & (feedback.weight > 0)
        return where_needed(possible, lambda: beats_all(self.evidence(self.leader)), possible)

    def most_evidence(self) -> Tensor:
        """Return an upper bound on the leader's `evidence`, which mostly spares its logarithms."""
        return self._weighed(self.leader, self.divergence.at_most)

    def _weighed(self, arm: Tensor, d: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        mean, pulls = take(self.mean, arm), take(self.pulls, arm)
        both = mean + self.pulls / (pulls + self.pulls).clamp(min=TINY) * (self.mean - mean)
        z = pulls * d(mean, both) + self.pulls * d(self.mean, both)
        return z.where((mean > self.mean) & (pulls > 0), 0)
