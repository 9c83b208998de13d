"""An agent's books: its arms, its learner, its open decisions and its log, kept in step.

Each change first does all that can fail, then writes the log, and only then takes effect. If
Ctrl-C comes in between, all of it is taken back.
"""

import secrets
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from torchbandit.core.errors import InputError
from torchbandit.core.messages import PART_AXES
from torchbandit.core.policy import Policy
from torchbandit.core.resizing import resized
from torchbandit.live.decisions import Decisions, Parts
from torchbandit.live.driver import Driver, Spoilt
from torchbandit.live.inputs import Arms
from torchbandit.live.pending import REMOVED, Pending
from torchbandit.live.writer import Event, Writer


@dataclass(frozen=True)
class Options:
    """The settings of an agent that are not part of its `Problem`."""

    seed: int
    floor: float
    max_open: int
    default_reward: float
    sync: bool


class Loop:
    """Decides, waits for rewards, and learns. Its input has been checked, and it takes no lock.

    Attributes:
        name: What tells this agent, and those that are loaded from its files, from others.
        step: The number of the next decision, as the policy counts.
        next_id: The id of the next decision.
    """

    def __init__(self, policy: Policy, arms: Arms, options: Options) -> None:
        self.arms, self.options = arms, options
        self.driver = Driver(policy, options.floor, options.seed)
        self.pending = Pending()
        self.writer: Writer | None = None
        self.name = secrets.token_hex(8)
        self.step = self.next_id = 1

    def begin(self, writer: Writer) -> None:
        """Log to `writer` from the first decision on."""
        self.attach(writer)
        if self.next_id > 1:
            # An earlier agent there may have had this seed. The log's rows must not share draws.
            seed = (self.options.seed * 0x9E3779B97F4A7C15 + self.next_id) % 2**64
            self.options = replace(self.options, seed=seed)
            self.driver = Driver(self.driver.policy, self.options.floor, seed)

    def attach(self, writer: Writer) -> None:
        """Log to `writer` from now on, with ids that it has not had."""
        try:
            self.next_id = max(self.next_id, writer.next_id())
            writer.write(self._introduction(self.arms))
        except BaseException:
            writer.close()
            raise
        self.writer = writer

    def decide(self, count: int, parts: Parts) -> Decisions:
        """Make `count` decisions, and close the oldest ones if too many are open then."""
        if count > self.options.max_open:
            raise InputError(
                f"{count:,} decisions at once are more than max_open={self.options.max_open:,}."
            )
        first, labels = self.next_id, self.arms.labels
        arm, propensity = self.driver.choose(self.step, count, parts)
        if count:
            made = {"id": np.arange(first, first + count), "arm": arm, "propensity": propensity}
            events = [] if self.writer is None else [self._announcement(made, parts)]
            self.pending.reserve(count)
            if (excess := self.pending.count + count - self.options.max_open) > 0:
                self._give_up(self.pending.oldest(excess), events, made | parts)
            else:
                self._commit(events, made | parts)
        return Decisions(first, arm, propensity, labels)

    def reward(self, ids: np.ndarray, rewards: np.ndarray) -> None:
        """Learn from the rewards of open decisions."""
        if len(ids):
            self._close(self.pending.find(ids), rewards, False, [], None)

    def fit(self, rows: Parts) -> None:
        """Learn from decisions that were made elsewhere."""
        end = self.step + len(rows["arm"])

        def commit() -> None:
            self._commit([])  # An agent that has given up its log makes no changes.
            self.step = end

        if end > self.step:
            self.driver.learn(rows | {"step": np.arange(self.step, end)}, commit)

    def rearrange(self, arms: Arms) -> None:
        """Go on with other `arms`. Those that stay keep what is known of them."""
        self.require_changing_arms()
        sources = [self.arms.places.get(label) for label in arms.labels]
        with torch.inference_mode(False):
            policy = resized(self.driver.policy, sources)
        driver = Driver(policy, self.options.floor, self.options.seed)
        pending = self.pending.resized(sources, len(self.arms.labels))
        self._commit([self._introduction(arms)])
        self.arms, self.driver, self.pending = arms, driver, pending

    def require_changing_arms(self) -> None:
        """Refuse a policy that cannot do without one of its arms."""
        if (policy := self.driver.policy).problem.stationary:
            raise InputError(
                f"{type(policy).__name__} names the best of a fixed set of arms, so they cannot be "
                "added, removed or unavailable."
            )

    def repeat(self, event: Event) -> None:
        """Do again what this agent's log says that it did. Call it before `attach`."""
        if event["event"] == "agent":
            if tuple(event["arms"]) != self.arms.labels:
                self.rearrange(Arms(event["arms"]))
        elif event["event"] == "decisions":
            places = {str(label): place for label, place in self.arms.places.items()}
            made = {"id": np.array(event["id"]), "arm": np.array([places[a] for a in event["arm"]])}
            for name in event.keys() & {"propensity", *PART_AXES}:
                made[name] = np.array(event[name], bool if name == "available" else np.float64)
            self.step = event["step"]
            self._commit([], made)
        elif event["default"]:
            self._give_up(self.pending.find(np.array(event["id"])), [], None)
        else:
            self.reward(np.array(event["id"]), np.array(event["reward"], np.float64))

    def _give_up(self, rows: np.ndarray, then: list[Event], made: Parts | None) -> None:
        rewards = np.full(len(rows), self.options.default_reward)
        try:
            self._close(rows, rewards, True, then, made)
        except Spoilt as error:
            # They would stay the oldest, and no decision could ever be made again.
            warnings.warn(f"Closing decisions without learning: {error}", stacklevel=4)
            self._close(rows, rewards, True, then, made, learn=False)

    def _close(
        self,
        rows: np.ndarray,
        rewards: np.ndarray,
        default: bool,
        then: list[Event],
        made: Parts | None,
        learn: bool = True,
    ) -> None:
        """Close the open decisions in `rows`, log what comes `then`, and open those just `made`."""
        closing = self.pending.get(rows) | {"reward": rewards}
        event = {"event": "rewards", "time": _now(), "id": closing["id"], "reward": rewards}
        events = [event | {"default": default}, *then]
        if np.count_nonzero(removed := closing["arm"] == REMOVED):
            closing = {name: values[~removed] for name, values in closing.items()}
        if learn and len(closing["arm"]):
            self.driver.learn(closing, lambda: self._commit(events, made, rows))
        else:
            self._commit(events, made, rows)

    def _commit(
        self, events: list[Event], made: Parts | None = None, closed: np.ndarray | None = None
    ) -> None:
        """Log `events`, open the decisions just `made` and forget the `closed` rows; or nothing."""
        writer, mark = self.writer, self.pending.mark()
        size = 0 if writer is None else writer.size
        try:
            if writer is not None:
                writer.write(*events)
            if made is not None:
                end, next_id = self.step + len(made["id"]), int(made["id"][-1]) + 1
                self.pending.add(made | {"step": np.arange(self.step, end)})
            if closed is not None:
                self.pending.close(closed)
            if made is not None:
                self.step, self.next_id = end, next_id
        except BaseException:
            self.pending.go_back(mark, closed)
            if writer is not None:
                writer.cut(size)
            raise

    def _announcement(self, made: Parts, parts: Parts) -> Event:
        labels = self.arms.labels
        event: dict[str, Any] = {"event": "decisions", "time": _now(), "step": self.step}
        event |= made | {"arm": [str(labels[arm]) for arm in made["arm"].tolist()]} | parts
        if "available" in parts:
            event["available"] = parts["available"].view(np.uint8)
        return event

    def _introduction(self, arms: Arms) -> Event:
        policy = self.driver.policy
        return {
            "event": "agent",
            "time": _now(),
            "agent": self.name,
            "next": self.next_id,
            "arms": arms.labels,
            "policy": type(policy).__name__,
            "rewards": policy.problem.rewards,
            "bounds": None if policy.problem.rewards == "real" else policy.problem.bounds,
            "floor": self.options.floor,
            "default_reward": self.options.default_reward,
        }


def _now() -> float:
    return round(time.time(), 3)
