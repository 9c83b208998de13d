"""Any labelled data set as a contextual bandit."""

from dataclasses import dataclass
from typing import Any, get_args

import torch
from torch import Tensor

from torchbandit.core.constants import Constants
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.envs.examples import Names, Scaling, load_examples
from torchbandit.envs.payoffs import load_payoffs
from torchbandit.envs.shuffles import ROUNDS, draw_keys, fixed_orders, shuffled

# Runs differ only in the order of the rows, so few of them give a narrow interval.
RUNS = 32


@dataclass(frozen=True)
class Shown(Observation):
    """An observation that remembers its row, which saves finding it again for the reward."""

    _row: Tensor | None = None


class Contents(Constants):
    """The tensors of a data set, and the names that go with them."""

    labels: list[Any]
    arm_names: list[Any]
    feature_names: list[str]


class Dataset(Environment):
    """Each step shows the features of a row, and the arm that is the row's label pays 1.

    Each run goes through the rows in an order of its own, and after the last in a new one. Unless
    told otherwise, a job has 32 runs of one pass.

    >>> table = {"age": [23, 51, 37], "town": ["Ely", "Rye", "Ely"], "buys": ["tea", "jam", "tea"]}
    >>> env = Dataset(table, label="buys")
    >>> env.arm_names, env.feature_names
    (['jam', 'tea'], ['age', 'town=Ely', 'town=Rye'])

    Args:
        path: A table: a file, a data frame or a dict of columns. Or an array or a tensor with a
            row per example, whose other axes, such as an image's, are flattened.
        label: The name of the column with the labels, or a label for each row.
        scaling: "standard" gives each feature mean 0 and variance 1, "unit_norm" gives each row
            length 1, and "none" leaves the numbers as they are.
        rewards: What each arm pays for each label, in place of 1 and 0: a table's path or a data
            frame, or `{label: {arm: reward}}`, where a list of rewards pays one of them at random.
            Either dict may be a list, in the order of the labels or arms.
        columns: The columns that are features. None takes all but the label and a saved index.
        ignore: Columns to leave out.
        categories: Columns whose values are categories, although they are numbers or differ only
            in letter case. Text is one-hot in any case.
        fill_missing: Whether a missing number gets its column's mean, or is an error.
        decimal: The decimal mark, "point" or "comma", for a file that does not show it.
    """

    contexts: Tensor
    codes: Tensor
    orders: Tensor
    means: Tensor
    payoffs: Tensor
    thresholds: Tensor

    def __init__(
        self,
        path: Any = None,
        label: Any = None,
        scaling: Scaling = "standard",
        *,
        rewards: Any = None,
        columns: Names = None,
        ignore: Names = None,
        categories: Names = None,
        fill_missing: bool = False,
        decimal: str | None = None,
    ) -> None:
        one_of("scaling", scaling, get_args(Scaling))
        one_of("fill_missing", fill_missing, (False, True))
        examples = load_examples(
            path, label, columns, ignore, categories, scaling, fill_missing, decimal
        )
        arms, paid, chances = load_payoffs(rewards, examples.labels, examples.column, decimal)
        super().__init__(
            len(arms),
            "binary" if ((paid == 0) | (paid == 1)).all() else "bounded",
            (paid.min().item(), paid.max().item()),
            features=len(examples.feature_names),
        )
        self._contents = contents = Contents(
            contexts=torch.from_numpy(examples.contexts),
            codes=torch.from_numpy(examples.codes),
            orders=fixed_orders(len(examples.codes)),
            means=(paid * chances).sum(-1).clamp(paid.amin(-1), paid.amax(-1)),
            payoffs=paid,
            thresholds=chances.cumsum(-1)[..., :-1],
        )
        contents.labels, contents.arm_names = examples.labels, arms
        contents.feature_names = examples.feature_names
        self.scaling = scaling
        self.keys = state(0, "runs", ROUNDS, dtype=torch.int64)
        self.strides = state(0, "runs", ROUNDS, dtype=torch.int64)

    @property
    def labels(self) -> list[Any]:
        """The distinct labels, in natural order."""
        return list(self._contents.labels)

    @property
    def arm_names(self) -> list[Any]:
        """The name of each arm: the `labels`, unless `rewards` has others."""
        return list(self._contents.arm_names)

    @property
    def feature_names(self) -> list[str]:
        """The name of each entry of a context."""
        return list(self._contents.feature_names)

    def settings(self) -> dict[str, object]:
        return super().settings() | {"data": self._contents.description}

    def natural_runs(self) -> int:
        return RUNS

    def natural_steps(self, runs: int) -> int:
        return len(self._contents.tensors["codes"])

    def breadth(self, arms: int) -> int:
        outcomes = self._contents.tensors["payoffs"].shape[-1]
        return -(-max(self._kind.features, outcomes) // arms)

    def reset(self, problem: Problem) -> None:
        self._contents.lend(self, problem.device)
        super().reset(problem)

    def start(self, random: Random) -> None:
        self.keys = draw_keys(self.orders, random)
        self.strides = draw_keys(self.orders, random)

    def row(self, step: Tensor) -> Tensor:
        """Return the number of the row that each run sees at `step`, `(..., runs, 1)`."""
        return shuffled(self.orders, self.keys, self.strides, step - 1)

    def observe(self, step: Tensor, random: Random) -> Observation:
        row = self.row(step)
        return Shown(step, self.contexts[row[..., 0]], _row=row)

    def expected_rewards(self, observation: Observation) -> Tensor:
        return self.means[self._label(observation)[..., 0]]

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        entry, outcomes = self._label(observation) * self.arms + arm, self.payoffs.shape[-1]
        if outcomes > 1:
            passed = self.thresholds.flatten(0, 1)[entry[..., 0]] <= random.uniform()
            entry = entry * outcomes + passed.sum(-1, keepdim=True)
        return self.payoffs.reshape(-1)[entry]

    def _label(self, observation: Observation) -> Tensor:
        row = getattr(observation, "_row", None)
        return self.codes[self.row(observation.step) if row is None else row]
