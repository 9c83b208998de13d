"""The result of scoring policies on a log."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchbandit.core.errors import InputError, one_of
from torchbandit.experiments.folder import claim
from torchbandit.offline import tables
from torchbandit.offline.comparison import Standing
from torchbandit.offline.estimators import Estimate
from torchbandit.offline.findings import Findings, Score
from torchbandit.offline.notes import caveats
from torchbandit.report import sheets

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Evaluation(Findings):
    """Estimates of each policy's mean reward. Print it for a table with notes.

    `evaluation["ucb", "dr"]` is one `Estimate`. With a single policy, `evaluation["dr"]` will do.
    `pandas.DataFrame(evaluation.estimates)` makes a data frame.
    """

    def __getitem__(self, key: str | tuple[str, str]) -> Estimate:
        if isinstance(key, str) and len(self.scores) > 1:
            raise InputError(f"Name the policy too, as in [{next(iter(self.scores))!r}, {key!r}].")
        policy, estimator = (next(iter(self.scores)), key) if isinstance(key, str) else key
        score: Score = self.scores[one_of("The policy", policy, self.scores)]
        return score.estimates[one_of(f"The estimator of {policy}", estimator, score.estimates)]

    @property
    def notes(self) -> list[str]:
        """The remarks on the log, and each warning about a policy's estimates."""
        return [*self.remarks, *(f"{label}: {text}" for label, text in caveats(self))]

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in tables.tables(self))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in tables.tables(self))

    def plot(self, kind: str = "estimates") -> Figure:
        """Return a figure of the "estimates", or of the learning curves in "replay"."""
        from torchbandit.offline import figures  # matplotlib is slow to import

        return figures.figure(self, one_of("The figure", kind, figures.kinds(self)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables and figures to a new or empty `folder`."""
        from torchbandit.offline import figures

        with claim(path := Path(folder).expanduser()):
            sheets.write_rows(path / "estimates.csv", Estimate._fields, self.estimates)
            if self.standings:
                sheets.write_rows(path / "comparison.csv", Standing._fields, self.standings)
            if curves := self.curves:
                names = ["policy", *next(iter(curves.values()))]
                rows = (
                    (label, *row)
                    for label, curve in curves.items()
                    for row in zip(*(values.tolist() for values in curve.values()), strict=True)
                )
                sheets.write_rows(path / "replay.csv", names, rows)
            (path / "summary.txt").write_text(f"{self}\n", encoding="utf-8")
            figures.write(path, self)
