"""MOSS, the minimax optimal strategy in the stochastic case."""

import torch

from torchbandit.core import arithmetic, choices
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.core.problem import MAX_STEPS, Problem
from torchbandit.models import Divergence, Tabular


class MOSS(Policy):
    """Pull untried arms first, then the one with the highest

        Q(a) + c * 2σ * sqrt(max(0, ln(T / (K N(a)))) / N(a))

    Audibert and Bubeck (2009), for K arms and T steps. 2σ is the range of bounded rewards;
    otherwise σ is the `noise`, as in `Divergence`.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), MOSS(), runs=10, steps=100)
    >>> float(result.regret[-1])  # ln(50 / N) / N falls below 1 at N = 3
    3.0

    Args:
        horizon: T. None takes the number of steps.
        anytime: Have t in place of T, as Degenne and Perchet (2016) do.
    """

    def __init__(
        self,
        c: PerRun = 1.0,
        horizon: PerRun | None = None,
        anytime: bool = False,
        noise: PerRun | None = None,
        model: Model | None = None,
        ties: choices.Ties = "random",
    ) -> None:
        super().__init__(ties)
        self.c = hyperparameter(c, low=0, high=1e30)
        self.anytime = bool(one_of("anytime", anytime, (False, True)))
        if anytime and horizon is not None:
            raise InputError("The anytime form of MOSS uses no horizon. Give only one of the two.")
        if not anytime:
            self.horizon = (
                state(_steps) if horizon is None else hyperparameter(horizon, 1, MAX_STEPS)
            )
        self.divergence = Divergence(noise)
        self.model = require(Tabular() if model is None else model, "mean", "pulls")

    def forward(self, observation: Observation) -> choices.Choice:
        steps = self.model.elapsed(observation) if self.anytime else self.horizon
        pulls, sigma = self.model.pulls(observation), self.divergence.sigma
        arms = self.problem.run_arms(observation)
        shortfall = ((steps / arms).float() / pulls.float()).clamp(min=1, max=1e38)
        width = (arithmetic.log(shortfall) / pulls.float()).sqrt()
        scale = self.c * (self.problem.span if sigma is None else 2 * sigma)
        bound = self.model.mean(observation) + scale * width.double()
        return choices.Greedy(bound.where(pulls > 0, torch.inf))


def moss_anytime(
    c: PerRun = 1.0,
    noise: PerRun | None = None,
    model: Model | None = None,
    ties: choices.Ties = "random",
) -> MOSS:
    """MOSS with t in place of T, which needs no horizon."""
    return MOSS(c, None, True, noise, model, ties)


def _steps(problem: Problem) -> torch.Tensor:
    return problem.run_horizon("MOSS, unless it has anytime=true,")
