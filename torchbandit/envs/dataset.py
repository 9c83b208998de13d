"""Any labelled data set as a contextual bandit."""

from typing import Any, get_args

import torch
from torch import Tensor

from torchbandit.core.arms import one_hot
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random, mix
from torchbandit.envs.examples import Names, Scaling, load_examples
from torchbandit.envs.shuffles import shuffled


class Dataset(Environment):
    """Each step shows the features of a row, and the arm that is the row's label pays 1.

    Args:
        path: A table.
    """

    contexts: Tensor
    codes: Tensor
    orders: Tensor

    def __init__(
        self,
        path: Any = None,
        label: Any = None,
        scaling: Scaling = "standard",
        columns: Names | None = None,
        ignore: Names = (),
        categories: Names = (),
        repeat: bool = True,
        fill_missing: bool = False,
        decimal: str | None = None,
    ) -> None:
        one_of("scaling", scaling, get_args(Scaling))
        examples = load_examples(
            path, label, columns, ignore, categories, scaling, fill_missing, decimal
        )
        super().__init__(len(examples.labels), "binary", features=len(examples.feature_names))
        self._examples = examples
        self.scaling = scaling
        self.repeat = bool(one_of("repeat", repeat, (False, True)))
        # Not states, of which every block of runs would get its own copy.
        for name in ("contexts", "codes", "orders"):
            self.register_buffer(name, None, persistent=False)
        self.key = state(0, "runs", dtype=torch.int64)

    def settings(self) -> dict[str, object]:
        return super().settings() | {"data": self._examples.description}

    def breadth(self, arms: int) -> int:
        return -(-self._kind.features // arms)

    def reset(self, problem: Problem) -> None:
        super().reset(problem)
        self.contexts, self.codes, self.orders = self._examples.on(problem.device)

    def start(self, random: Random) -> None:
        self.key = random.at(mix, range(1))

    def row(self, step: Tensor) -> Tensor:
        """Return the number of the row that each run sees at `step`, `(..., runs, 1)`."""
        return shuffled(self.orders, self.key, step - 1)

    def observe(self, step: Tensor, random: Random) -> Observation:
        return Observation(step, self.contexts[self.row(step)[..., 0]])

    def expected_rewards(self, observation: Observation) -> Tensor:
        return one_hot(self.codes[self.row(observation.step)], self.arms).double()

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return (self.codes[self.row(observation.step)] == arm).double()
