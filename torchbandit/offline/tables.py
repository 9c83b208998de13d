"""The estimates and the comparison, as tables for people."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from torchbandit.offline.findings import LOGGED, Findings
from torchbandit.offline.intervals import Interval
from torchbandit.offline.notes import caveats
from torchbandit.report.cells import counted, rounded
from torchbandit.report.table import MAX_TEXT_ROWS, Table

WIDTH = 100


def tables(findings: Findings) -> list[Table]:
    """Return the table of estimates, and that of the comparison if there is one."""
    return [_estimates(findings), *([_comparison(findings)] if findings.standings else [])]


def _estimates(findings: Findings) -> Table:
    shown, notes = findings.brief(MAX_TEXT_ROWS), list(findings.remarks)
    if len(shown) < len(findings.estimates):
        notes.append("These are the highest, by one estimator. estimates.csv has all of them.")
    firsts = [at == 0 or each.policy != shown[at - 1].policy for at, each in enumerate(shown)]
    values, spans = _cells([e.value for e in shown], [Interval(e.low, e.high) for e in shown])
    columns = {
        "policy": [each.policy * first for each, first in zip(shown, firsts, strict=True)],
        "estimator": [each.estimator.ljust(len("estimator")) for each in shown],
        "value": values,
        "95% interval": spans,
        "effective rows": [f"{each.effective_rows:,.1f}" for each in shown],
    }
    title = f"{findings.title}. The logged rewards average {rounded([findings.logged])[0]}."
    return Table(title, columns, _wrapped([*_on_rows(findings), *notes, *_warnings(findings)]))


def _on_rows(findings: Findings) -> Iterator[str]:
    """Name the arms, so that a stray one is noticed, and say which rows served for what."""
    yield f"Arms: {_listed([repr(arm)[:40] for arm in findings.arms])}."
    learners = [label for label, score in findings.scores.items() if score.learns]
    fixed = [label for label in findings.scores if label not in learners]
    if fixed:
        yield f"Scored on all rows: {_listed(fixed)}."
    if any(findings.scores[label].support for label in learners):
        trained, scored = counted(findings.shared.start, "row"), len(findings.shared)
        yield (
            f"Trained on the first {trained}, frozen, and scored on the last {scored:,}: "
            f"{_listed(learners)}."
        )
    if any("replay" in findings.scores[label].estimates for label in learners):
        yield "In replay a policy starts from nothing, so its value includes the cost of learning."


def _warnings(findings: Findings) -> Iterator[str]:
    labels: dict[str, list[str]] = {}
    for label, text in caveats(findings):
        labels.setdefault(text, []).append(label)
    for text in list(labels)[:MAX_TEXT_ROWS]:
        yield f"{_listed(labels[text])}: {text}"


def _comparison(findings: Findings) -> Table:
    best, *others = standings = findings.standings[:MAX_TEXT_ROWS]
    values, spans = _cells(
        [each.value for each in standings] + [each.behind for each in others],
        [Interval(each.low, each.high) for each in standings]
        + [Interval(each.behind_low, each.behind_high) for each in others],
    )
    count = len(standings)
    gaps = [f"{v} ({span})" for v, span in zip(values[count:], spans[count:], strict=True)]
    columns = {
        "#": [str(place + 1) for place in range(count)],
        "policy": [each.policy for each in standings],
        "value": values[:count],
        "95% interval": spans[:count],
        "behind #1": ["", *gaps],
    }
    notes = [
        f'"{LOGGED}" is the policy that made the log. The intervals of behind #1 are paired, and '
        "hold for all pairs at once."
    ]
    if tied := [each.policy for each in findings.standings[1:] if each.behind_low <= 0]:
        notes.append(f"This log can't tell {best.policy} from {_listed(tied)}.")
    else:
        notes.append(f"{best.policy} is clearly ahead.")
    rows = findings.shared
    which = f"the last {counted(len(rows), 'row')}" if rows.start else "all rows"
    return Table(f"Side by side, by dr on {which}:", columns, _wrapped(notes))


def _cells(values: Sequence[float], spans: Sequence[Interval]) -> tuple[list[str], list[str]]:
    """Write all numbers alike: to three digits, or to two of a typical interval's width."""
    widths = sorted(width for low, high in spans if 0 < (width := high - low) < math.inf)
    ends = [end for span in spans for end in span]
    sizes = sorted(abs(each) for each in (*values, *ends) if each) or [1.0]
    ratio = sizes[len(sizes) // 2] / widths[len(widths) // 2] if widths else 1.0
    digits = min(max(3, 2 + math.ceil(math.log10(min(ratio, 1e12)))), 10)
    cells = rounded([*values, *ends], digits)
    lows, highs = cells[len(values) :: 2], cells[len(values) + 1 :: 2]
    left, right = (max(map(len, side), default=0) for side in (lows, highs))
    texts = [f"{low:>{left}} to {high:>{right}}" for low, high in zip(lows, highs, strict=True)]
    return cells[: len(values)], texts


def _listed(labels: Sequence[str], most: int = 8) -> str:
    return ", ".join(labels[:most]) + f" and {len(labels) - most:,} more" * (len(labels) > most)


def _wrapped(notes: Sequence[str]) -> list[str]:
    return [textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes]
