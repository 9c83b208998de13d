"""Policies: rules for choosing arms."""

from typing import Any, get_args

from torch import Tensor

from torchbandit.core.choices import Choice, Ties
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.learner import Learner
from torchbandit.core.messages import Observation
from torchbandit.core.model import Model
from torchbandit.core.problem import Problem


class Policy(Learner):
    """Many independent learners that follow one rule.

    A subclass defines `forward`, which chooses and changes nothing, and `update`, which learns.
    One that leaves all learning to its models needs no `update`. One that looks for the best arm
    also defines `recommend`, and `stopped` unless it uses all steps.

    Args:
        ties: Which of equally good arms is chosen: one at "random", or the "first".

    Attributes:
        needs_propensities: Whether `update` reads `feedback.propensity`.
        fixed_budget: Whether `stopped` waits for a set number of draws, and not for evidence.
    """

    needs_propensities = False
    fixed_budget = False

    def __init__(self, ties: Ties = "random") -> None:
        super().__init__()
        self.ties = one_of("ties", ties, get_args(Ties))

    def reset(self, problem: Problem) -> None:
        name = type(self).__name__
        if self.offers("stopped") and not self.offers("recommend"):
            raise InputError(f"{name} defines stopped(), so it must define recommend() too.")
        if self.offers("recommend"):
            problem.require_stationary(f"{name} names a best arm, so it")
        super().reset(problem)

    def forward(self, observation: Observation) -> Choice:
        """Return a distribution over arms. Call the policy itself rather than this method."""
        raise InputError(f"{type(self).__name__} must define forward(self, observation).")

    def __call__(self, observation: Observation) -> Choice:
        if "problem" not in vars(self):
            raise InputError(
                f"{type(self).__name__} has no problem yet: call reset(problem) first."
            )
        return self.settle(super().__call__(observation), observation)

    def settle(self, choice: Any, observation: Observation) -> Choice:
        """Tell `choice` about the problem, the available arms and this policy's rule for ties."""
        name = type(self).__name__
        if not isinstance(choice, Choice):
            raise InputError(
                f"{name}.forward must return a choice, such as tb.choices.Greedy(scores), "
                f"not a {type(choice).__name__}."
            )
        return choice.settle(self.problem, observation, self.ties)

    def stopped(self) -> Tensor:
        """Return a `(runs, 1)` mask of the runs whose search for the best arm is over."""
        raise NotImplementedError

    def recommend(self) -> Tensor:
        """Return the arm that each run takes to be the best, `(runs, 1)`; int64."""
        raise NotImplementedError

    def offers(self, method: str) -> bool:
        """Say whether this policy defines "stopped" or "recommend"."""
        return getattr(type(self), method) is not getattr(Policy, method)

    def estimates(self, observation: Observation) -> Tensor | None:
        """Return each arm's estimated reward for display, `(..., runs, arms)`, if there is one."""
        for child in self.children():
            if isinstance(child, Model) and child.offers("mean"):
                return child.mean(observation)
        return None
