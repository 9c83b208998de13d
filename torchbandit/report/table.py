"""The results table, as cells that can be laid out as text or HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from html import escape

from torchbandit.engine.outcome import Outcome
from torchbandit.report.cells import counted, estimates, rounded, spans_of
from torchbandit.report.gains import describe_tests, even_split, gain_columns, plays_tests
from torchbandit.report.intervals import Ranking, finished, margin, spread
from torchbandit.report.searches import search_summary

# A terminal gets only the best of a longer table.
MAX_TEXT_ROWS = 40
# With a larger share of unfinished runs, the notes say what to do about them.
MANY_UNFINISHED = 0.05
# The columns that are aligned left.
WORDS = ("policy", "can't tell from")


@dataclass(frozen=True)
class Table:
    """A title, the cells of each column by its heading, and notes on how to read them."""

    title: str
    columns: dict[str, list[str]]
    notes: list[str]

    def text(self) -> str:
        columns, notes = [], self.notes
        if (left_out := len(self.columns["policy"]) - MAX_TEXT_ROWS) > 0:
            notes = [f"And {left_out:,} more, which the summary lists.", *notes]
        for heading, cells in self.columns.items():
            cells = cells[:MAX_TEXT_ROWS]
            width = max(map(len, [heading, *cells]))
            align = str.ljust if heading in WORDS else str.rjust
            columns.append([align(cell, width) for cell in (heading, *cells)])
        rows = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        return "\n".join([self.title, "", *rows, "", *notes]).rstrip()

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if heading in WORDS else "right" for heading in self.columns)
            parts = (
                f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>\n"

        body = "".join(row("td", cells) for cells in zip(*self.columns.values(), strict=True))
        return (
            f"<table>\n<caption>{escape(self.title)}</caption>\n{row('th', list(self.columns))}"
            f"{body}</table>\n<p>{'<br>'.join(map(escape, self.notes))}</p>\n"
        )


def tables(outcomes: Sequence[Outcome], fresh: Sequence[Outcome]) -> list[Table]:
    """Return the tables of `outcomes`, and those of the `fresh` runs of a sweep's winners."""
    found = _tables(describe(outcomes[0]), outcomes)
    if fresh:
        seed = fresh[0].settings["seed"]
        title = f"Picking the best setting flatters its score. On fresh runs (seed {seed}):"
        found += _tables(title, fresh)
    return [
        replace(table, notes=[n for n in table.notes if all(n not in t.notes for t in found[:at])])
        for at, table in enumerate(found)
    ]


def describe(outcome: Outcome) -> str:
    """Say in one line what problem `outcome` is about."""
    settings = outcome.settings
    sizes = {"env.arms": "arm", "env.features": "feature", "env.arm_features": "arm feature"}
    given = (counted(settings[name], noun) for name, noun in sizes.items() if settings.get(name))
    parts = [
        ", ".join([settings["env"], *given]),
        f"{counted(outcome.runs, 'run')} of {counted(outcome.steps, 'step')}",
        f"seed {settings['seed']}",
    ]
    if plays_tests(outcome):
        parts[:2] = describe_tests(outcome)
    if settings["delay"]:
        parts.append(f"rewards {counted(settings['delay'], 'step')} late")
    if settings["update_every"] > 1:
        parts.append(f"updates every {settings['update_every']:,} steps")
    return ", ".join(parts)


def _tables(title: str, outcomes: Sequence[Outcome]) -> list[Table]:
    """Searches for the best arm have their own table. Among other policies they are in both."""
    searches = [outcome for outcome in outcomes if outcome.is_search]
    if len(searches) == len(outcomes):
        return [_table(title, outcomes, _search_columns)]
    found = [_table(title, outcomes, _regret_columns)]
    if searches:
        found.append(_table("Those that look for the best arm:", searches, _search_columns))
    if (split := even_split(outcomes)) and len(outcomes) > 1:
        found.append(Table("Clicks against an even split:", *gain_columns(outcomes, split)))
    return found


def _table(
    title: str,
    outcomes: Sequence[Outcome],
    fill: Callable[[Sequence[Outcome], dict[str, list[str]]], list[str]],
) -> Table:
    ranking = Ranking(outcomes) if len(outcomes) > 1 and finished(outcomes) else None
    outcomes = outcomes if ranking is None else ranking.outcomes
    columns = {} if ranking is None else {"#": [str(n + 1) for n in range(len(outcomes))]}
    columns["policy"] = [outcome.label for outcome in outcomes]
    notes = fill(outcomes, columns)
    if ranking is not None:
        _add_comparison(ranking, columns, notes)
    return Table(title, columns, notes)


def _regret_columns(outcomes: Sequence[Outcome], columns: dict[str, list[str]]) -> list[str]:
    """Add to `columns`, and return notes on them."""
    runs = outcomes[0].runs
    for heading, name, scale in (
        ("mean reward", "mean_reward", 1),
        ("% optimal", "optimal_rate", 100),
        ("regret", "regret", 1),
    ):
        summaries = [outcome.summary for outcome in outcomes]
        columns[heading] = estimates(
            [scale * summary[name] for summary in summaries],
            [scale * margin(summary[f"{name}_se"], runs) for summary in summaries],
        )
    notes = ["± is a 95% confidence interval." if runs > 1 else "One run has no interval."]
    if not finished(outcomes):
        columns["steps done"] = [f"{outcome.steps_done:,}" for outcome in outcomes]
    elif runs > 1:
        quantiles = rounded([value for outcome in outcomes for value in spread(outcome)])
        for place, heading in enumerate(("5%", "median", "95%")):
            columns[heading] = quantiles[place::3]
        notes[0] += " 5%, median and 95% show how regret spreads over runs."
    return notes


def _search_columns(outcomes: Sequence[Outcome], columns: dict[str, list[str]]) -> list[str]:
    """Add to `columns`, and return notes on them."""
    runs, summaries = outcomes[0].runs, list(map(search_summary, outcomes))
    unfinished = [each["unfinished"] for each in summaries]

    def means(name: str) -> list[str]:
        margins = [margin(each[f"{name}_se"], runs) for each in summaries]
        return estimates([each[name] for each in summaries], margins, whole=name == "draws")

    def percent(share: float) -> str:
        return f"{100 * share:.{max(len(str(runs - 1)) - 3, 0) + 1}f}"

    def shares(name: str) -> list[str]:
        cells = [[percent(each[name + end]) for end in ("", "_low", "_high")] for each in summaries]
        spans = [f" ({low}–{high})" * (runs > 1) for _, low, high in cells]
        return [
            cell[0] + span.rjust(max(map(len, spans)))
            for cell, span in zip(cells, spans, strict=True)
        ]

    columns["draws"] = [
        "≥ " * (share > 0) + cell for share, cell in zip(unfinished, means("draws"), strict=True)
    ]
    columns["% unfinished"] = list(map(percent, unfinished))
    columns["% wrong"] = shares("error_rate")
    notes = ["± and ( ) are 95% confidence intervals." if runs > 1 else "One run has no interval."]
    if any(unfinished):
        columns["% stopped wrong"] = shares("stopped_error_rate")
        notes += [
            "An unfinished run counts with all its steps, so ≥ marks a mean that is too low.",
            "It names its best guess, with no promise: delta limits only % stopped wrong.",
        ]
    if max(unfinished) > MANY_UNFINISHED:
        notes.append(
            f"To finish more runs, raise steps (try steps={10 * outcomes[0].steps}). "
            "Runs whose best arms tie may never stop."
        )
    if runs == 1:
        columns["named arm"] = [str(outcome.totals["arm"][0]) for outcome in outcomes]
    # Without a single error there is no spread, and "± 0" would claim too much.
    columns["simple regret"] = [
        cell if each["error_rate"] else "0"
        for cell, each in zip(means("simple_regret"), summaries, strict=True)
    ]
    notes.append("Simple regret is the best arm's true mean less that of the named arm.")
    if any(outcome.reference for outcome in outcomes):
        notes.append(
            "The reference is an A/B test: all arms in turn, with the same delta or budget."
        )
    return notes


def _add_comparison(ranking: Ranking, columns: dict[str, list[str]], notes: list[str]) -> None:
    places = range(len(ranking.outcomes))
    gaps = [ranking.difference(place) for place in places[1:]]
    margins = [gap.high - gap.mean for gap in gaps]
    name = ranking.measure.replace("_", " ")
    columns["behind #1"] = ["", *estimates([gap.mean for gap in gaps], margins, name == "draws")]
    if ranking.outcomes[0].runs == 1:
        notes.insert(1, "It can't tell policies apart, either.")
        return
    notes.append(
        f"Behind #1 is extra {name} on the same runs; its intervals hold for all pairs at once."
    )
    ties = [spans_of([other + 1 for other in ranking.ties(place)]) for place in places]
    if any(ties):
        columns["can't tell from"] = ties
        notes.append("These runs can't tell some policies apart. More runs may.")
    else:
        notes.append("Every pair differs clearly.")
