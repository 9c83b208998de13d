"""Models: what is known about the arms."""

from typing import Any

from torch import Tensor

from torchbandit.core.errors import InputError
from torchbandit.core.learner import Learner
from torchbandit.core.messages import Observation
from torchbandit.core.random import Random


class Model(Learner):
    """Estimates each arm's reward. A subclass defines `update`, and whichever of these it can."""

    def mean(self, observation: Observation) -> Tensor:
        """Return the estimated reward, `(..., runs, arms)`."""
        raise NotImplementedError

    def width(self, observation: Observation) -> Tensor:
        """Return the uncertainty of `mean`, `(..., runs, arms)`; infinite if nothing is known."""
        raise NotImplementedError

    def mean_and_width(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Return both. A model that works them out together defines this too."""
        return self.mean(observation), self.width(observation)

    def pulls(self, observation: Observation) -> Tensor:
        """Return N, the number of rewards that `mean` rests on, `(..., runs, arms)`."""
        raise NotImplementedError

    def elapsed(self, observation: Observation) -> Tensor:
        """Return t, at least 1, in float64. A model that forgets counts only what it remembers."""
        return observation.step.double()

    def variance(self, observation: Observation) -> Tensor:
        """Return the variance of the rewards that were seen, `(..., runs, arms)`."""
        raise NotImplementedError

    def quantile(self, observation: Observation, tail: Tensor) -> Tensor:
        """Return what the mean reward exceeds with posterior probability `tail`, at most ½."""
        raise NotImplementedError

    def draw(self, observation: Observation, random: Random) -> Tensor:
        """Return a draw from the posterior of the mean reward, `(..., runs, arms)`."""
        raise NotImplementedError

    def prepare(self, quantity: str) -> None:
        """Start to keep what only `quantity` needs. A policy that is built on it calls this."""

    def offers(self, quantity: str) -> bool:
        """Say whether this model defines the method named `quantity`."""
        return getattr(type(self), quantity, None) not in (None, getattr(Model, quantity, None))


def require(model: Any, *quantities: str) -> Model:
    """Return `model`, or refuse it if it lacks one of the `quantities` that a policy needs."""
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, such as tb.models.Tabular(), not {model!r}.")
    if missing := [quantity for quantity in quantities if not model.offers(quantity)]:
        words = ("count of pulls" if quantity == "pulls" else quantity for quantity in missing)
        raise InputError(
            f"This policy needs a model with a {' and a '.join(words)}, "
            f"which {type(model).__name__} does not offer."
        )
    for quantity in quantities:
        model.prepare(quantity)
    return model
