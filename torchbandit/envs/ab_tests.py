"""Finished A/B tests, played again by a bandit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.arms import pick, take
from torchbandit.core.declarations import state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, one_of
from torchbandit.core.messages import Observation
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random, mix
from torchbandit.envs.counts import Counts, read_counts
from torchbandit.envs.shrinking import SPREADS, pooled_rates, spread_chances

# Without a word from the user, all tests are played equally often, in about so many runs, or in
# fewer if those would take more pulls than this.
RUNS, FEWEST_RUNS, PULLS = 2000, 100, 2 * 10**8


class Table(Environment):
    """Bernoulli arms from the impressions and clicks of each variant, in one test or many.

    The runs take the tests in turn. Each shuffles its test's arms, draws their true rates from a
    posterior that is shrunk towards the test's pooled rate, and lasts for its impressions.

    >>> import torchbandit as tb
    >>> counts = {"arm": ["old", "new"], "impressions": [200, 200], "clicks": [20, 60]}
    >>> result = tb.simulate(Table(counts), tb.policies.Thompson(), runs=50, compile=False)
    >>> int(result.step[-1]), round(float(result.reference.total_reward[-1]), -1)
    (400, 80.0)

    Args:
        path: A file, data frame or dict of columns, with a row for each arm of each test.
        test, arm, impressions, clicks: The names of the columns, if they are not usual ones.
            Without a column for the test, or with test="none", all rows are one test.
        only: The name of the one test to play. The others still tell how much arms differ.
        shrink: False takes the observed rates as true, which flatters every bandit.
        decimal: The decimal mark, "point" or "comma", for a file that does not show it.
    """

    def __init__(
        self,
        path: Any = None,
        test: str | None = None,
        arm: str | None = None,
        impressions: str | None = None,
        clicks: str | None = None,
        only: str | int | None = None,
        shrink: bool = True,
        decimal: str | None = None,
    ) -> None:
        if path is None:
            raise InputError(
                "Give a table with the columns test, arm, impressions and clicks: env.path=FILE."
            )
        shrink = bool(one_of("shrink", shrink, (False, True)))
        columns = {"test": test, "arm": arm, "impressions": impressions, "clicks": clicks}
        tests = _Tests(read_counts(path, columns, decimal), only, shrink)
        super().__init__(int(tests.arms.max()), "binary")
        self._tests, self.shrink, self.only = tests, shrink, None if only is None else str(only)
        self._padded = bool(tests.arms.min() < self.arms)
        self._uneven = bool(tests.lengths.min() < tests.lengths.max())
        self.stationary = not (self._padded or self._uneven)
        self.means = state(0.0, "runs", "arms")
        if self._padded:
            self.offered = state(False, "runs", "arms", dtype=torch.bool)

    def settings(self) -> dict[str, Any]:
        tests = self._tests
        own = {"tests": len(tests.order), "fewest_arms": int(tests.arms.min())}
        own |= {"longest": int(tests.lengths.max()), "left_out": tests.left_out}
        return super().settings() | own | {"counts": tests.counts.digest}

    def natural_runs(self) -> int:
        runs = min(RUNS, max(PULLS // int(self._tests.lengths.max()), FEWEST_RUNS))
        return len(self._tests.order) * max(runs // len(self._tests.order), 1)

    def natural_steps(self, runs: int) -> int:
        return int(self._tests.lengths[:runs].max())

    @property
    def tests(self) -> list[str]:
        """The names of the tests, in the order in which the runs take them."""
        return [self._tests.counts.names[place] for place in self._tests.order]

    def describe(
        self, runs: int, horizon: int | None = None, device: torch.device | str = "cpu"
    ) -> Problem:
        problem, longest = super().describe(runs, horizon, device), self._tests.lengths.max()
        if (problem.horizon or 0) > longest:
            raise InputError(
                f"The longest test has {longest:,} impressions, too few for {horizon:,} steps. "
                "Leave steps out, and each test lasts as long as it did."
            )
        return _TestsProblem(**vars(problem), tests=self._tests, steps=problem.horizon)

    def start(self, random: Random) -> None:
        tests, counts, own = self._tests, self._tests.counts, self._tests.places(self.problem)
        device = self.problem.device

        def of_test(values: np.ndarray) -> Tensor:
            rows = values[tests.order[own]].reshape(len(own), -1)
            return torch.from_numpy(rows).to(device)

        slots = np.arange(self.arms)
        offered = torch.from_numpy(slots < tests.arms[own, None]).to(device)
        entries = counts.first[tests.order[own], None] + slots % tests.arms[own, None]
        # Tables often list the winner first, and some policies start with the first arm.
        shuffled = random.uniform(self.arms).where(offered, 2.0).argsort(-1)
        clicks, impressions = (
            torch.from_numpy(values[entries]).to(device).gather(-1, shuffled)
            for values in (counts.clicks, counts.impressions)
        )
        rates = clicks / impressions
        if tests.chances is not None:
            spread = rates.new_tensor(SPREADS)[pick(of_test(tests.chances), random.uniform())]
            pooled, differ = of_test(tests.pooled), spread > 0
            a, b = ((1 / (spread**2 * share)).where(differ, 1.0) for share in (1 - pooled, pooled))
            rates = random.beta(a + clicks, b + impressions - clicks).where(differ, pooled)
        self.means = rates * offered
        if self._padded:
            self.offered = offered

    def lengths(self) -> Tensor | None:
        if not self._uneven:
            return None
        lengths = self._tests.lengths[self._tests.places(self.problem), None]
        return torch.from_numpy(lengths).to(self.problem.device)

    def observe(self, step: Tensor, random: Random) -> Observation:
        return Observation(step, available=self.offered if self._padded else None)

    def expected_rewards(self, observation: Observation) -> Tensor:
        return self.means

    def forward(self, observation: Observation, arm: Tensor, random: Random) -> Tensor:
        return (random.uniform() < take(self.means, arm)).double()


class _Tests:
    """What is known of the tests. Copies of the environment share it.

    Attributes:
        order: The tests that are played, mixed so that the first few are a fair sample.
        arms, lengths: Their numbers of arms and of impressions, in that order.
    """

    def __init__(self, counts: Counts, only: str | int | None, shrink: bool) -> None:
        self.counts, self.pooled = counts, pooled_rates(counts)
        if only is None:
            self.order = mix(torch.arange(1, len(counts.names) + 1)).argsort().numpy()
        elif found := [name for name in _spellings(str(only)) if name in counts.names]:
            self.order = np.array([counts.names.index(found[0])])
        else:
            raise InputError(
                f"only must name a test with two arms or more, such as {counts.names[0]}, "
                f"not {only!r}."
            )
        self.left_out = counts.left_out if only is None else 0
        self.arms = counts.arms[self.order]
        self.lengths = counts.per_test(counts.impressions)[self.order].astype(np.int64)
        self.chances = spread_chances(counts) if shrink else None

    def places(self, problem: Problem) -> np.ndarray:
        """Return the place in `order` of each run's test."""
        numbers = problem.numbers if isinstance(problem, _TestsProblem) else None
        own = np.arange(problem.runs) if numbers is None else numbers.numpy()
        return own % len(self.order)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def _spellings(name: str) -> list[str]:
    """A column of ids such as 007 is read as numbers."""
    return [name.strip(), name.strip().lstrip("0") or "0"]


@dataclass(frozen=True, kw_only=True)
class _TestsProblem(Problem):
    """Lets a policy tune each run for its own test, and not for the longest and widest.

    Attributes:
        steps: The job's. A `horizon` that differs was chosen by the user, and holds for all runs.
        numbers: Those of the runs; by default the first.
    """

    tests: _Tests
    steps: int | None
    numbers: Tensor | None = None

    def for_runs(self, runs: Tensor) -> Problem:
        return replace(self, numbers=runs)

    def require_stationary(self, who: str) -> None:
        if not self.stationary and len(self.tests.order) > 1:
            raise InputError(
                f"{who} needs the same arms and steps in all runs, and these tests differ. Play "
                f"one of them, as in env.only={self.tests.counts.names[0]}."
            )
        super().require_stationary(who)

    def require_horizon(self, who: str) -> int:
        if self._uneven:
            raise InputError(
                f"{who} needs one number of steps for all runs, and these tests differ in length. "
                "Let it call problem.run_horizon, or play one test with env.only=NAME."
            )
        return super().require_horizon(who)

    def run_horizon(self, who: str) -> Tensor:
        if not self._uneven:
            return super().run_horizon(who)
        return self._column(self.tests.lengths).clamp(max=self.steps)

    def run_arms(self, observation: Observation | None = None) -> Tensor | int:
        if self.tests.arms.min() == self.arms:
            return self.arms
        if observation is None or observation.available is None:
            return self._column(self.tests.arms)
        return observation.available.double().sum(-1, keepdim=True)

    @property
    def _uneven(self) -> bool:
        shortest = int(self.tests.lengths.min())
        return self.steps is not None and self.horizon == self.steps > shortest

    def _column(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values[self.tests.places(self), None]).double()
