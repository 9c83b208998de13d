"""`Agent`: a policy inside an application, with labelled arms and plain Python values."""

import secrets
import threading
from collections.abc import Iterable, Sized
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from torchbandit.core.errors import InputError, numbers, one_of, whole_number
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem, RewardKind
from torchbandit.live import inputs, saving
from torchbandit.live.decisions import Decision, Decisions, Label, Parts
from torchbandit.live.driver import Driver
from torchbandit.live.loop import Loop, Options
from torchbandit.live.writer import Writer

Place = str | PathLike[str]


class Agent:
    """Makes live decisions with any policy, and learns from rewards whenever they come.

        P(a) = (1 - floor) π(a) + floor / (number of available arms)

    Each arm is drawn from P, and its propensity is that very P(a). Threads may share an agent. A
    call that raises has changed nothing.

    >>> import torchbandit as tb
    >>> agent = tb.Agent(tb.policies.Thompson(), arms=["red", "blue"], rewards="binary", seed=0)
    >>> for _ in range(50):
    ...     decision = agent.choose()
    ...     agent.update(decision.id, reward=decision.arm == "blue")
    >>> {arm: round(chance, 2) for arm, chance in agent.probabilities().items()}
    {'red': 0.05, 'blue': 0.95}

    Args:
        policy: The agent starts a copy of it afresh.
        arms: Their labels, which are text or numbers; or how many there are.
        rewards: "binary" (0 or 1), "bounded" or "real".
        seed: Decides all draws. None takes a random one.
        features, arm_features: The length of a context, and of each arm's own.
        floor: The share of uniform choices, which lets the log judge other policies.
        log: A file to which each decision and reward is appended.
        sync: Wait for the disk at each call, so that not even a power cut loses a line.
        max_open: How many decisions may wait for a reward. Beyond, the oldest is closed.
        default_reward: What that one gets. None is 0, or the lowest bounded reward.
        bounds: The lowest and highest "bounded" reward; 0 and 1 unless given.
        horizon: The number of decisions, for a policy that must know it.
        noise: A bound on the standard deviation of "real" rewards, for one that must know that.
    """

    def __init__(
        self,
        policy: Policy,
        arms: Iterable[Label] | int,
        rewards: RewardKind = "real",
        seed: int | None = None,
        *,
        features: int = 0,
        arm_features: int = 0,
        floor: float = 0.1,
        log: Place | None = None,
        sync: bool = False,
        max_open: int = 100_000,
        default_reward: float | None = None,
        bounds: tuple[float, float] | None = None,
        horizon: int | None = None,
        noise: float | None = None,
    ) -> None:
        labels = inputs.Arms(arms)
        if bounds is not None and rewards != "bounded":
            raise InputError(f'bounds go with rewards="bounded", not with rewards={rewards!r}.')
        ends = (0.0, 1.0) if bounds is None else tuple(numbers("bounds", bounds).ravel().tolist())
        problem = Problem(
            runs=1,
            arms=len(labels.labels),
            features=features,
            arm_features=arm_features,
            rewards=rewards,
            bounds=ends,
            horizon=horizon,
            noise=noise,
            stationary=isinstance(policy, Policy) and policy.offers("recommend"),
        )
        default = ends[0] if default_reward is None else default_reward
        options = Options(
            seed=secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, 2**64 - 1),
            floor=inputs.share("floor", floor),
            max_open=whole_number("max_open", max_open),
            default_reward=inputs.rewards(problem, default, None, "default_reward").item(),
            sync=bool(one_of("sync", sync, (False, True))),
        )
        self._start(Loop(Driver.started(policy, problem), labels, options))
        if log is not None and log is not False:
            self._loop.begin(Writer(_path("log", log), self._loop.name, problem, options.sync))

    @property
    def arms(self) -> list[Label]:
        """The labels of the arms."""
        return list(self._loop.arms.labels)

    @property
    def floor(self) -> float:
        """The share of uniform choices."""
        return self._loop.options.floor

    @property
    def open(self) -> int:
        """How many decisions wait for their rewards."""
        return self._loop.pending.count

    @property
    def policy(self) -> Policy:
        """The agent's own copy of the policy, for reading what it has learnt."""
        return self._loop.driver.policy

    def choose(
        self,
        context: ArrayLike | None = None,
        available: Iterable[Label] | None = None,
        arm_context: ArrayLike | None = None,
    ) -> Decision:
        """Draw one of the `available` arms. `arm_context` has a row for each of `self.arms`."""
        with self._lock:
            return self._loop.decide(1, self._parts(None, context, available, arm_context))[0]

    def choose_many(
        self,
        count: int | None = None,
        contexts: ArrayLike | None = None,
        available: Iterable[Any] | None = None,
        arm_contexts: ArrayLike | None = None,
    ) -> Decisions:
        """Make `count` decisions, or one per context. `available` is one list, or one for each."""
        rows = arm_contexts if contexts is None else contexts
        count = len(rows) if count is None and isinstance(rows, Sized) else count
        count = whole_number("count, unless contexts= is given,", count, low=0)
        with self._lock:
            return self._loop.decide(count, self._parts(count, contexts, available, arm_contexts))

    def update(self, id: int, reward: float) -> None:  # noqa: A002
        """Give an open decision its reward. It may come late, and out of order."""
        ids, rewards = inputs.ids([id]), inputs.rewards(self.policy.problem, reward, None)
        with self._lock:
            self._loop.reward(ids, rewards)

    def update_many(self, ids: Iterable[int], rewards: ArrayLike) -> None:
        """Give several open decisions their rewards: all of them or, after an error, none."""
        known = inputs.ids(ids)
        values = inputs.rewards(self.policy.problem, rewards, len(known))
        with self._lock:
            self._loop.reward(known, values)

    def fit(
        self,
        arms: Iterable[Label],
        rewards: ArrayLike,
        contexts: ArrayLike | None = None,
        propensities: ArrayLike | None = None,
        arm_contexts: ArrayLike | None = None,
    ) -> None:
        """Learn from past decisions, oldest first, on top of what is known. They are not logged."""
        with self._lock:
            pulled = np.array(self._loop.arms.find(inputs.listed("arms", arms)), np.int64)
            rows = self._parts(len(pulled), contexts, None, arm_contexts) | {"arm": pulled}
            rows["reward"] = inputs.rewards(self.policy.problem, rewards, len(pulled))
            if propensities is not None:
                rows["propensity"] = inputs.propensities(propensities, len(pulled))
            elif self.policy.needs_propensities:
                raise InputError(
                    f"{type(self.policy).__name__} learns from the probability with which each "
                    "arm was chosen. Give propensities=."
                )
            self._loop.fit(rows)

    def probabilities(
        self,
        context: ArrayLike | None = None,
        available: Iterable[Label] | None = None,
        arm_context: ArrayLike | None = None,
    ) -> dict[Label, float]:
        """Return what `choose` would draw from now, by label. This changes nothing."""
        with self._lock:
            loop, parts = self._loop, self._parts(None, context, available, arm_context)
            chances = loop.driver.probabilities(loop.step, parts).tolist()
            return dict(zip(loop.arms.labels, chances, strict=True))

    def recommend(self) -> Label:
        """Return the arm that a search for the best arm takes to be it, so far."""
        with self._lock:
            if not self.policy.offers("recommend"):
                raise InputError(
                    f"{type(self.policy).__name__} names no best arm. Use a search, such as "
                    "tb.policies.TopTwoThompson(), or look at probabilities()."
                )
            return self._loop.arms.labels[int(self.policy.recommend())]

    def stopped(self) -> bool:
        """Say whether a search for the best arm has seen enough. The agent can go on choosing."""
        with self._lock:
            return self.policy.offers("stopped") and bool(self.policy.stopped())

    def add_arm(self, arm: Label) -> None:
        """Add an arm, of which the policy knows only its prior."""
        with self._lock:
            self._loop.rearrange(inputs.Arms([*self._loop.arms.labels, arm]))

    def remove_arm(self, arm: Label) -> None:
        """Remove an arm. Its open decisions still take rewards, which only the log keeps."""
        with self._lock:
            labels = self.arms
            del labels[self._loop.arms.find([arm])[0]]
            self._loop.rearrange(inputs.Arms(labels))

    def save(self, path: Place) -> None:
        """Replace `path` in one move. Other threads can go on deciding while it is written."""
        target = _path("path", path)
        with self._saving:
            with self._lock:
                content = saving.content(self._loop, target)
            saving.write(target, content, self._loop.writer)

    @classmethod
    def load(
        cls, path: Place, policy: Policy | type[Policy] | None = None, log: Place | bool = True
    ) -> Self:
        """Return a saved agent. No code is run that the file names.

        Args:
            policy: A policy of your own, or its class. The file gives it state and settings.
            log: True takes up the agent's log again, if it had one, and catches up with all that
                it did after the save. So does the path of that log. A new file, or False for no
                log, gives the agent as it was saved.
        """
        agent = cls.__new__(cls)
        where = bool(log) if log is None or isinstance(log, bool) else _path("log", log)
        agent._start(saving.load(_path("path", path), policy, where))
        return agent

    def close(self) -> None:
        """Give up the log, if there is one. An agent that had one makes no more changes."""
        if self._loop.writer is not None:
            self._loop.writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise InputError("An agent is not pickled or copied. Use its save() and tb.Agent.load().")

    def __repr__(self) -> str:
        return f"<Agent: {type(self.policy).__name__}, {len(self.arms)} arms, {self.open:,} open>"

    def _start(self, loop: Loop) -> None:
        self._loop, self._lock, self._saving = loop, threading.Lock(), threading.Lock()

    def _parts(self, rows: int | None, context: Any, available: Any, arm_context: Any) -> Parts:
        if available is not None:
            self._loop.require_changing_arms()
        problem, arms = self.policy.problem, self._loop.arms
        return inputs.parts(problem, arms, rows, context, available, arm_context)


def _path(name: str, path: Any) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"{name} must be the name of a file, not {path!r}.")
    return Path(path).expanduser().resolve()
