"""The figures of an evaluation: estimates with their intervals, and learning curves."""

import itertools
import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchbandit.offline.findings import Findings
from torchbandit.report.figures import DOTS_PER_INCH, HEIGHT, LEGEND_LETTERS, WIDTH
from torchbandit.report.styles import styles

MAX_BARS, MAX_CURVES = 36, 14
# In inches.
BAR_HEIGHT, MARGINS, LEGEND_WIDTH = 0.2, 1.2, 1.8
# An interval that is this many times as wide as the median one runs out of the picture.
OUTLIER = 4
TICK_STEPS = (1, 2, 5, 10)


def kinds(findings: Findings) -> list[str]:
    """Return the figures that can be drawn."""
    return ["estimates", *["replay"] * bool(findings.curves)]


def figure(findings: Findings, kind: str) -> Figure:
    """Return one of the `kinds`."""
    drawn = Figure((WIDTH + LEGEND_WIDTH, HEIGHT), DOTS_PER_INCH, layout="constrained")
    axes = drawn.add_subplot()
    axes.grid(axis="x" if kind == "estimates" else "both", color="0.92", lw=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    entries = _estimates(drawn, axes, findings) if kind == "estimates" else _replay(axes, findings)
    line = axes.axvline if kind == "estimates" else axes.axhline
    entries.append((line(findings.logged, color="0.45", ls="--", lw=1), "logged average"))
    legend = axes.legend(
        [handle for handle, _ in entries],
        [textwrap.fill(label, LEGEND_LETTERS, max_lines=3) for _, label in entries],
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize=9,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    caption = textwrap.fill(f"{findings.title}; 95% intervals", 85)
    axes.set_title(caption, loc="left", fontsize=8, color="0.35", parse_math=False)
    return drawn


def write(folder: Path, findings: Findings) -> None:
    """Write each figure as PNG and PDF."""
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for kind in kinds(findings):
            drawn = figure(findings, kind)
            drawn.savefig(folder / f"{kind}.png", pil_kwargs={"compress_level": 2})
            drawn.savefig(folder / f"{kind}.pdf")


def _estimates(drawn: Figure, axes: Axes, findings: Findings) -> list[tuple[Any, str]]:
    shown, looks = findings.brief(MAX_BARS), styles(findings.scores)
    left, right = _limits([(each.value, each.low, each.high) for each in shown], findings.logged)
    entries, ticks, top = [], [], 0.0
    for label, group in itertools.groupby(shown, lambda each: each.policy):
        value, low, high = np.array([(each.value, each.low, each.high) for each in group]).T
        rows, look = top + np.arange(len(value)), looks[label]
        colour, poor = look["color"], findings.scores[label].poor_overlap
        axes.hlines(rows, low.clip(left), high.clip(max=right), color=colour, lw=1.6)
        for beyond, edge, arrow in ((low < left, left, "<"), (high > right, right, ">")):
            if beyond.any():
                at = np.full(beyond.sum(), edge)
                axes.plot(at, rows[beyond], arrow, color=colour, ms=4, clip_on=False)
        fill = "white" if poor else colour
        [dots] = axes.plot(value, rows, look["marker"], color=colour, mfc=fill, ms=5)
        entries.append((dots, label + " (poor overlap)" * poor))
        ticks += rows.tolist()
        top = rows[-1] + 1.7
    axes.set_yticks(ticks, [each.estimator for each in shown], fontsize=9)
    axes.set(xlim=(left, right), ylim=(max(top, 1.7) - 1, -0.7), xlabel="Mean reward")
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=TICK_STEPS))
    drawn.set_figheight(MARGINS + BAR_HEIGHT * max(top, 4))
    return entries


def _replay(axes: Axes, findings: Findings) -> list[tuple[Any, str]]:
    curves, looks, entries = findings.curves, styles(findings.scores), []
    best = sorted(curves, key=lambda label: -curves[label]["mean_reward"][-1])[:MAX_CURVES]
    # The first steps have intervals so wide that they would hide the rest.
    later = [
        (curve["mean_reward"][at], curve["low"][at], curve["high"][at])
        for curve in map(curves.__getitem__, best)
        for at in range(len(curve["step"]) // 10, len(curve["step"]))
    ]
    bottom, top = _limits(later, findings.logged)
    for label in (label for label in curves if label in best):
        step, mean, low, high = curves[label].values()
        look = looks[label] | {"marker": looks[label]["marker"] * (len(step) < 20)}
        band = low.clip(bottom), high.clip(max=top)
        axes.fill_between(step, *band, color=look["color"], alpha=0.15, lw=0)
        entries.append((axes.plot(step, mean, **look, lw=1.4, ms=3)[0], label))
    axes.set(ylim=(bottom, top), xlabel="Step", ylabel="Mean reward so far, in replay")
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=TICK_STEPS, integer=True))
    return entries


def _limits(estimates: list[tuple[float, float, float]], logged: float) -> tuple[float, float]:
    """Return the range of an axis that shows each value, and most (value, low, high) in whole."""
    widths = sorted(high - low for _, low, high in estimates if high - low < math.inf)
    widest = OUTLIER * widths[(len(widths) - 1) // 2] if widths else -1
    points = [logged]
    for value, low, high in estimates:
        points += [value, low, high] if high - low <= widest else [value]
    pad = 0.05 * (max(points) - min(points)) or 0.05 * abs(logged) or 0.05
    return min(points) - pad, max(points) + pad
