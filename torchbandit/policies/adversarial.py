"""What the policies for adversarial rewards share: estimates by importance weighting."""

import torch
from torch import Tensor

from torchbandit.core.choices import Categorical, Choice, Uniform
from torchbandit.core.declarations import state
from torchbandit.core.errors import InputError
from torchbandit.core.host import readable, where_needed
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful

# Sums of the reciprocals of such propensities still fit a float64.
MIN_PROPENSITY = 1e-100


class AdversarialPolicy(Policy):
    """A policy that assumes nothing of rewards but their bounds, and scales them to [0, 1]."""

    needs_propensities = True

    def __init__(self) -> None:
        super().__init__()
        self.horizon = state(_horizon)

    def reset(self, problem: Problem) -> None:
        advice = "For such rewards, try policy=gradient."
        problem.require_bounds(type(self).__name__, advice)
        super().reset(problem)

    def exploring(self, choice: Choice, chance: Tensor, observation: Observation) -> Choice:
        """Return `choice`, but with the given `chance` any available arm."""
        own = self.settle(choice, observation).probabilities()
        uniform = self.settle(Uniform(), observation).probabilities()
        return Categorical((1 - chance) * own + chance * uniform)

    def reward(self, feedback: Feedback) -> Tensor:
        """Return the reward on the scale from 0 to 1, `(runs, 1)`."""
        self.problem.check_rewards(feedback)
        return self.problem.scaled(feedback.reward)

    def weighted(self, value: Tensor, feedback: Feedback, bias: Tensor | float = 0.0) -> Tensor:
        """Return value / (propensity + bias) at the pulled arm and 0 elsewhere, `(runs, arms)`."""
        name, propensity = type(self).__name__, feedback.propensity
        if propensity is None:
            raise InputError(f"{name} needs feedback.propensity: use sample_with_propensity.")
        self.problem.check_arms(feedback)
        if readable(propensity):
            wrong = ~((propensity > 0) & (propensity <= 1)) & (feedback.weight != 0)
            if wrong.any():
                found = propensity.expand_as(wrong)[wrong][0]
                raise InputError(f"A propensity must be above 0 and at most 1, not {found:g}.")
        estimate = value / (propensity.clamp(min=MIN_PROPENSITY) + bias)
        return torch.where(feedback.pulled(self.problem.arms), estimate, 0.0)


class Totals(Stateful):
    """Each arm's sum of estimates over all steps.

    Nothing is known of an arm while it is unavailable. Counting 0 then would rank arms by how
    often they are there, so those steps count as the average of the arm's other steps.
    """

    def __init__(self) -> None:
        super().__init__()
        self.sum = state(0.0, "runs", "arms")
        self.present = state(0.0, "runs", "arms")
        self.steps = state(0.0, "runs")

    def forward(self) -> Tensor:
        """Return the totals, `(runs, arms)`."""
        missed = (self.present < self.steps) & (self.present > 0)
        return where_needed(missed, lambda: self.sum / self.present * self.steps, self.sum)

    def incomplete(self, observation: Observation) -> Tensor:
        """Return a `(runs, 1)` mask of the runs in which an arm has been unavailable."""
        always = (self.present >= self.steps).double().sum(-1, keepdim=True)
        return always < self.problem.run_arms(observation)

    def add(self, estimates: Tensor, feedback: Feedback) -> None:
        """Add the `(runs, arms)` estimates of one step."""
        weight, available = feedback.weight, feedback.observation.available
        self.steps += weight
        if available is not None:
            weight = torch.where(available, weight, 0.0)
        self.present += weight
        self.sum += torch.where(weight != 0, weight * estimates, 0.0)


def _horizon(problem: Problem) -> Tensor | float:
    return problem.run_horizon("It") if problem.horizon else 0
