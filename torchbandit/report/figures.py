"""Lay out a figure, and save it."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchbandit.core.errors import one_of
from torchbandit.engine.outcome import Outcome
from torchbandit.report import charts, search_charts, study
from torchbandit.report.kinds import possible_kinds
from torchbandit.report.table import describe

# In inches: the plot with its axes, beside which the legend gets what it needs.
WIDTH, HEIGHT = 5.4, 3.6
DOTS_PER_INCH = 200
LEGEND_LINES = 18
LEGEND_LETTERS = 36


def draw(axes: Axes, outcomes: Sequence[Outcome], kind: str, log: bool | None = None) -> None:
    """Draw a figure of the given `kind`, with its legend outside the plot."""
    one_of("The figure", kind, possible_kinds(outcomes))
    axes.grid(color="0.92", lw=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    entries, title = _chart(axes, outcomes, kind, log)
    labels = [textwrap.fill(label, LEGEND_LETTERS, max_lines=3) for _, label in entries]
    legend = axes.legend(
        [handle for handle, _ in entries],
        labels,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize=9,
        title=title,
        title_fontsize=9,
        alignment="left",
        ncols=math.ceil(sum(label.count("\n") + 1 for label in labels) / LEGEND_LINES),
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    for line in legend.get_lines():
        line.set_linewidth(2)
    bands = "; 95% intervals" if outcomes[0].runs > 1 else ""
    caption = textwrap.fill(describe(outcomes[0]) + bands, 100)
    axes.set_title(caption, loc="left", fontsize=8, color="0.35", parse_math=False)


def make_room(figure: Figure, axes: Axes) -> None:
    """Size a figure of our own around its one plot, so that labels and legend fit."""
    figure.set_size_inches(WIDTH, HEIGHT)
    plot, whole, pad = axes.get_window_extent(), axes.get_tightbbox(), 0.08
    assert whole is not None
    # Everything that is drawn around the plot keeps its distance from it.
    left, bottom = np.subtract(plot.min, whole.min) / figure.dpi + pad
    across, up = np.divide(plot.size, figure.dpi)
    width, height = np.divide(whole.size, figure.dpi) + 2 * pad
    figure.set_size_inches(width, height)
    axes.set_position((left / width, bottom / height, across / width, up / height))


def write_figures(folder: Path, outcomes: Sequence[Outcome], kinds: Sequence[str]) -> None:
    """Write each of `kinds` as PNG and PDF."""
    # Journals want TrueType fonts. A letter that the font lacks shows as a box; that says enough.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for kind in kinds:
            figure = Figure(dpi=DOTS_PER_INCH)
            axes = figure.add_subplot()
            draw(axes, outcomes, kind)
            make_room(figure, axes)
            figure.savefig(folder / f"{kind}.png", pil_kwargs={"compress_level": 2})
            figure.savefig(folder / f"{kind}.pdf")


def _chart(axes: Axes, outcomes: Sequence[Outcome], kind: str, log: bool | None) -> charts.Legend:
    match kind:
        case "ranks":
            return charts.ranks(axes, outcomes)
        case "gain":
            return charts.gain(axes, outcomes)
        case "sweep":
            return study.sweep(axes, outcomes, log)
        case "stopped":
            return search_charts.stopped(axes, [each for each in outcomes if each.is_search], log)
        case "answers":
            return search_charts.answers(axes, [each for each in outcomes if each.is_search], log)
        case "estimates":
            return charts.estimates(axes, outcomes[0], log)
        case "probabilities":
            return charts.probabilities(axes, outcomes[0], log)
    return charts.curve(axes, outcomes, kind, log)
