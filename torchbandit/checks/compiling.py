"""The rule that compiled code does what eager code does."""

import math

from torchbandit.checks.comparing import close, runs_differ, state_of
from torchbandit.checks.rules import BrokenError, SkippedError, rule
from torchbandit.checks.subject import Subject
from torchbandit.core.errors import CompileError
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.compile import Compiler
from torchbandit.engine.loop import Loop
from torchbandit.engine.setup import Layout


@rule(
    "compiled",
    "Compute with tensors only, from declared state and the arguments. If rounding is enough to "
    "change its choices, keep the state in float64. Until then, run with compile=False.",
    needs=("independence",),
)
def compiled(subject: Subject) -> str:
    """Compiled and eager steps pull the same arms, but for rounding, in a long simulation."""
    setup, loop = subject.long_setup(), _loop(subject)
    block, steps = Block(setup, loop.layout, compiled=True), len(subject.long.log)
    loop.advance(block, 0, steps, None)
    states = [state_of(one.metrics) for one in (subject.long.block, block)]
    eager, built = (
        {f"their {name}": state[name] for name in ("pulls", "reward", "regret")} for state in states
    )
    if found := runs_differ(eager, built):
        raise BrokenError(
            f"After {steps} steps, {found[1]} of {setup.runs} runs differ in {found[0]}."
        )
    same = close(eager["their pulls"], built["their pulls"], 0).all(-1).sum()
    return f"{same} of {setup.runs} runs pull the same arms for {steps} steps."


def _loop(subject: Subject) -> Loop:
    if subject.compile is False:
        raise SkippedError("As asked.")
    setup = subject.long_setup()
    try:
        compiler = Compiler(setup, Layout(setup.runs))
        loop = compiler.cached() or compiler.build(lambda: math.inf)
    except CompileError as error:
        disagrees = "differs between eager and compiled" in str(error)
        verdict = BrokenError if disagrees or subject.compile is True else SkippedError
        raise verdict(f"It runs only eagerly: {error}.") from None
    assert loop is not None
    return loop
