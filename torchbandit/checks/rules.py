"""What a rule is, and how a list of them is applied."""

import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from torchbandit.checks.report import CheckError, Report, Verdict
from torchbandit.checks.subject import Subject
from torchbandit.core.errors import BanditError

# It raises if the rule is broken, and may return a remark.
Test = Callable[[Subject], str | None]

LIBRARIES = Path(__file__).parents[1], Path(torch.__file__).parent


class BrokenError(BanditError):
    """The rule does not hold. The message says what was seen."""


class SkippedError(BanditError):
    """The rule cannot be checked. The message says why."""


@dataclass(frozen=True)
class Rule:
    """A promise, its test, and what to do if that fails.

    Attributes:
        needs: The rules without which the test would mislead. They come earlier in a list.
    """

    name: str
    fix: str
    needs: tuple[str, ...]
    test: Test


def rule(name: str, fix: str, needs: tuple[str, ...] = ("shapes",)) -> Callable[[Test], Rule]:
    """Make a rule of a test."""
    return lambda test: Rule(name, fix, needs, test)


def judge(subject: Subject, rules: Sequence[Rule], skip: Collection[str]) -> Report:
    """Return a verdict on each of the `rules`, or raise `CheckError` if one is broken."""
    verdicts: list[Verdict] = []
    # For each rule that failed or was held up, the failure that is to blame.
    blamed: dict[str, str] = {}
    first_crash: BaseException | None = None
    for one in rules:
        if one.name in skip:
            verdicts.append(Verdict(one.name, "skipped", "As asked."))
        elif cause := next((blamed[name] for name in one.needs if name in blamed), None):
            blamed[one.name] = cause
            verdicts.append(Verdict(one.name, "skipped", f'Until "{cause}" passes.'))
        else:
            try:
                verdicts.append(Verdict(one.name, "passed", one.test(subject) or ""))
            except SkippedError as reason:
                verdicts.append(Verdict(one.name, "skipped", str(reason)))
            except Exception as error:
                blamed[one.name] = one.name
                verdicts.append(Verdict(one.name, "failed", finding(error), one.fix))
                crash = error.__cause__ if isinstance(error, BrokenError) else error
                if not isinstance(crash, BrokenError):
                    first_crash = first_crash or crash
    report = Report(subject.title, tuple(verdicts))
    if report.failed:
        raise CheckError(report) from first_crash
    return report


def finding(error: Exception) -> str:
    """Return what was seen; of a crash, also its kind and its place in the user's code."""
    if isinstance(error, BrokenError):
        return str(error)
    own = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, LIBRARIES))
    ]
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}{own[-1] if own else ''}: {first_line}"
