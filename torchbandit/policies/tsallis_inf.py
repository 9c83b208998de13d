"""Tsallis-INF."""

import math

import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.arms import take
from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.errors import one_of
from torchbandit.core.messages import Feedback, Observation
from torchbandit.policies.adversarial import AdversarialPolicy, Totals


class TsallisINF(AdversarialPolicy):
    """Mirror descent on estimated losses L, near optimal on both random and adversarial rewards.

        π(i) = 4 / (η (L(i) - x))²,  with η = lr / √t, and the x for which these sum to 1
        L(i) += B(i) + [i = a] (1 - r - B(i)) / π(i)

    Zimmert and Seldin (2021), with α = 1/2. It needs no horizon.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), TsallisINF(), runs=100, steps=200)
    >>> bool(result.regret[-1] < 5)
    True

    Args:
        reduced_variance: B(i) is 1/2 where π(i) >= η², and else 0. If False, it is always 0.
        lr: None takes that of their Theorem 1: 4 with reduced variance, and 2 without.
    """

    _label = "tsallis_inf"

    def __init__(self, reduced_variance: bool = True, lr: PerRun | None = None) -> None:
        super().__init__()
        self.reduced_variance = bool(one_of("reduced_variance", reduced_variance, (False, True)))
        published = 4.0 if reduced_variance else 2.0
        self.lr = hyperparameter(published if lr is None else lr, above=0, high=1e30)
        self.losses = Totals()

    def forward(self, observation: Observation) -> choices.Choice:
        # The paper's arms are always available. Its estimates of bad arms are too noisy to rank
        # them, as is needed when the best is away. So once an arm has been, explore a little.
        chance = observation.step.double().rsqrt() * self.losses.incomplete(observation)
        own = choices.Categorical(self._probabilities(observation))
        return self.exploring(own, chance, observation)

    def update(self, feedback: Feedback) -> None:
        loss, observation = 1 - self.reward(feedback), feedback.observation
        if self.reduced_variance:
            # Feedback lacks the other arms' old probabilities. When it is late, today's serve:
            # any baseline that does not depend on the pulled arm leaves the estimate unbiased.
            likely = self._probabilities(observation) >= self._eta(observation).square()
            baseline = likely.double() / 2
            estimates = baseline + self.weighted(loss - take(baseline, feedback.arm), feedback)
        else:
            estimates = self.weighted(loss, feedback)
        self.losses.add(estimates, feedback)

    def _eta(self, observation: Observation) -> Tensor:
        return self.lr * observation.step.double().rsqrt()

    def _probabilities(self, observation: Observation) -> Tensor:
        losses = self.losses()
        if observation.available is not None:
            losses = losses.where(observation.available, torch.inf)
        gaps = losses - losses.amin(-1, keepdim=True)
        return inverse_squares(gaps * (self._eta(observation) / 2))


def inverse_squares(gaps: Tensor) -> Tensor:
    """Return 1 / (gaps + y)² for the y that makes them sum to 1. The lowest gap is 0."""
    # With S that sum, 1 / √S is concave in y and nearly a line. So Newton's steps on it rise from
    # y = 1 to the root without passing it. This many leave an error below 1e-7.
    y = torch.ones_like(gaps[..., :1])
    for _ in range(2 + math.ceil(math.log10(gaps.shape[-1]))):
        roots = (gaps + y).reciprocal()
        squares = roots * roots
        total = squares.sum(-1, keepdim=True)
        y = y + (total.sqrt() - 1) * total / (squares * roots).sum(-1, keepdim=True)
    return (gaps + y).reciprocal().square()
