"""What an experiment returns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbandit.core.errors import InputError, one_of
from torchbandit.engine import processes
from torchbandit.engine.outcome import Outcome
from torchbandit.experiments import archive
from torchbandit.experiments.folder import CONFIG, RESULT, claim
from torchbandit.experiments.references import stands_beside
from torchbandit.report.intervals import Difference, Ranking
from torchbandit.report.kinds import usual_kinds
from torchbandit.report.page import write_page
from torchbandit.report.sheets import summary_rows, write_sheets, write_tests
from torchbandit.report.table import tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Curve:
    """An attribute that gives the curve of its own name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: Result, owner: type) -> np.ndarray:
        if result is None:
            return self
        return _stacked([outcome.curves for outcome in result.outcomes])[self.name]


class Result:
    """The curves and totals of one policy, or of several on the same runs.

    Print it for a table. Arrays have the shapes given below for one policy. With several, they
    have an axis in front in the order of `labels`, and `result[label]` picks one.

    Attributes:
        reward, optimal_rate: The mean over runs at each of `step`, `(rows,)`. Past 1000 steps,
            a row is the average since the row before.
        regret, total_reward: Sums since the first step, `(rows,)`.
        mean_reward, mean_optimal_rate: Averages since the first step, `(rows,)`.
        reward_se, regret_se, ...: The standard error of each of these; NaN for a single run.
        fresh: After a sweep, the result of each policy's best setting on new runs; else None.
        reference: For A/B tests and searches for the best arm, the result of the even split that
            was run beside them; else None. It has a row in tables and files, but is not among
            the `labels`.
        about: The `title`, `command`, `config` and `versions` of the job. For A/B tests also the
            names of the `tests`, which the runs take in turn.
    """

    reward, reward_se = _Curve(), _Curve()
    optimal_rate, optimal_rate_se = _Curve(), _Curve()
    regret, regret_se = _Curve(), _Curve()
    total_reward, total_reward_se = _Curve(), _Curve()
    mean_reward, mean_reward_se = _Curve(), _Curve()
    mean_optimal_rate, mean_optimal_rate_se = _Curve(), _Curve()

    def __init__(
        self, outcomes: Sequence[Outcome], about: Mapping[str, Any], fresh: Sequence[Outcome] = ()
    ) -> None:
        self._all, self.about, self._fresh = list(outcomes), dict(about), list(fresh)
        self._beside = [each for each in outcomes if each.reference]
        self.outcomes = [each for each in outcomes if not each.reference]
        self.fresh = Result(fresh, about) if fresh else None
        own = [replace(each, reference=False) for each in self._beside]
        self.reference = Result(own, about) if own else None

    @property
    def labels(self) -> list[str]:
        """The name of each policy or setting."""
        return [outcome.label for outcome in self.outcomes]

    @property
    def step(self) -> np.ndarray:
        """The step of each row of the curves, from 1: `(rows,)`."""
        return self.outcomes[0].curves["step"]

    @property
    def totals(self) -> dict[str, np.ndarray]:
        """Each run's `mean_reward`, `optimal_rate` and `regret` over all steps, `(runs,)`.

        Searches for the best arm add `draws`, `finished`, `arm`, `wrong` and `simple_regret`.
        Runs that differ in length add their `steps`.
        """
        return _stacked([outcome.totals for outcome in self.outcomes])

    @property
    def ranks(self) -> dict[str, np.ndarray]:
        """The `share` of pulls of the best arm, the second, ... and all after the tenth."""
        return _stacked([outcome.ranks for outcome in self.outcomes])

    @property
    def arms(self) -> dict[str, np.ndarray]:
        """For a single run, each arm's `true_mean`, `probability` and any `estimate`."""
        return _stacked([outcome.arms for outcome in self.outcomes])

    @property
    def summary(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`, ready for `pandas.DataFrame`."""
        return summary_rows(self._all)

    @property
    def compiled(self) -> bool:
        """Whether compiled code took all steps."""
        return all(outcome.compiled for outcome in self.outcomes)

    @property
    def ranking(self) -> list[str]:
        """The labels, from the least `measure` to the most."""
        return [outcome.label for outcome in self._ranking.outcomes if not outcome.reference]

    @property
    def measure(self) -> str:
        """Which of the `totals` ranks: "regret", or among searches "draws" or "simple_regret"."""
        return self._ranking.measure

    @property
    def best(self) -> Result:
        """The policy with the least `measure`. After a sweep, these are its fresh runs."""
        if self.fresh is None:
            return self[self.ranking[0]]
        family = self.outcomes[self.labels.index(self.ranking[0])].family
        return self.fresh[next(each.label for each in self._fresh if each.family == family)]

    def difference(self, label: str, other: str) -> Difference:
        """Return `label`'s `measure` less that of `other`, with a 95% interval for all pairs."""
        order, known = ([o.label for o in each] for each in (self._ranking.outcomes, self._all))
        places = [order.index(one_of("label", name, known)) for name in (label, other)]
        return self._ranking.difference(*places)

    def plot(
        self, kind: str | None = None, ax: Axes | None = None, log: bool | None = None
    ) -> Axes:
        """Draw a figure with matplotlib, and return its axes.

        Args:
            kind: "reward", "optimal_rate", "regret", "total_reward", "mean_reward", "ranks" or
                "sweep"; for A/B tests also "gain"; for a single run also "estimates" or
                "probabilities"; for searches also "stopped" or "answers". None is the main one.
            ax: The axes to draw on. None opens a new pyplot figure.
            log: Whether the horizontal axis is logarithmic. None decides from its range.
        """
        from matplotlib import pyplot as plt

        from torchbandit.report import figures

        kind = one_of("kind", kind or self._kinds[0], figures.possible_kinds(self._all))
        if ax is not None:
            figures.draw(ax, self._all, kind, log)
            return ax
        figure, axes = plt.subplots(layout="none")
        figures.draw(axes, self._all, kind, log)
        figures.make_room(figure, axes)
        return axes

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write all that the command line writes, to a new or empty `folder`.

        Under torchrun every process has the whole result, and only the first one writes.
        """
        from torchbandit.report.board import Board

        if processes.rank() > 0:
            return
        with claim(path := Path(folder)):
            if self.about["config"]:
                (path / CONFIG).write_text(self.about["config"], encoding="utf-8")
            Board(path).write([*self._all, *map(as_fresh, self._fresh)])
            self.write_files(path)

    def write_files(self, folder: Path) -> None:
        """Write the tables, figures and page, and last the result, which marks a finished job."""
        from torchbandit.report.figures import write_figures

        write_sheets(folder, self._all, self._fresh)
        write_tests(folder, self._all, self.about.get("tests", ()))
        write_figures(folder, self._all, self._kinds)
        write_page(folder, self._all, tables(self._all, self._fresh), self._kinds, self.about)
        parts = {"outcomes": self._all, "fresh": self._fresh}
        content = {name: [vars(outcome) for outcome in part] for name, part in parts.items()}
        archive.write(folder / RESULT, "result", content | {"about": self.about})

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Result:
        """Read a finished job back from its folder. This runs no code from there."""
        path = Path(folder)
        if not (path.is_file() or (path := path / RESULT).is_file()):
            raise InputError(f"{folder} holds no finished job: there is no {RESULT} in it.")
        content = archive.read(path, "result")
        outcomes, fresh = ([Outcome(**each) for each in content[n]] for n in ("outcomes", "fresh"))
        return cls(outcomes, content["about"], fresh)

    @property
    def _kinds(self) -> list[str]:
        return usual_kinds(self._all, self.about["figures"])

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._all)

    def __getitem__(self, label: str) -> Result:
        if label not in self.labels:
            raise KeyError(f"There is no {label!r}. The labels are: {', '.join(self.labels)}.")
        outcome = self.outcomes[self.labels.index(label)]
        beside = (each for each in self._beside if stands_beside(each, outcome))
        return Result([outcome, *beside], self.about)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in tables(self._all, self._fresh))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in tables(self._all, self._fresh))


def as_fresh(outcome: Outcome) -> Outcome:
    """Return the fresh runs of a sweep's winner under their name in TensorBoard."""
    return replace(outcome, label=f"{outcome.label} (fresh runs)")


def _stacked(tables: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if len(tables) == 1:
        return tables[0]
    shared = (name for name in tables[0] if all(name in table for table in tables))
    return {name: np.stack([table[name] for table in tables]) for name in shared}
