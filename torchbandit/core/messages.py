"""What passes between an environment and a policy.

Every tensor may have one more axis in front, for several decisions of each learner. Code that
counts axes from the end and relies on broadcasting serves both cases.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchbandit.core.arms import one_hot
from torchbandit.core.errors import InputError
from torchbandit.core.random import Random

# The axes of each part of an observation, for one decision.
PART_AXES = {"context": 2, "available": 2, "arm_context": 3}


@dataclass(frozen=True)
class Observation:
    """What a policy sees before it chooses.

    Attributes:
        step: The number of this decision, from 1: `()`, or `(decisions, 1, 1)`; int64. A policy
            that restarts another counts for each run: `(..., runs, 1)`.
        context: `(..., runs, features)`, or None.
        available: A `(..., runs, arms)` mask, or None when every arm can be pulled.
        arm_context: Features of each arm, `(..., runs, arms, arm_features)`, or None.
    """

    step: Tensor
    context: Tensor | None = None
    available: Tensor | None = None
    arm_context: Tensor | None = None

    def parts(self) -> dict[str, Tensor]:
        """Return all that it holds but the step, by name."""
        return {name: part for name in PART_AXES if (part := getattr(self, name)) is not None}

    def decision(self, index: int) -> Observation:
        """Return one of several decisions."""
        step = self.step[index] if self.step.ndim == 3 else self.step
        step = step[0, 0] if step.shape == (1, 1) else step
        parts = {name: _one(part, index, PART_AXES[name]) for name, part in self.parts().items()}
        return Observation(step, **parts)


@dataclass(frozen=True)
class Feedback:
    """All that an update needs, so that it can come late, from a log, or in a batch.

    Attributes:
        observation: What the policy saw when it chose.
        arm: The arm that was pulled, `(..., runs, 1)`; int64.
        reward: What it paid, `(..., runs, 1)`; float64.
        random: Draws for the update's own use.
        propensity: The probability with which the arm was chosen, `(..., runs, 1)`. It may be
            None unless the policy sets `needs_propensities`.
        weight: How much this feedback counts, `()` or `(..., runs, 1)`. Weight 0 must leave a
            run as it was.
    """

    observation: Observation
    arm: Tensor
    reward: Tensor
    random: Random
    propensity: Tensor | None = None
    weight: Tensor = field(default_factory=lambda: torch.ones((), dtype=torch.float64))

    def __post_init__(self) -> None:
        # With as many runs as arms, a row would broadcast over the arms and raise nothing.
        for name in ("arm", "reward", "propensity", "weight"):
            shape = getattr(getattr(self, name), "shape", ())
            if shape and shape[-1] != 1:
                raise InputError(
                    f"feedback.{name} must be a column, (..., runs, 1), not shape {tuple(shape)}."
                )

    def pulled(self, arms: int) -> Tensor:
        """Return a `(..., runs, arms)` mask that is true at the arm that was pulled."""
        return one_hot(self.arm, arms)

    def weights(self) -> Tensor:
        """Return the weight of each of several decisions, `(decisions, runs, 1)`; float64."""
        if self.arm.ndim != 3:
            raise InputError(
                "Several decisions have arms of shape (decisions, runs, 1), not "
                f"{tuple(self.arm.shape)}. Call update for a single decision."
            )
        # The default weight is on the CPU, which other devices accept only without axes.
        return self.weight.to(self.arm.device, torch.float64).expand_as(self.arm)

    def decisions(self) -> Iterator[Feedback]:
        """Yield the feedback on each of several decisions, in order."""
        weights = self.weights()
        for index, (arm, reward) in enumerate(zip(self.arm, self.reward, strict=True)):
            observation, random = self.observation.decision(index), self.random.decision(index)
            propensity = _one(self.propensity, index)
            yield Feedback(observation, arm, reward, random, propensity, weights[index])


def _one(values: Tensor | None, index: int, axes: int = 2) -> Tensor | None:
    return values[index] if values is not None and values.ndim > axes else values
