"""From observations to a network's inputs, and from its outputs back to scores.

A network sees the context, followed by one arm's own features if there are any. Inside, the runs
come first and the rows of each run second: `(runs, rows, inputs)`.
"""

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.arithmetic import TINY
from torchbandit.core.arms import take_part
from torchbandit.core.declarations import state
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful

# A standardised input stays within this, so that one outlier cannot undo what was learned.
LIMIT = 5.0
# A column that varies by less than this share of its mean is constant but for rounding.
ROUNDING = 1e-14


class Moments(Stateful):
    """The running mean and standard deviation of each of some columns, `(runs, 1, columns)`."""

    def __init__(self, of_inputs: bool) -> None:
        super().__init__()
        self.of_inputs = of_inputs

    def reset(self, problem: Problem) -> None:
        vars(self).pop("problem", None)
        columns = input_size(problem) if self.of_inputs else 1
        self.count = state(0.0, "runs", 1, 1)
        self.mean = state(0.0, "runs", 1, columns)
        self.spread = state(0.0, "runs", 1, columns)
        super().reset(problem)

    def forward(self, values: Tensor) -> Tensor:
        """Standardise `(runs, rows, columns)`. A constant column gives 0."""
        mean = self.mean
        return (values - mean).div_(self.spread.add(mean.abs(), alpha=ROUNDING).clamp_(min=TINY))

    def add(self, row: Tensor, weight: Tensor) -> None:
        """Take in a `(runs, columns)` row, with a `(runs, 1)` weight."""
        weight = weight[..., None]
        self.count += weight
        share = weight / self.count.clamp(min=TINY)
        deviation = (row[:, None] - self.mean).where(weight > 0, 0)
        self.mean.addcmul_(share, deviation)
        # Welford's update, without squares that could overflow.
        self.spread.hypot_(share.sqrt() * deviation).mul_((1 - share).sqrt())


def input_size(problem: Problem) -> int:
    """Return the length of a row, or refuse a problem that has nothing to put in one."""
    if not problem.arm_features:
        problem.require_context("A neural network")
    return problem.features + problem.arm_features


def prepared(rows: Tensor, moments: Moments | None) -> Tensor:
    """Return `rows` as a network takes them: in float32, and standardised by any `moments`."""
    return rows.float() if moments is None else moments(rows).float().clamp_(-LIMIT, LIMIT)


def of_arms(observation: Observation, problem: Problem) -> tuple[Tensor, torch.Size]:
    """Return the rows that score all arms, and the observation's leading axes.

    There is a row for each decision or, if arms have features, for each decision and arm.
    """
    parts = []
    for name, size in (("context", problem.features), ("arm_context", problem.arm_features)):
        part = getattr(observation, name)
        if size and (part is None or part.shape[-1] != size):
            found = "none" if part is None else part.shape[-1]
            raise InputError(f"The network needs a {name} of {size} features, and got {found}.")
        if size:
            parts.append(part[..., None, :] if name == "context" else part)
    if not problem.arm_features and parts[0].shape[:-1] == (problem.runs, 1):
        return parts[0].double(), torch.Size()
    shape = np.broadcast_shapes((problem.runs, 1), *(part.shape[:-1] for part in parts))
    rows = torch.cat([part.double().expand(*shape, -1) for part in parts], -1)
    return rows.movedim(-3, 0).flatten(1, -2), torch.Size(shape[:-2])


def of_pulled(feedback: Feedback, problem: Problem) -> Tensor:
    """Return the row of the arm that was pulled, `(runs, inputs)`."""
    rows, _ = of_arms(feedback.observation, problem)
    return take_part(rows, feedback.arm) if problem.arm_features else rows[:, 0]


def as_scores(values: Tensor, leading: torch.Size) -> Tensor:
    """Turn `(runs, decisions, ...)` into float64 `(*leading, runs, ...)`."""
    return values.movedim(0, 1).reshape(*leading, len(values), *values.shape[2:]).double()


def weights_of(feedback: Feedback) -> Tensor:
    """Return the weight of each run's feedback, `(runs, 1)`."""
    return feedback.weight.to(feedback.arm.device, torch.float64).expand_as(feedback.arm)
