"""Restarts on a detected change, for any policy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core import choices
from torchbandit.core.arms import take
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError, one_of, whole_number
from torchbandit.core.host import readable
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.problem import MAX_STEPS, Problem
from torchbandit.core.random import Random
from torchbandit.core.stateful import Stateful
from torchbandit.detectors import GLR
from torchbandit.policies.kl_ucb import KLUCB
from torchbandit.policies.thompson import Thompson


class Restarts(Policy):
    """Follow a policy, and start it afresh whenever the detector finds that an arm has changed.

    To notice changes in arms that the policy has given up, pull any arm with probability

        α = min(1, exploration * sqrt(k K ln T / T))

    in the k-th episode, for K arms and T steps. Besson, Kaufmann, Maillard and Seznec (2022).

    >>> import torchbandit as tb
    >>> swapping, stubborn = tb.envs.Piecewise([[1, 0], [0, 1]]), tb.policies.greedy()
    >>> result = tb.simulate(swapping, Restarts(stubborn), runs=20, steps=200)
    >>> bool(result.optimal_rate[120:150].mean() > 0.7)
    True

    Args:
        wrapped: The policy; by default `Thompson`. Its steps count from the last restart.
        local: Forget only the arm that changed. Steps count from the oldest arm's restart.
        detector: By default `GLR()`.
        horizon: T, also for the policy and the detector. None takes the number of steps.
    """

    def __init__(
        self,
        wrapped: Policy | None = None,
        local: bool = False,
        exploration: PerRun = 1.0,
        detector: GLR | None = None,
        horizon: int | None = None,
    ) -> None:
        super().__init__()
        self.wrapped = Thompson() if wrapped is None else wrapped
        self.detector = GLR() if detector is None else detector
        if not isinstance(self.wrapped, Policy):
            raise InputError(f"wrapped must be a policy, like tb.policies.UCB(), not {wrapped!r}.")
        if not isinstance(self.detector, GLR):
            raise InputError(f"detector must be a tb.detectors.GLR(), not {detector!r}.")
        self.local = bool(one_of("local", local, (False, True)))
        self.exploration = hyperparameter(exploration, low=0, high=1e30)
        self.horizon = None if horizon is None else whole_number("horizon", horizon, 1, MAX_STEPS)
        self.rate = state(_rate)
        self.episode = state(1.0, "runs")
        self.restarted = state(0, "runs", "arms", dtype=torch.int64)

    @property
    def needs_propensities(self) -> bool:  # type: ignore[override]
        return self.wrapped.needs_propensities

    def reset(self, problem: Problem) -> None:
        super().reset(replace(problem, horizon=self.horizon or problem.horizon, stationary=False))
        if name := next(_out_of_reach(self.wrapped, type(self.wrapped).__name__), None):
            raise InputError(
                f"A restart would leave {name} as it is. Declare it with tb.state, or give its "
                "class a method restart(self, runs, arms=None)."
            )

    def forward(self, observation: Observation) -> choices.Choice:
        share = (self.exploration * (self.episode * self.rate).sqrt()).clamp(max=1)
        anything = self.settle(choices.Uniform(), observation)
        return Mixture(self.wrapped(self._since_restart(observation)), anything, share)

    def update(self, feedback: Feedback) -> None:
        self.problem.check_rewards(feedback)
        step = feedback.observation.step
        # A reward that was overtaken by its arm's restart tells of the time before.
        weight = feedback.weight * (step >= take(self.restarted, feedback.arm))
        feedback = replace(feedback, weight=weight)
        self.wrapped.update(
            replace(feedback, observation=self._since_restart(feedback.observation))
        )

        changed = self.detector.detect(feedback)
        if readable(changed) and not changed.any():
            return
        arms = feedback.pulled(self.problem.arms) if self.local else None
        self.wrapped.restart(changed, arms)
        self.detector.restart(changed, arms)
        self.episode += changed
        self.restarted = step.where(changed if arms is None else changed & arms, self.restarted)

    def estimates(self, observation: Observation) -> Tensor | None:
        return self.wrapped.estimates(self._since_restart(observation))

    def _since_restart(self, observation: Observation) -> Observation:
        step = observation.step - self.restarted.amin(-1, keepdim=True)
        return replace(observation, step=step.clamp(min=1))


def glr_kl_ucb(
    local: bool = False,
    exploration: PerRun = 1.0,
    noise: PerRun | None = None,
    horizon: int | None = None,
) -> Restarts:
    """KL-UCB with restarts, and the paper's test: every 10 steps, over every 5th split."""
    detector = GLR(every=10, stride=5, noise=noise)
    return Restarts(KLUCB(noise=noise), local, exploration, detector, horizon)


class Mixture(choices.Choice):
    """One settled choice, or with probability `share` the `other`."""

    def __init__(self, usual: choices.Choice, other: choices.Choice, share: Tensor) -> None:
        self.usual, self.other, self.share = usual, other, share

    def weights(self) -> Tensor:
        return self.probabilities()

    def probabilities(self, random: Random | None = None) -> Tensor:
        usual, other = self.usual.probabilities(random), self.other.probabilities(random)
        return (1 - self.share) * usual + self.share * other

    def sample(self, random: Random) -> Tensor:
        usual, other = self.usual.sample(random), self.other.sample(random)
        return other.where(random.uniform() < self.share, usual)

    def sample_with_propensity(self, random: Random) -> tuple[Tensor, Tensor]:
        return self._from_estimate(random)


def _rate(problem: Problem) -> Tensor:
    steps = problem.run_horizon("A policy with restarts")
    return problem.run_arms() * steps.log() / steps


def _out_of_reach(module: nn.Module, path: str) -> Iterator[str]:
    """Yield the names of the arrays that are neither declared nor in the care of a `restart`."""
    if getattr(type(module), "restart", Stateful.restart) is not Stateful.restart:
        return
    for name, value in (vars(module) | module._buffers | module._parameters).items():
        if isinstance(value, Tensor | np.ndarray) and name not in vars(module).get("_declared", ()):
            yield f"{path}.{name}"
    for name, child in module.named_children():
        yield from _out_of_reach(child, f"{path}.{name}")
