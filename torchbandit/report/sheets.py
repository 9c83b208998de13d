"""The CSV files."""

import csv
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from torchbandit.engine.outcome import Outcome
from torchbandit.report.gains import even_split, gain_summary, gains_by_test
from torchbandit.report.intervals import Ranking, finished, spread
from torchbandit.report.searches import search_summary

# Spreadsheets hold little more. Beyond this, the totals are in the stored result alone.
MAX_RUN_ROWS = 10**6


def write_sheets(folder: Path, outcomes: Sequence[Outcome], fresh: Sequence[Outcome]) -> None:
    """Write the summary and curves, finished or not, and the totals of finished runs."""
    _write_summary(folder / "summary.csv", outcomes)
    if fresh:
        _write_summary(folder / "best.csv", fresh)
    _write_columns(folder / "curves.csv", {each.label: each.curves for each in outcomes})
    runs = outcomes[0].runs
    if finished(outcomes) and runs * len(outcomes) <= MAX_RUN_ROWS:
        totals = {each.label: {"run": np.arange(runs)} | each.totals for each in outcomes}
        _write_columns(folder / "runs.csv", totals)


def write_tests(folder: Path, outcomes: Sequence[Outcome], names: Sequence[str]) -> None:
    """Write the gains in each A/B test, if there are any."""
    if names and (split := even_split(outcomes)) and len(names) * len(outcomes) <= MAX_RUN_ROWS:
        gains = {each.label: gains_by_test(each, split, names) for each in outcomes}
        _write_columns(folder / "tests.csv", gains)


def summary_rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """Return a row of figures for each outcome, in the given order."""
    rows: dict[str, dict[str, Any]] = {
        each.label: {
            "policy": each.label,
            **each.summary,
            "runs": each.runs,
            "steps": each.steps_done,
        }
        for each in outcomes
    }
    if finished(outcomes):
        ranking = Ranking(outcomes)
        for place, each in enumerate(ranking.outcomes):
            names = ["regret_q05", "regret_median", "regret_q95"]
            values = spread(each)
            if len(outcomes) > 1:
                names += ["rank", "behind", "behind_low", "behind_high"]
                values += [place + 1, *ranking.difference(place)]
            rows[each.label].update(zip(names, values, strict=True))
    if any(each.is_search for each in outcomes):
        for each in outcomes:
            rows[each.label] |= search_summary(each) if each.is_search else {}
            rows[each.label]["reference"] = each.reference
            if finished(outcomes) and len(outcomes) > 1:
                rows[each.label]["ranked_by"] = ranking.measure
    if split := even_split(outcomes):
        for each in outcomes:
            rows[each.label] |= gain_summary(each, split) | {"reference": each.reference}
    for each in outcomes:
        row = rows[each.label]
        row |= {f"sweep.{key}" if key in row else key: value for key, value in each.swept.items()}
    return list(rows.values())


def write_rows(path: Path, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a CSV file whose text stays text in a spreadsheet."""
    _write(path, names, (map(_cell, row) for row in rows))


def _write_summary(path: Path, outcomes: Sequence[Outcome]) -> None:
    rows = summary_rows(outcomes)
    names = list(dict.fromkeys(name for row in rows for name in row))
    write_rows(path, names, (map(row.get, names) for row in rows))


def _write_columns(path: Path, tables: dict[str, dict[str, np.ndarray]]) -> None:
    names = list(dict.fromkeys(name for columns in tables.values() for name in columns))
    rows = (
        zip(
            itertools.repeat(_cell(label)),
            *(_cells(columns[n]) if n in columns else itertools.repeat(None) for n in names),
        )
        for label, columns in tables.items()
    )
    _write(path, ["policy", *names], itertools.chain.from_iterable(rows))


def _write(path: Path, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, names))
        writer.writerows(rows)


def _cells(values: np.ndarray) -> list[Any]:
    plain = values.dtype != object and not np.isnan(values).any()
    return values.tolist() if plain else list(map(_cell, values.tolist()))


def _cell(value: Any) -> Any:
    """Leave a missing number empty, and keep a spreadsheet from reading text as a formula."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
