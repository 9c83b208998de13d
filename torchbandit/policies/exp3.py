"""Exponential weights: Exp3, Exp3.S and Exp3-IX. K is the number of arms, and T the horizon."""

import math

from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import MAX_STEPS, Problem
from torchbandit.policies.adversarial import AdversarialPolicy, Totals

# exp of this, times a weight of at most 1, fits a float64.
MAX_EXPONENT = 700.0


class Exp3(AdversarialPolicy):
    """Favour the arms with high estimated gains G, and explore with probability γ.

        π = (1 - γ) softmax(γ G / K) + γ / K
        G(a) += r / π(a)

    Auer, Cesa-Bianchi, Freund and Schapire (2002). With the default γ, from their Corollary 3.2,
    the expected regret is at most 2.63 √(T K ln K) on any sequence of rewards.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), Exp3(gamma=0.2), runs=100, steps=200)
    >>> round(float(result.optimal_rate[-100:].mean()), 1)  # 1 - γ / 2
    0.9

    Args:
        gamma: γ. None takes min(1, √(K ln K / ((e - 1) T))).
        anytime: Tune γ with the step in place of T, as happens anyway without a horizon.
    """

    _label = "exp3"

    def __init__(self, gamma: PerRun | None = None, anytime: bool = False) -> None:
        super().__init__()
        self.gamma = None if gamma is None else hyperparameter(gamma, above=0, high=1)
        self.anytime = _anytime(anytime, "gamma", gamma)
        self.gains = Totals()

    def forward(self, observation: Observation) -> choices.Choice:
        gamma = self._gamma(observation)
        weights = choices.Softmax(self.gains() * (gamma / self.problem.run_arms(observation)))
        return self.exploring(weights, gamma, observation)

    def update(self, feedback: Feedback) -> None:
        self.gains.add(self.weighted(self.reward(feedback), feedback), feedback)

    def _gamma(self, observation: Observation) -> Tensor:
        if self.gamma is not None:
            return self.gamma
        arms = self.problem.run_arms(observation)
        anytime = self.anytime or self.problem.horizon is None
        steps = observation.step.double() if anytime else self.horizon
        return (arms * _log(arms) / (math.e - 1) / steps).sqrt().clamp(max=1)


class Exp3S(AdversarialPolicy):
    """Exp3 in which every arm keeps a share of the weight, so that it can follow changes.

        π = (1 - γ) w / Σw + γ / K
        w = w exp(γ x / K) + (e α / K) Σw,  where x is r / π(a) at the pulled arm and else 0

    Auer, Cesa-Bianchi, Freund and Schapire (2002), section 8. The defaults are those of their
    Corollary 8.3, for a best arm that is the same within each of S = `changes` + 1 segments.

    >>> import torchbandit as tb
    >>> env = tb.envs.Piecewise([[1, 0], [0, 1]])
    >>> bool(tb.simulate(env, Exp3S(), runs=100, steps=400).optimal_rate[-50:].mean() > 0.8)
    True

    Args:
        changes: How often the best arm is expected to change; 1 unless given.
        gamma: γ. None takes min(1, √(K (S ln(K T) + e) / ((e - 1) T))).
        alpha: α. None takes 1 / T.
    """

    _label = "exp3_s"

    def __init__(
        self,
        changes: PerRun | None = None,
        gamma: PerRun | None = None,
        alpha: PerRun | None = None,
    ) -> None:
        super().__init__()
        if gamma is None:
            self.changes = hyperparameter(1 if changes is None else changes, low=0, high=MAX_STEPS)
        elif changes is not None:
            raise InputError("changes only serves to choose gamma. Give one of the two.")
        self.gamma = None if gamma is None else hyperparameter(gamma, above=0, high=1)
        self.alpha = None if alpha is None else hyperparameter(alpha, above=0, high=1)
        self.weights = state(_equal_shares, "runs", "arms")

    def reset(self, problem: Problem) -> None:
        super().reset(problem)
        if self.gamma is None or self.alpha is None:
            problem.run_horizon("Unless it is given both gamma and alpha, Exp3S")

    def forward(self, observation: Observation) -> choices.Choice:
        gamma = self._gamma(self.problem.run_arms(observation))
        return self.exploring(choices.Categorical(self.weights), gamma, observation)

    def update(self, feedback: Feedback) -> None:
        arms = self.problem.run_arms(feedback.observation)
        reward, weight = self.reward(feedback), feedback.weight
        gains = self.weighted(reward, feedback)
        if (available := feedback.observation.available) is not None:
            gains = gains.where(available, reward)  # An absent arm keeps pace with the learner.
        growth = (gains * (weight * self._gamma(arms) / arms)).clamp(max=MAX_EXPONENT).exp()
        alpha = 1 / self.horizon if self.alpha is None else self.alpha
        own = (
            self.weights if available is None or isinstance(arms, int) else self.weights * available
        )
        share = weight * alpha * (math.e / arms) * own.sum(-1, keepdim=True)
        # Scaled to sum to 1, weights cannot overflow, and the share keeps them from underflowing.
        weights = self.weights * growth + share
        weights = weights * weights.sum(-1, keepdim=True).reciprocal()
        self.weights = weights.where(weight != 0, self.weights)

    def _gamma(self, arms: Tensor | int) -> Tensor:
        if self.gamma is not None:
            return self.gamma
        hardness = (self.changes + 1) * (arms * self.horizon).log() + math.e
        return (arms * hardness / ((math.e - 1) * self.horizon)).sqrt().clamp(max=1)


class Exp3IX(AdversarialPolicy):
    """Exp3 with implicit exploration: estimated losses L are a little too low, and vary less.

        π = softmax(-lr L)
        L(a) += (1 - r) / (π(a) + γ)

    Neu (2015), Theorem 1. Its bound on regret holds with high probability, not just on average.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0, 1]), Exp3IX(), runs=100, steps=200)
    >>> bool(result.optimal_rate[-1] > 0.95)
    True

    Args:
        lr: None takes √(2 ln K / (K T)).
        gamma: γ. None takes lr / 2.
        anytime: Take √(ln K / (K t)) as lr at step t, as happens anyway without a horizon.
    """

    _label = "exp3_ix"

    def __init__(
        self, lr: PerRun | None = None, gamma: PerRun | None = None, anytime: bool = False
    ) -> None:
        super().__init__()
        self.lr = None if lr is None else hyperparameter(lr, above=0, high=1e30)
        self.gamma = None if gamma is None else hyperparameter(gamma, low=0, high=1e30)
        self.anytime = _anytime(anytime, "lr", lr)
        self.losses = Totals()

    def forward(self, observation: Observation) -> choices.Choice:
        return choices.Softmax(self.losses() * -self._lr(observation))

    def update(self, feedback: Feedback) -> None:
        gamma = self._lr(feedback.observation) / 2 if self.gamma is None else self.gamma
        self.losses.add(self.weighted(1 - self.reward(feedback), feedback, gamma), feedback)

    def _lr(self, observation: Observation) -> Tensor:
        if self.lr is not None:
            return self.lr
        arms = self.problem.run_arms(observation)
        anytime = self.anytime or self.problem.horizon is None
        steps = observation.step.double() if anytime else self.horizon / 2
        return (_log(arms) / arms / steps).sqrt()


def _anytime(anytime: bool, name: str, rate: PerRun | None) -> bool:
    if one_of("anytime", anytime, (False, True)) and rate is not None:
        raise InputError(f"anytime chooses {name} anew at each step. Give one of the two.")
    return bool(anytime)


def _log(arms: Tensor | int) -> Tensor | float:
    return arms.log() if isinstance(arms, Tensor) else math.log(arms)


def _equal_shares(problem: Problem) -> float:
    return 1 / problem.arms
