"""The figure of a sweep: mean reward, or what ranks searches, against the first swept key."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from torchbandit.engine.outcome import Outcome
from torchbandit.report.charts import Legend, banded, best_of
from torchbandit.report.intervals import margin, measure, ranked
from torchbandit.report.searches import search_summary
from torchbandit.report.styles import COLOURS, styles

# Of a larger grid, only the lines with the best settings are drawn.
MAX_LINES = 2 * len(COLOURS)
# Values that differ by this factor get a log axis.
LOG_RATIO = 8
# What fits along the horizontal axis: letters side by side, and slanted names.
AXIS_LETTERS, AXIS_NAMES = 46, 20


def sweep(axes: Axes, outcomes: Sequence[Outcome], log: bool | None) -> Legend:
    """Draw a line for each policy, and for each setting of its other swept keys."""
    lines: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        others = [f"{key}={_short(value)}" for key, value in list(outcome.swept.items())[1:]]
        lines.setdefault(" ".join([outcome.family, *others]), []).append(outcome)
    places, name = {each.label: n for n, each in enumerate(ranked(outcomes))}, measure(outcomes)
    best = sorted(lines, key=lambda label: min(places[each.label] for each in lines[label]))
    references = [each.label for each in outcomes if each.reference]
    looks = styles((label for label in lines if label in best[:MAX_LINES]), references)
    keys = dict.fromkeys(next(iter(each.swept)) for each in outcomes if each.swept)
    values = [_first_value(each) for each in outcomes if each.swept]
    names = list(dict.fromkeys(map(_short, values)))
    numeric = len(names) > 1 and all(_is_number(value) for value in values)

    legend = []
    for number, (label, style) in enumerate(looks.items()):
        members = lines[label]
        if not members[0].swept:
            legend.append((_level(axes, members[0], name, style), label))
            continue
        if numeric:
            members.sort(key=_first_value)
            x = np.array(list(map(_first_value, members)))
            line = banded(axes, x, *_heights(members, name), style, len(looks))
        else:  # Nothing lies between two words, so no line joins them.
            x = np.array([names.index(_short(_first_value(each))) for each in members])
            x = x + 0.5 * ((number + 0.5) / len(looks) - 0.5)
            mean, half = _heights(members, name)
            axes.vlines(x, mean - half, mean + half, color=style["color"], lw=0.9)
            (line,) = axes.plot(x, mean, color=style["color"], ls="none")
        line.set(marker=style["marker"], markersize=3.5 if numeric else 5)
        legend.append((line, label + f" ({next(iter(members[0].swept))})" * (len(keys) > 1)))

    if numeric:
        _number_axis(axes, sorted(set(values)), log)
    else:
        _word_axis(axes, names)
    axes.set_xlabel(", ".join(keys), parse_math=False)
    steps = outcomes[0].steps
    reward = f"Mean reward over {steps:,} step{'s' * (steps > 1)}"
    axes.set_ylabel(reward if name == "regret" else f"Mean {name.replace('_', ' ')}")
    return Legend(legend, best_of(len(looks), len(lines), "lines"))


def _heights(members: Sequence[Outcome], ranked_by: str) -> tuple[np.ndarray, np.ndarray]:
    if ranked_by == "regret":
        name, summaries = "mean_reward", [each.summary for each in members]
    else:
        name, summaries = ranked_by, list(map(search_summary, members))
    mean, error = np.array([(each[name], each[f"{name}_se"]) for each in summaries]).T
    return mean, margin(error, members[0].runs)


def _level(axes: Axes, outcome: Outcome, name: str, style: dict[str, Any]) -> Any:
    """Draw a policy that was not swept, across the whole plot."""
    (mean,), (half,) = _heights([outcome], name)
    if outcome.runs > 1:
        axes.axhspan(mean - half, mean + half, color=style["color"], alpha=0.15, lw=0)
    return axes.axhline(mean, color=style["color"], linestyle="--", lw=1.2)


def _word_axis(axes: Axes, names: list[str]) -> None:
    every = math.ceil(len(names) / AXIS_NAMES)
    crowded = len(names) * (max(map(len, names)) + 1) > AXIS_LETTERS
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axes.set_xticks(range(len(names))[::every], names[::every], parse_math=False, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)


def _number_axis(axes: Axes, values: list[float], log: bool | None) -> None:
    """Choose the scale. On a log axis, mark the swept values if their names fit."""
    positive = [value for value in values if value > 0]
    if log is None and positive:
        ratios = np.diff(np.log(positive))
        # 0, 0.1, 0.2, ..., 1 spans a wide ratio too, but is meant for a linear axis.
        even = len(values) > 2 and np.allclose(np.diff(values, 2), 0, atol=1e-9 * values[-1])
        log = float(ratios.sum()) >= math.log(LOG_RATIO) - 1e-9 and not even
    if not log or values[0] < 0:
        return
    if values[0] > 0:
        axes.set_xscale("log")
    else:  # Zero stands a little to the left of the rest.
        gap = max(math.log10(positive[-1] / positive[0]) / 6, 0.1)
        axes.set_xscale("symlog", linthresh=positive[0], linscale=gap)
    axes.autoscale_view()
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    halves = all(np.log2(positive) % 1 == 0) and positive[0] < 1 / 8
    names = [f"1/{1 / value:g}" if halves and 0 < value < 1 else f"{value:.3g}" for value in values]
    places = axes.xaxis.get_transform().transform(np.array(values, float))
    if np.diff(places).min() / np.ptp(places) * AXIS_LETTERS >= max(map(len, names)):
        axes.set_xticks(values, names)
        axes.minorticks_off()
    elif values[0] == 0:
        powers = range(math.ceil(math.log10(positive[0])), int(math.log10(positive[-1]) // 1) + 1)
        axes.set_xticks([0, *(10.0**power for power in powers[:: len(powers) // 7 + 1])])


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _first_value(outcome: Outcome) -> Any:
    return next(iter(outcome.swept.values()))


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
