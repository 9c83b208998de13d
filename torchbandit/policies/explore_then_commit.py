"""Explore, then commit."""

import torch

from torchbandit.core import choices
from torchbandit.core.arms import take
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.core.problem import MAX_REWARD, MAX_STEPS, Problem
from torchbandit.models import Tabular


class ExploreThenCommit(Policy):
    """Pull the arms in turn until each has paid m rewards, then always the one that led by then.

    Lattimore and Szepesvári (2020), chapter 6. It counts rewards and not steps, so it waits for
    late ones. An arm that was away, or that the model forgets, is explored when it can be, and
    the commitment is then made anew.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 0, 1]), ExploreThenCommit(5), 10, 100)
    >>> float(result.regret[-1])
    10.0

    Args:
        pulls: m. None takes (T / K)^(2/3), rounded up, for K arms and T steps.
    """

    def __init__(
        self, pulls: PerRun | None = None, model: Model | None = None, ties: choices.Ties = "random"
    ) -> None:
        super().__init__(ties)
        self.pulls = state(_pulls) if pulls is None else hyperparameter(pulls, 1, MAX_STEPS)
        self.model = require(Tabular() if model is None else model, "mean", "pulls")
        self.verdict = state(0.0, "runs", "arms")

    def forward(self, observation: Observation) -> choices.Choice:
        arms, turns = self.problem.arms, self.problem.run_arms(observation)
        # Turns follow the step, because counts stand still while rewards are on their way.
        wait = torch.arange(arms, device=self.verdict.device) - (observation.step - 1) % turns
        wait = wait.where(wait >= 0, wait + turns)
        urgency = (arms - wait).double() * MAX_REWARD**2  # above any estimate
        lacking = self.model.pulls(observation) < self.pulls
        return choices.Greedy(urgency.where(lacking, self.verdict))

    def update(self, feedback: Feedback) -> None:
        lacked = take(self.model.pulls(feedback.observation), feedback.arm) < self.pulls
        self.model.update(feedback)
        explored = lacked & (feedback.weight > 0)
        self.verdict = self.model.mean(feedback.observation).where(explored, self.verdict)


def _pulls(problem: Problem) -> torch.Tensor:
    steps = problem.run_horizon("Explore-then-commit, unless it is given its pulls,")
    return ((steps / problem.run_arms()) ** (2 / 3)).ceil()
