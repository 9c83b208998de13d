"""The gradient bandit."""

import torch

from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.messages import Feedback
from torchbandit.models import Baseline
from torchbandit.policies.preferences import BaselinePolicy, chosen_baseline, importance


class Gradient(BaselinePolicy):
    """Climb the expected reward by stochastic gradient ascent, with the gradient from autograd.

        H += lr * w * ∇ (r - b) ln π(a)
        b += (r - b) / t

    Sutton and Barto (2018), section 2.8. The importance weight w is π(a) now over the
    probability with which `a` was chosen. It is 1 unless the reward comes late or from a log.

    >>> import torchbandit as tb
    >>> bool(tb.simulate(tb.envs.Gaussian(), Gradient(lr=0.1), runs=200).optimal_rate[-1] > 0.7)
    True

    Args:
        lr: The learning rate.
        baseline: True averages all rewards, False compares with 0, or give a `Baseline`.
        max_weight: The cap on w, which bounds the variance of an update.
    """

    needs_propensities = True

    def __init__(
        self, lr: PerRun = 0.1, baseline: Baseline | bool | None = True, max_weight: PerRun = 10.0
    ) -> None:
        super().__init__(lr, chosen_baseline(baseline, default=Baseline()), parameter=True)
        self.max_weight = hyperparameter(max_weight, low=1, high=1e30)

    @torch.enable_grad()
    def update(self, feedback: Feedback) -> None:
        choice = self.current(feedback)
        # Runs do not interact, so the gradient of the sum holds each run's own gradient.
        log_probability = choice.log_probability(feedback.arm).sum()
        (gradient,) = torch.autograd.grad(log_probability, self.preferences)
        with torch.no_grad():
            weight = importance(choice, feedback, self.max_weight)
            self.preferences += self.rate(feedback) * weight * self.advantage(feedback) * gradient
        super().update(feedback)
