"""One learner of a policy, with arrays going in and coming out."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.choices import Posterior
from torchbandit.core.errors import BanditError, InputError
from torchbandit.core.messages import PART_AXES, Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.core.stateful import Stateful
from torchbandit.live.decisions import Parts
from torchbandit.live.draws import Draws
from torchbandit.live.undo import Undo

# A batch goes through the policy in pieces whose temporary tensors have about this many entries.
PIECE = 2**20
# With very many arms, fewer draws estimate a posterior's probabilities: this many in all.
MAX_DRAWN = 2**22
# Tensors with more entries are not searched for NaN at each update.
SEARCHED = 2**15


class Spoilt(InputError):
    """Feedback that would have left a NaN in the policy."""


class Driver:
    """Chooses with a policy that has one run, and updates it wholly or not at all.

    Args:
        floor: The share of each choice that is spread evenly over the available arms.
    """

    def __init__(self, policy: Policy, floor: float, seed: int) -> None:
        self.policy, self.floor = policy, floor
        self._draws = Draws(seed)
        self._one = torch.ones((), dtype=torch.float64)
        problem = policy.problem
        parts = (part for part in policy.modules() if isinstance(part, Stateful))
        breadths = [part.breadth(problem.arms) for part in parts]
        self._entries = problem.arms * max(*breadths, problem.features + problem.arm_features)
        # How many draws estimate the probabilities. The first decision shows that.
        self._times = 0

        # Inference mode makes each operation cheaper. It needs code that is known to do without
        # autograd: ours, if it has no parameters and trains no network.
        ours = all(type(part).__module__.startswith("torchbandit.") for part in policy.modules())
        eager = not all(getattr(part, "compiles", True) for part in policy.modules())
        self._inference = ours and not eager and not list(policy.parameters())

        self._undo = Undo(policy, repeatable=ours)
        self._sound = not self._undo.memory.has_nan(SEARCHED)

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

    def probabilities(self, step: int, parts: Parts) -> np.ndarray:
        """Return the probabilities of the decision at `step`: `(arms,)`."""
        (weights,) = self._weights(step, step, 1, parts)
        return weights / weights.cumsum()[-1]

    def choose(self, step: int, rows: int, parts: Parts) -> tuple[np.ndarray, np.ndarray]:
        """Return the arms of `rows` decisions from `step` on, and the probability that each had."""
        uniform = self._draws.uniform(step, rows)
        if rows == 1:
            return _drawn(self._weights(step, step, 1, parts), uniform)
        if rows and parts and not self._times:
            self.probabilities(step, {name: values[:1] for name, values in parts.items()})
        arms, propensities = np.empty(rows, np.int64), np.empty(rows)
        # Decisions with circumstances of their own may each need all of an estimate's draws.
        for piece in self._pieces(rows, self._times if parts else 1):
            own = {name: values[piece] for name, values in parts.items()}
            weights = self._weights(step, step + piece.start, piece.stop - piece.start, own)
            if (
                len(weights) == 1 and self._times > 1 and not piece.start
            ):  # One estimate serves all.
                return _drawn(weights, uniform)
            arms[piece], propensities[piece] = _drawn(weights, uniform[piece])
        return arms, propensities

    def learn(self, rows: Parts, record: Callable[[], None]) -> None:
        """Learn from `rows`, and then `record` that. If either fails, the policy is as it was.

        Beside their circumstances, `rows` have a "step", "arm", "reward" and maybe "propensity".
        """
        # Outside inference mode this switches autograd on, whatever the application has set.
        with torch.inference_mode(self._inference):
            self._undo.prepare(rows)
            try:
                self._update(rows)
                if self._sound and self._undo.memory.has_nan(SEARCHED):
                    raise Spoilt(
                        f"This feedback would leave a NaN in {type(self.policy).__name__}, so it "
                        "was not taken. Are the rewards or the context far larger than usual?"
                    )
                record()
            except BaseException:
                self._undo.go_back(self._update)
                raise

    def _weights(self, call: int, step: int, rows: int, parts: Parts) -> np.ndarray:
        """Return probabilities but for rounding: a row for each decision, or one for all.

        They are a piece of the call that began at the step `call`.
        """
        steps = np.array(step) if rows == 1 else np.arange(step, step + rows).reshape(-1, 1, 1)
        arms, random = self.policy.problem.arms, self._draws.for_estimate(call, rows > 1)
        with torch.inference_mode() if self._inference else torch.no_grad():
            choice = self.policy(_observation(torch.from_numpy(steps), parts))
            if isinstance(choice, Posterior):
                choice.draws = min(choice.draws, MAX_DRAWN // arms)
            own = choice.probabilities(random).double().numpy().reshape(rows, arms)
        self._times = max(self._times, random.times)
        own = own if own.strides[0] else own[:1]
        if not own.min() >= 0:
            name = type(self.policy).__name__
            raise BanditError(f"{name} gave no valid probabilities. Try it with tb.check_policy.")
        mask = parts.get("available")
        even = 1 / arms if mask is None else mask / mask.sum(-1, keepdims=True)
        return own * (1 - self.floor) + even * self.floor

    def _update(self, rows: Parts) -> None:
        if len(rows["arm"]) == 1:
            self.policy.update(self._feedback(rows, (1, 1), ()))
        else:
            for piece in self._pieces(len(rows["arm"])):
                own = {name: values[piece] for name, values in rows.items()}
                self.policy.update_many(self._feedback(own, (-1, 1, 1), (-1, 1, 1)))

    def _feedback(self, rows: Parts, shape: tuple[int, ...], of_step: tuple[int, ...]) -> Feedback:
        step = torch.from_numpy(rows["step"].reshape(of_step))
        columns = {
            name: torch.from_numpy(rows[name].reshape(shape))
            for name in ("arm", "reward", "propensity")
            if name in rows
        }
        random = self._draws.for_update(step)
        return Feedback(_observation(step, rows), random=random, weight=self._one, **columns)

    def _pieces(self, rows: int, times: int = 1) -> list[slice]:
        size = max(PIECE // max(self._entries, self.policy.problem.arms * times), 2)
        return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def _drawn(weights: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an arm for each `uniform` draw, and the probability that it had."""
    if len(weights) == 1:
        running = weights[0].cumsum()
        arms = running.searchsorted(uniform * running[-1], "right")
        return arms, weights[0].take(arms) / running[-1]
    # NumPy cannot search row by row.
    sums = torch.from_numpy(weights).cumsum(-1)
    totals = sums.numpy()[:, -1]
    levels = torch.from_numpy((uniform * totals)[:, None])
    arms = torch.searchsorted(sums, levels, right=True).numpy()[:, 0]
    return arms, weights.take(arms + np.arange(0, weights.size, weights.shape[1])) / totals


def _observation(step: Tensor, parts: Parts) -> Observation:
    """Add the axis of the one run. For a single decision, its row serves as that axis."""
    tensors = {
        name: torch.from_numpy(np.array(values[:, None] if step.ndim else values))
        for name in PART_AXES
        if (values := parts.get(name)) is not None
    }
    return Observation(step, **tensors)
