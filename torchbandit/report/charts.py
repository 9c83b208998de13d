"""What each kind of figure shows. Every chart draws on given axes, and returns its legend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from torchbandit.engine.outcome import Outcome
from torchbandit.report.gains import even_split, gain_summary
from torchbandit.report.intervals import margin, ranked
from torchbandit.report.kinds import CURVES
from torchbandit.report.styles import COLOURS, styles

# Of a larger sweep, the curves show only the best settings.
MAX_SWEPT_CURVES = 8
LOG_ABOVE_STEPS = 10_000
# A curve of single steps ends when only this share of the runs goes on.
FEWEST_GOING_ON = 0.05
# The Lai-Robbins rate is drawn if it ends at most this many times as high as the highest curve.
MAX_RATE_RATIO = 3


class Legend(NamedTuple):
    """Each artist with its label, and a title that says if some were left out."""

    entries: list[tuple[Any, str]]
    title: str | None = None


def curve(axes: Axes, outcomes: Sequence[Outcome], name: str, log: bool | None) -> Legend:
    """Draw a curve over the steps for each policy, with its band."""
    shown, legend, lengths = styled(outcomes), [], outcomes[0].totals.get("steps")
    rows, label = None, CURVES[name]
    if lengths is not None and name in ("reward", "optimal_rate"):
        # The noise of the last few runs would drown all the rest.
        end = np.quantile(lengths, 1 - FEWEST_GOING_ON, method="higher")
        rows = int(np.searchsorted(outcomes[0].curves["step"], end)) + 1
        label += " in runs that go on"
    for outcome, style in shown:
        step, mean, error = (outcome.curves[key][:rows] for key in ("step", name, f"{name}_se"))
        half = margin(error, outcome.runs)
        legend.append((banded(axes, step, mean, half, style, len(shown)), outcome.label))
    axes.set_ylabel(label)
    if name == "optimal_rate":
        percent(axes)
        axes.set_ylim(-0.02, 1.02)
    if name == "regret":
        legend += _lai_robbins(axes, [outcome for outcome, _ in shown])
    _step_axis(axes, outcomes[0], log)
    return Legend(legend, best_of(len(shown), len(outcomes)))


def _lai_robbins(axes: Axes, outcomes: Sequence[Outcome]) -> list[tuple[Any, str]]:
    """Draw C ln t, unless it would squash the curves, and return its entry in the legend."""
    c, step = outcomes[0].lower_bound, outcomes[0].curves["step"]
    if c is None or step[-1] == 1 or all(outcome.is_search for outcome in outcomes):
        return []
    size = f"{c:,.0f}" if 100 <= c < 1e9 else f"{c:.3g}"
    label, rate = (
        f"Lai–Robbins asymptotic rate, {size}\N{NO-BREAK SPACE}ln\N{NO-BREAK SPACE}t",
        c * np.log(step),
    )
    if rate[-1] > MAX_RATE_RATIO * max(outcome.summary["regret"] for outcome in outcomes):
        return [(Line2D([], [], ls="none"), f"{label}: far above, not drawn")]
    return [(axes.plot(step, rate, color="0.45", ls=(0, (1, 2)), lw=1.3)[0], label)]


def ranks(axes: Axes, outcomes: Sequence[Outcome]) -> Legend:
    """Draw the share of pulls that went to the best arm, the second best, and so on."""
    shown, legend = styled(outcomes), list[tuple[Any, str]]()
    places = np.arange(len(outcomes[0].ranks["share"]))
    width = 0.8 / len(shown)
    for number, (outcome, style) in enumerate(shown):
        x, share = places - 0.4 + width * (number + 0.5), outcome.ranks["share"]
        half = margin(outcome.ranks["share_se"], outcome.runs)
        if len(shown) > len(COLOURS):  # Bars would be too thin to tell apart.
            legend.append((banded(axes, places, share, half, style, len(shown)), outcome.label))
        else:
            legend.append((axes.bar(x, share, width, color=style["color"], lw=0), outcome.label))
            axes.vlines(x, share - half, share + half, color="0.35", lw=0.9)
    names = [str(place + 1) for place in places]
    if outcomes[0].settings["env.arms"] > len(names):
        names[-1] += "+"
    axes.set_xticks(places, names)
    percent(axes)
    axes.set(xlabel="Rank of the arm by its true mean (1 is best)", ylabel="Share of pulls")
    axes.set_ylim(bottom=0)
    axes.grid(visible=False, axis="x")
    return Legend(legend, best_of(len(shown), len(outcomes)))


def gain(axes: Axes, outcomes: Sequence[Outcome]) -> Legend:
    """Draw how many more clicks each policy earns in A/B tests than an even split."""
    split, legend = even_split(outcomes), list[tuple[Any, str]]()
    assert split is not None
    shown = [pair for pair in styled(outcomes) if pair[0] is not split]
    shown.sort(key=lambda pair: pair[0].summary["regret"])
    for place, (outcome, style) in enumerate(shown):
        summary = gain_summary(outcome, split)
        lift, half = summary["lift"], margin(summary["lift_se"], outcome.runs)
        legend.append((axes.barh(place, lift, 0.6, color=style["color"], lw=0), outcome.label))
        axes.hlines(place, lift - half, lift + half, color="0.35", lw=0.9)
        end = (np.fmax(np.fmax(lift, lift + half), 0), place)
        axes.annotate(f"{lift:+z.1%}", end, (4, 0), textcoords="offset points", va="center", size=9)
    axes.margins(x=0.14)
    axes.axvline(0, color="0.45", lw=0.9)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:z.4g}%"))
    room = max(4 - len(shown), 1.5) / 2
    axes.set(
        xlabel="More clicks than an even split", yticks=[], ylim=(len(shown) - 1 + room, -room)
    )
    return Legend(legend, best_of(len(shown), len(outcomes) - 1))


def estimates(axes: Axes, outcome: Outcome, log: bool | None) -> Legend:
    """Draw the estimates of the best few arms of a single run, beside their true means."""
    step, (best, title), legend = outcome.curves["step"], _best_arms(outcome), []
    for (arm, label), colour in zip(best.items(), COLOURS, strict=False):
        solid, dotted = ({"color": colour, "linestyle": line} for line in "-:")
        legend.append((_line(axes, step, outcome.arms["estimate"][:, arm], solid), label))
        _line(axes, step, outcome.arms["true_mean"][:, arm], dotted)
    legend.append((Line2D([], [], color="0.4", linestyle=":"), "true mean"))
    axes.set_ylabel("Estimated reward")
    _step_axis(axes, outcome, log)
    return Legend(legend, title)


def probabilities(axes: Axes, outcome: Outcome, log: bool | None) -> Legend:
    """Stack the probabilities of the arms of a single run, with the best arm at the bottom."""
    step, (best, title) = outcome.curves["step"], _best_arms(outcome)
    layers = {label: outcome.arms["probability"][:, arm] for arm, label in best.items()}
    if title:
        layers["the others"] = np.delete(outcome.arms["probability"], list(best), 1).sum(1)
    # A greedy policy's lines would jump between 0 and 1, and hide each other.
    edges = np.append(step[0] / 2, step + 0.5)
    heights = [np.append(layer[0], layer) for layer in layers.values()]
    areas = axes.stackplot(edges, heights, colors=[*COLOURS, "0.85"], step="pre", lw=0)
    axes.set(ylabel="Probability of a pull", ylim=(0, 1))
    _step_axis(axes, outcome, log)
    return Legend(list(zip(areas, layers, strict=True)), title)


def banded(
    axes: Axes, x: np.ndarray, y: np.ndarray, half: np.ndarray, style: dict[str, Any], lines: int
) -> Line2D:
    """Draw one of so many `lines`, with its interval: a band, or a bar for a single point."""
    if len(x) == 1:
        axes.vlines(x, y - half, y + half, color=style["color"], lw=0.9)
    else:
        alpha = min(0.2, 1 / lines)
        axes.fill_between(x, y - half, y + half, color=style["color"], alpha=alpha, lw=0)
    return _line(axes, x, y, style)


def best_of(shown: int, count: int, what: str = "settings") -> str | None:
    """Return the title of a legend that holds only the best of `count`."""
    return f"Best {shown} of {count:,} {what}" if shown < count else None


def _best_arms(outcome: Outcome) -> tuple[dict[int, str], str | None]:
    means = outcome.arms["true_mean"].mean(0)
    best = np.argsort(-means, kind="stable")[: len(COLOURS)].tolist()
    labels = {arm: f"arm {arm} (mean {means[arm]:.3g})" for arm in best}
    return labels, best_of(len(best), len(means), "arms")


def percent(axes: Axes) -> None:
    """Write the shares on the vertical axis as percentages."""
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def styled(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, dict[str, Any]]]:
    """Return the outcomes to draw, with their styles."""
    families: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        families.setdefault(outcome.family, []).append(outcome)
    names = {outcome.label: outcome.label for outcome in outcomes}
    if len(outcomes) > MAX_SWEPT_CURVES:
        alone = len({outcome.family for outcome in outcomes if not outcome.reference}) == 1
        each = len(COLOURS) if alone else 1
        names = {
            outcome.label: outcome.family if each == 1 else outcome.label
            for members in families.values()
            for outcome in ranked(members)[:each]
        }
    looks = styles(names.values(), [each.label for each in outcomes if each.reference])
    return [(each, looks[names[each.label]]) for each in outcomes if each.label in names]


def _line(axes: Axes, x: np.ndarray, y: np.ndarray, style: dict[str, Any]) -> Line2D:
    marker = "o" if len(x) == 1 else None
    return axes.plot(x, y, color=style["color"], ls=style["linestyle"], lw=1.1, marker=marker)[0]


def _step_axis(axes: Axes, outcome: Outcome, log: bool | None) -> None:
    axes.set_xlabel("Step")
    axes.margins(x=0.01)
    if outcome.steps > LOG_ABOVE_STEPS if log is None else log:
        axes.set_xscale("log")
    else:
        axes.locator_params("x", integer=True, nbins=6, min_n_ticks=1)
