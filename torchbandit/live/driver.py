"""One learner of a policy, with arrays going in and coming out."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.arms import pick, take
from torchbandit.core.errors import BanditError, InputError
from torchbandit.core.messages import PART_AXES, Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random, Stream
from torchbandit.live import memory
from torchbandit.live.decisions import Parts

# A batch goes through the policy in pieces whose temporary tensors have about this many entries.
PIECE = 2**20
# Uniform numbers are drawn for so many decisions at once.
AHEAD = 4096
# Each update pays for copying so many entries of state, which is what undoing one needs.
COPIED = 2**15


class Spoilt(InputError):
    """Feedback that would have left a NaN in the policy."""


class Driver:
    """Chooses with a policy that has one run, and updates it wholly or not at all.

    Args:
        floor: The share of each choice that is spread evenly over the available arms.
    """

    def __init__(self, policy: Policy, floor: float, seed: int) -> None:
        self.policy, self.floor = policy, floor
        self._keys = {name: Stream(seed, name, 1).keys for name in ("arm", "choice", "update")}
        self._uniforms, self._first_uniform = torch.empty(0), 0
        self._one = torch.ones((), dtype=torch.float64)

        # To undo an update, go back to a copy of the state and repeat the updates since.
        self._copy: dict[str, Any] = {}
        self._since: list[Parts] = []
        tensors = itertools.chain(policy.buffers(), policy.parameters())
        self._updates_per_copy = 1 + sum(values.numel() for values in tensors) // COPIED
        self._sound = not memory.has_nan(policy, COPIED)

    @staticmethod
    def started(policy: Any, problem: Problem) -> Policy:
        """Return a copy of `policy` that is ready for its first decision."""
        if not isinstance(policy, Policy):
            raise InputError(f"policy must be one such as tb.policies.Thompson(), not {policy!r}.")
        with torch.inference_mode(False):
            policy = copy.deepcopy(policy)
            policy.reset(problem)
        if "problem" not in vars(policy):
            raise InputError(f"{type(policy).__name__}.reset must call super().reset(problem).")
        return policy

    @torch.no_grad()
    def probabilities(self, step: int, rows: int, parts: Parts) -> Tensor:
        """Return the probabilities of `rows` decisions from `step` on: `(rows, 1, arms)`.

        A single decision has no leading axis. Estimates from draws use those of `step` for all.
        """
        policy = self.policy
        steps = torch.tensor(step) if rows == 1 else torch.arange(step, step + rows)[:, None, None]
        observation = _observation(steps, parts)
        random = Random(self._keys["choice"], steps if rows == 1 else steps[:1])
        own = policy(observation).probabilities(random)
        even: Tensor | float = 1 / policy.problem.arms
        if observation.available is not None:
            even = policy.settle(choices.Uniform(), observation).probabilities()
        if not own.numpy().min() >= 0:
            name = type(policy).__name__
            raise BanditError(f"{name} gave no valid probabilities. Try it with tb.check_policy.")
        # Rounding can take a sum of shares one bit past 1.
        return (own * (1 - self.floor)).add_(even * self.floor).clamp_(max=1)

    def choose(self, step: int, rows: int, parts: Parts) -> tuple[np.ndarray, np.ndarray]:
        """Return the arms of `rows` decisions from `step` on, and the probability that each had."""
        arms, propensities = np.empty(rows, np.int64), np.empty(rows)
        for piece in self._pieces(rows, parts):
            first, count = step + piece.start, piece.stop - piece.start
            own = {name: values[piece] for name, values in parts.items()}
            probabilities = self.probabilities(first, count, own)
            arm = pick(probabilities, self._uniform(first, count))
            arms[piece] = arm.numpy().ravel()
            propensities[piece] = take(probabilities, arm).numpy().ravel()
        return arms, propensities

    def learn(self, rows: Parts, record: Callable[[], None]) -> None:
        """Learn from `rows`, and then `record` that. If either fails, the policy is as it was.

        Beside their circumstances, `rows` have a "step", "arm", "reward" and maybe "propensity".
        """
        if len(self._since) % self._updates_per_copy == 0:
            self._copy, self._since = memory.capture(self.policy), []
        try:
            self._update(rows)
            if self._sound and memory.has_nan(self.policy, COPIED):
                raise Spoilt(
                    f"This feedback would leave a NaN in {type(self.policy).__name__}, so it was "
                    "not taken. Are the rewards or the context far larger than usual?"
                )
            record()
        except BaseException:
            memory.restore(self.policy, self._copy)
            for earlier in self._since:
                self._update(earlier)
            raise
        self._since.append(rows)
        if len(rows["arm"]) >= self._updates_per_copy:  # They have paid for the next copy.
            self._since = []

    def _update(self, rows: Parts) -> None:
        with torch.inference_mode(False):  # This also switches autograd on.
            for piece in self._pieces(len(rows["arm"]), {}):
                single = piece.stop - piece.start == 1
                shape = (1, 1) if single else (-1, 1, 1)
                own = {name: values[piece] for name, values in rows.items()}
                step = torch.from_numpy(own["step"].reshape(() if single else shape))
                columns = {
                    name: torch.from_numpy(own[name].reshape(shape))
                    for name in own.keys() & {"arm", "reward", "propensity"}
                }
                random = Random(self._keys["update"], step)
                observation = _observation(step, own)
                feedback = Feedback(observation, random=random, weight=self._one, **columns)
                (self.policy.update if single else self.policy.update_many)(feedback)

    def _pieces(self, rows: int, parts: Parts) -> list[slice]:
        if rows == 1:
            return [slice(0, 1)]
        problem = self.policy.problem
        modules = (module for module in self.policy.modules() if hasattr(module, "breadth"))
        breadth = max(module.breadth(problem.arms) for module in modules)  # type: ignore[operator]
        breadth = max(breadth, problem.features + problem.arm_features)
        # Decisions that differ in more than their step do not share a posterior's estimate.
        breadth = max(breadth, choices.DRAWS) if parts else breadth
        size = max(PIECE // (problem.arms * breadth), 1)
        return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]

    def _uniform(self, step: int, rows: int) -> Tensor:
        start = step - self._first_uniform
        if not 0 <= start <= len(self._uniforms) - rows:
            steps = torch.arange(step, step + max(rows, AHEAD))[:, None, None]
            self._uniforms = Random(self._keys["arm"], steps).uniform()
            self._first_uniform, start = step, 0
        return self._uniforms[start] if rows == 1 else self._uniforms[start : start + rows]


def _observation(step: Tensor, parts: Parts) -> Observation:
    """Add the axis of the one run. For a single decision, its row serves as that axis."""
    tensors = {
        name: torch.from_numpy(np.array(values[:, None] if step.ndim else values))
        for name in PART_AXES
        if (values := parts.get(name)) is not None
    }
    return Observation(step, **tensors)
