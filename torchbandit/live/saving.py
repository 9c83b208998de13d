"""An agent as the content of a file, and back."""

import dataclasses
import os
import time
from pathlib import Path
from typing import Any

from torchbandit.core.errors import BanditError, InputError
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.experiments import archive
from torchbandit.live import blueprint, log
from torchbandit.live.driver import Driver
from torchbandit.live.inputs import Arms
from torchbandit.live.loop import Loop, Options
from torchbandit.live.memory import Memory
from torchbandit.live.writer import Writer, events

KIND = "saved agent"


def content(loop: Loop, path: Path) -> dict[str, Any]:
    """Return a copy of all that the file `path` is to hold."""
    policy, writer, position = loop.driver.policy, loop.writer, None
    if log.is_decision_log(path):
        raise InputError(f"{path} is a decision log, which saving would destroy. Name a new file.")
    if writer is not None:
        # A relative path lets the two files move together, and a copy of both stand alone.
        together = writer.path.anchor == path.anchor
        where = os.path.relpath(writer.path, path.parent) if together else str(writer.path)
        position = {"path": where, "name": writer.name, "size": writer.size}
    return {
        "policy": blueprint.describe(policy),
        "memory": Memory(policy).capture(whole=True),
        "problem": dataclasses.asdict(policy.problem),
        "options": dataclasses.asdict(loop.options),
        "arms": loop.arms.labels,
        "name": loop.name,
        "step": loop.step,
        "next_id": loop.next_id,
        "open": loop.pending.columns(),
        "log": position,
    }


def write(path: Path, saved: dict[str, Any], writer: Writer | None) -> None:
    """Replace `path`, after making sure that a power cut cannot leave it ahead of the log."""
    try:
        if writer is not None:
            writer.flush()
        path.parent.mkdir(parents=True, exist_ok=True)
        archive.write(path, KIND, saved)
    except OSError as error:
        raise InputError(f"Cannot save to {path}: {error.strerror}.") from None


def load(path: Path, policy: Policy | type[Policy] | None, log_path: Path | bool) -> Loop:
    """Return the agent in `path`, logging to its own log (True), none (False) or `log_path`."""
    saved = archive.read(path, KIND)
    try:
        loop, position = _restored(saved, policy), saved["log"]
        own = None if position is None else (path.parent / position["path"]).resolve()
    except BanditError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a {KIND} ({error!r}).") from None

    target = log_path if isinstance(log_path, Path) else own if log_path else None
    if target is not None and (log_path is True or (target.exists() and target.stat().st_size)):
        _resume(loop, target, position)
        return loop
    # After the save it may have given out ids that nothing here remembers. The clock is ahead of
    # them, at under a million decisions a second, and still fits a JavaScript number.
    loop.next_id = max(loop.next_id, time.time_ns() // 1000)
    if target is not None:
        loop.attach(_writer(loop, target))
    return loop


def _restored(saved: dict[str, Any], given: Policy | type[Policy] | None) -> Loop:
    problem = Problem(**saved["problem"] | {"bounds": tuple(saved["problem"]["bounds"])})
    policy = Driver.started(blueprint.build(saved["policy"], given), problem)
    blueprint.check(saved["policy"], policy)
    _check_shapes(policy, saved["memory"])
    Memory(policy).restore(saved["memory"])
    loop = Loop(policy, Arms(saved["arms"]), Options(**saved["options"]))
    loop.name, loop.step, loop.next_id = saved["name"], saved["step"], saved["next_id"]
    if len(saved["open"]["id"]):
        loop.pending.add(saved["open"])
    return loop


def _check_shapes(policy: Policy, saved: dict[str, dict[str, Any]]) -> None:
    for path, module in policy.named_modules():
        for name, values in (module._buffers | module._parameters).items():
            data = saved[path].get(name)
            found = data[1].shape if isinstance(data, list) else None
            # A buffer that is not declared may grow.
            fixed = name in module._parameters or name in vars(module).get("_declared", ())
            if values is not None and found != values.shape and (fixed or found is None):
                raise InputError(
                    f"The saved {type(module).__name__}.{name} has shape {found}, not "
                    f"{tuple(values.shape)}. Give policy= as it was when the agent was made."
                )


def _resume(loop: Loop, path: Path, position: dict[str, Any] | None) -> None:
    """Catch up with what the agent did after it was saved, and take up its log again."""
    advice = "Give log= the agent's own log, or a new file, or False to go on without one."
    if not log.is_decision_log(path):
        raise InputError(f"This agent's log is not at {path}. {advice}")
    with path.open("rb") as file:
        name = log.header(file, path)["log"]
    if position is None or name != position["name"]:
        raise InputError(f"{path} is the log of another agent. {advice}")
    if path.stat().st_size < position["size"]:
        raise InputError(f"{path} is shorter than when the agent was saved. {advice}")

    done, ours = position["size"], True

    def catch_up() -> None:
        nonlocal done, ours
        for event, done in events(path, done):  # noqa: B020
            try:
                ours = event["agent"] == loop.name if event["event"] == "agent" else ours
                if ours:
                    loop.repeat(event)
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(f"{path} is damaged before byte {done:,} ({error}).") from None

    # Whatever can fail does so before the log is taken from an agent that still holds it.
    catch_up()
    writer = _writer(loop, path)
    try:
        catch_up()
    except BaseException:
        writer.close()
        raise
    loop.attach(writer)


def _writer(loop: Loop, path: Path) -> Writer:
    return Writer(path, loop.name, loop.driver.policy.problem, loop.options.sync)
