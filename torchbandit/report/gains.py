"""The clicks that policies earn in A/B tests, beside those of an even split."""

from collections.abc import Sequence

import numpy as np

from torchbandit.engine.outcome import Outcome
from torchbandit.report.cells import counted, estimates
from torchbandit.report.intervals import finished, margin, ranked

Figures = dict[str, float]


def plays_tests(outcome: Outcome) -> bool:
    """Say whether the runs are A/B tests from a table."""
    return outcome.settings["env"] == "Table" and "env.tests" in outcome.settings


def describe_tests(outcome: Outcome) -> list[str]:
    """Say what the tests are, and how they are played."""
    settings = outcome.settings
    tests, fewest, most = (settings[f"env.{name}"] for name in ("tests", "fewest_arms", "arms"))
    arms = f"{fewest} to " * (fewest < most) + counted(most, "arm")
    steps = "up to " * (tests > 1) + counted(outcome.steps, "impression")
    return [f"{counted(tests, 'test')} of {arms}", f"{counted(outcome.runs, 'run')} of {steps}"]


def even_split(outcomes: Sequence[Outcome]) -> Outcome | None:
    """Return the even split among finished `outcomes` of A/B tests, if they have one."""
    if not (finished(outcomes) and plays_tests(outcomes[0])):
        return None
    return next((each for each in outcomes if each.settings["policy"] == "Uniform"), None)


def impressions(outcome: Outcome) -> np.ndarray:
    """Return the steps that each run took, `(runs,)`."""
    return outcome.totals.get("steps", np.full(outcome.runs, outcome.steps))


def gain_summary(outcome: Outcome, split: Outcome) -> Figures:
    """Return the `clicks` per run, the `gain` over `split` and the `lift`, with their `_se`.

    The lift is the gain as a share of the split's clicks, with an error by the delta method.
    `runs_ahead` and `runs_behind` are the shares of runs with more clicks, and with fewer.
    """
    own, even = _clicks(outcome), _clicks(split)
    gain, base = own - even, even.mean() or np.nan
    lift = gain.mean() / base
    found = {
        "clicks": own.mean(),
        "clicks_se": _error(own),
        "gain": gain.mean(),
        "gain_se": _error(gain),
        "lift": lift,
        "lift_se": _error(gain - lift * even) / base,
        "runs_ahead": (gain > 0).mean(),
        "runs_behind": (gain < 0).mean(),
    }
    return {name: float(value) for name, value in found.items()}


@np.errstate(invalid="ignore", divide="ignore")
def gains_by_test(outcome: Outcome, split: Outcome, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return columns with a row for each of the tests that the runs took in turn."""
    test, own = np.arange(outcome.runs) % len(names), _clicks(outcome)
    runs, gain = np.bincount(test), own - _clicks(split)
    mean = np.bincount(test, gain) / runs
    return {
        "test": np.array(names, dtype=object),
        "impressions": impressions(outcome)[: len(names)],
        "runs": runs,
        "clicks": np.bincount(test, own) / runs,
        "gain": mean,
        "gain_se": np.sqrt(np.bincount(test, (gain - mean[test]) ** 2) / (runs * (runs - 1))),
    }


def gain_columns(
    outcomes: Sequence[Outcome], split: Outcome
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns of a table of the gains over `split`, and notes on them."""
    others = [each for each in ranked(outcomes) if each is not split]
    rows = [gain_summary(each, split) for each in (*others, split)]

    def cells(name: str, scale: int = 1) -> list[str]:
        values = [scale * row[name] for row in rows[:-1]]
        margins = [scale * margin(row[f"{name}_se"], split.runs) for row in rows[:-1]]
        written = estimates(values, margins, whole=split.runs == 1 and name == "gain")
        return [
            *("+" * (value > 0) + cell for value, cell in zip(values, written, strict=True)),
            "",
        ]

    columns = {
        "policy": [each.label for each in (*others, split)],
        "clicks per test": [f"{row['clicks']:,.1f}" for row in rows],
        "gain": cells("gain"),
    }
    if rows[-1]["clicks"]:
        columns["% gain"] = cells("lift", 100)
    for side in ("ahead", "behind"):
        columns[f"% of runs {side}"] = [*(f"{100 * r[f'runs_{side}']:.0f}" for r in rows[:-1]), ""]
    return columns, _notes(split)


def _notes(split: Outcome) -> list[str]:
    settings, runs = split.settings, split.runs
    tests, left_out = settings["env.tests"], settings["env.left_out"]
    notes = [
        "The true rates are not known: each run draws its own, given the test's counts."
        if settings["env.shrink"]
        else "The observed rates are taken as true, which flatters every bandit."
    ]
    notes.append("± is for the average run. What one real test would have gained is far less sure.")
    if runs < tests:
        notes.append(f"These runs play only {runs:,} of the {tests:,} tests.")
    elif runs % tests:
        notes.append(f"Some tests are played more often: runs is not a multiple of {tests:,}.")
    if split.steps < settings["env.longest"] and (impressions(split) == split.steps).any():
        notes.append(f"No test is played for more than {counted(split.steps, 'impression')}.")
    if left_out:
        notes.append(f"Left out, with fewer than two arms: {counted(left_out, 'test')}.")
    return notes


def _clicks(outcome: Outcome) -> np.ndarray:
    return np.rint(outcome.totals["mean_reward"] * impressions(outcome))


def _error(values: np.ndarray) -> float:
    return values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.nan
