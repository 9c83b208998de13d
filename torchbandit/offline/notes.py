"""What a reader must know to trust the estimates, in plain words."""

from collections.abc import Iterator

from torchbandit.offline.findings import Findings, Score, Support
from torchbandit.offline.overlap import Overlap
from torchbandit.offline.replay import ENOUGH_RUNS
from torchbandit.report.cells import counted

FEW_REWARDS = 30
FEW_KEPT = 30


def caveats(findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield a policy's label and a warning, for each of its estimates' weaknesses."""
    for label, score in findings.scores.items():
        support = score.support
        weighted = (*_on_overlap(support.overlap), *_on_rewards(support)) if support else ()
        for text in (*weighted, *_on_replay(score)):
            yield label, text


def _on_overlap(overlap: Overlap) -> Iterator[str]:
    if overlap.effective_rows == 0:
        yield "No overlap: no row has an arm that it would choose, so the log says nothing of it."
    elif overlap.poor:
        rest = f"{counted(round(overlap.effective_rows), 'effective row')} of {overlap.rows:,}"
        if overlap.short:
            rest += f", and the log seems to lack {1 - overlap.mean:.0%} of what it does"
        elif overlap.lopsided:
            rest += f", and a few rows have weights near {overlap.heavy:,.0f}"
        widened = " The intervals allow for what the log does not show." * overlap.unreliable
        yield f"Poor overlap: the estimates rest on {rest}.{widened}"
    if overlap.excessive:
        yield (
            f"The mean weight is {overlap.mean:.3g}, where true propensities give 1. They may be "
            "wrong, or the log may lack rows or arms (set arms=). Prefer snips to ips."
        )


def _on_rewards(support: Support) -> Iterator[str]:
    if support.overlap.effective_rows and support.effective_rewards < FEW_REWARDS:
        rows, worth = counted(support.rewards, "row"), round(support.effective_rewards)
        yield (
            f"Few rewards: the estimates rest on {rows} with a reward other than the usual one"
            + (f", and uneven weights make them worth {worth}." if worth < support.rewards else ".")
        )


def _on_replay(score: Score) -> Iterator[str]:
    if (replay := score.replay) is None:
        return
    if replay.mean is None:
        yield "Replay kept no row, so it has no estimate."
    elif replay.kept < FEW_KEPT:
        yield f"Replay kept only {counted(replay.kept, 'row')} of {replay.rows:,}."
    elif score.learns and replay.runs < ENOUGH_RUNS:
        yield (
            f"The log has room for {counted(replay.runs, 'learner')} in replay, so that interval "
            "leaves out luck in learning. A lower steps= makes room for more."
        )
    if replay.mean is not None and replay.missing:
        yield f"Replay found no row for about {replay.missing:.0%} of its decisions."
