"""Choices: the distributions over arms that policies return.

Ties and unavailable arms are handled here, so that policies never mention them.
"""

import math
from collections.abc import Callable
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import threshold

from torchbandit.core.arms import arranged, pick, pick_among, pick_highest, take
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random

Ties = Literal["random", "first"]

LARGEST = torch.finfo(torch.float64).max
# exp of anything lower is close to subnormal in float32, which is slow, and is never drawn.
LOWEST_EXPONENT = -80.0
# How many draws from a posterior estimate the probabilities of the arms.
DRAWS = 250


class Choice:
    """A distribution over arms for each run. Use it before the policy's next update.

    A subclass defines `weights`, and `sample` if there is a quicker way.
    """

    problem: Problem
    shape: tuple[int, ...]
    available: Tensor | None
    ties: Ties

    def settle(self, problem: Problem, observation: Observation, ties: Ties = "random") -> Self:
        """Take on the circumstances of a decision. Calling a policy does this."""
        self.problem, self.available, self.ties = problem, observation.available, ties
        self.shape = (*observation.step.shape[:-2], problem.runs, problem.arms)
        return self

    def weights(self) -> Tensor:
        """Return numbers in proportion to the probabilities, `(..., runs, arms)`."""
        raise NotImplementedError

    def sample(self, random: Random) -> Tensor:
        """Draw an arm, `(..., runs, 1)`. A run with NaN scores gets `arms`, which is no arm."""
        return pick(self.weights(), random.uniform())

    def probabilities(self, random: Random | None = None) -> Tensor:
        """Return each arm's probability, `(..., runs, arms)`. Only `Posterior` needs `random`."""
        weights = self.weights()
        return (weights / weights.sum(-1, keepdim=True)).double().expand(self.shape)

    def probability(self, arm: Tensor) -> Tensor:
        """Return the probability of `arm`, `(..., runs, 1)`."""
        weights = self.weights()
        return (take(weights, arm) / weights.sum(-1, keepdim=True)).double()

    def sample_with_propensity(self, random: Random) -> tuple[Tensor, Tensor]:
        """Draw an arm, and return it with the probability that it had."""
        arm = self.sample(random)
        return arm, self.probability(arm.clamp(max=self.problem.arms - 1))

    def _from_estimate(self, random: Random) -> tuple[Tensor, Tensor]:
        """Draw from estimated probabilities, which makes them exact for the arm that is drawn."""
        probabilities = self.probabilities(random)
        arm = pick(probabilities, random.uniform())
        return arm, take(probabilities, arm.clamp(max=self.problem.arms - 1))

    def _masked(self, values: Tensor, unavailable: float) -> Tensor:
        """Check the shape of a policy's `values`, and replace those of unavailable arms."""
        if values.shape[-2:] != self.shape[-2:]:
            if values.shape not in ((self.shape[-1],), (1, self.shape[-1])):
                raise InputError(
                    f"A choice needs a value per run and arm, {self.shape[-2:]}, "
                    f"not shape {tuple(values.shape)}."
                )
            values = values.expand(self.shape[-2:])
        return values if self.available is None else values.where(self.available, unavailable)

    def _possible(self) -> Tensor:
        """Return a mask of the arms that can be pulled."""
        if self.available is not None:
            return self.available.expand(self.shape)
        everything = torch.ones((), dtype=torch.bool, device=self.problem.device)
        return arranged(everything.expand(self.shape[-2:]))

    def _best(self, scores: Tensor) -> Tensor:
        """Return a mask of the best available arms."""
        scores = self._masked(scores if scores.is_floating_point() else scores.double(), -torch.inf)
        best = scores >= scores.amax(-1, keepdim=True)
        return best if self.available is None else best & self.available

    def _greedy(self, scores: Tensor) -> Tensor:
        """Return the probabilities of choosing the best available arm."""
        best = self._best(scores)
        return _normalised(best & (best.cumsum(-1) == 1) if self.ties == "first" else best)

    def _best_arm(self, scores: Tensor, random: Random) -> Tensor:
        """Return the best available arm. A draw breaks ties."""
        return random.spread(self._tie_broken(scores, random.set_aside(1).uniform))

    def _tie_broken(self, scores: Tensor, uniform: Callable[[], Tensor]) -> Tensor:
        draw = (lambda: uniform() * 0) if self.ties == "first" else uniform
        if self.available is None and scores.is_floating_point():
            return pick_highest(self._masked(scores, -torch.inf), draw)
        return pick_among(self._best(scores), draw)

    def _any_arm(self, uniform: Tensor) -> Tensor:
        if self.available is not None:
            return pick(self._possible().float(), uniform)
        return (uniform * self.problem.arms).clamp(max=self.problem.arms - 1).int().long()


class Uniform(Choice):
    """Every available arm is equally likely."""

    def weights(self) -> Tensor:
        return self._possible().double()


class Greedy(Choice):
    """The arm with the highest score; with probability `epsilon`, any arm instead."""

    def __init__(self, scores: Tensor, epsilon: Tensor | float | None = None) -> None:
        self.scores = scores
        self.epsilon = None if epsilon is None else _float64(epsilon, scores)

    def weights(self) -> Tensor:
        greedy = self._greedy(self.scores)
        if self.epsilon is None:
            return greedy
        return greedy * (1 - self.epsilon) + _normalised(self._possible()) * self.epsilon

    def probabilities(self, random: Random | None = None) -> Tensor:
        return self.weights().expand(self.shape)

    def sample(self, random: Random) -> Tensor:
        if self.epsilon is None:
            return self._best_arm(self.scores, random)
        # Given that it is below epsilon, or that it is not, the same draw is uniform again.
        uniform, epsilon = random.uniform(), self.epsilon
        best = self._tie_broken(
            self.scores, lambda: (uniform - epsilon).clamp(min=0) / (1 - epsilon)
        )
        return self._any_arm(uniform * epsilon.reciprocal()).where(uniform < epsilon, best)


class Softmax(Choice):
    """Probabilities in proportion to exp(preferences / temperature), without overflow."""

    def __init__(self, preferences: Tensor, temperature: Tensor | float | None = None) -> None:
        self.preferences = preferences
        self.temperature = None if temperature is None else _float64(temperature, preferences)

    def settle(self, problem: Problem, observation: Observation, ties: Ties = "random") -> Self:
        self._weights: Tensor | None = None
        return super().settle(problem, observation, ties)

    def weights(self) -> Tensor:
        if self._weights is None or torch.is_grad_enabled():
            self._weights = self._exp(self._exponents())
        return self._weights

    def log_probability(self, arm: Tensor) -> Tensor:
        """Return the logarithm of `arm`'s probability, `(..., runs, 1)`, for autograd."""
        exponents = self._exponents()
        self._weights = self._exp(exponents)
        return take(exponents, arm) - self._weights.sum(-1, keepdim=True).log()

    def _exponents(self) -> Tensor:
        # The difference needs float64. What is left is small, and float32 is thrice as fast.
        preferences = self._masked(self.preferences, -torch.inf)
        exponents = preferences - preferences.detach().amax(-1, keepdim=True)
        if self.temperature is not None:
            exponents = exponents * self.temperature.reciprocal().clamp(max=LARGEST)
        return exponents.float()

    @staticmethod
    def _exp(exponents: Tensor) -> Tensor:
        weights = threshold(exponents, LOWEST_EXPONENT, LOWEST_EXPONENT - 1).exp()
        return threshold(weights, math.exp(LOWEST_EXPONENT - 0.5), 0.0)


class Categorical(Choice):
    """Given probabilities, or numbers in proportion to them.

    If they leave nothing for the available arms, these are equally likely.
    """

    def __init__(self, probabilities: Tensor) -> None:
        self.given = probabilities

    def weights(self) -> Tensor:
        weights = self._masked(self.given.double(), 0.0)
        if self.available is None:
            return weights
        return weights + (self.available & (weights.sum(-1, keepdim=True) == 0))


class Posterior(Choice):
    """The arm with the highest score in a random draw, as in Thompson sampling.

    Args:
        draw: Returns `(..., runs, arms)` scores, with new randomness at each call.
        draws: How many draws estimate the probabilities, when somebody asks for them.
    """

    def __init__(self, draw: Callable[[Random], Tensor], draws: int = DRAWS) -> None:
        self.draw, self.draws = draw, draws

    def weights(self) -> Tensor:
        raise InputError("Posterior probabilities are estimated: call probabilities(random).")

    def sample(self, random: Random) -> Tensor:
        return self._best_arm(self.draw(random), random)

    def probabilities(self, random: Random | None = None) -> Tensor:
        if random is None:
            return self.weights()
        best = self._greedy(self.draw(random.repeated(self.draws)))
        # Decisions that share their draws, and have nothing else of their own, share the work.
        return (best.mean(0) if best.ndim > len(self.shape) else best).expand(self.shape)

    def sample_with_propensity(self, random: Random) -> tuple[Tensor, Tensor]:
        return self._from_estimate(random)


def _normalised(mask: Tensor) -> Tensor:
    weights = mask.double()
    return weights * weights.sum(-1, keepdim=True).reciprocal()


def _float64(value: Tensor | float, beside: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.double()
    return beside.new_full((1, 1), value, dtype=torch.float64)
