"""What is scored: a policy that is trained and then frozen, or given probabilities."""

import numpy as np
import torch
from torch import Tensor

from torchbandit.core.choices import Posterior
from torchbandit.core.errors import InputError
from torchbandit.core.learner import Learner
from torchbandit.core.policy import Policy
from torchbandit.offline.log import Log

# Posterior draws that estimate probabilities: for a whole log, and the limits for one row. Their
# noise is independent of the logged arm, so it biases nothing, and the intervals include it.
ALL_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 2**25, 32, 250
# Where rows share their probabilities, noise does not average out over rows. So they get more.
SHARED_DRAWS = 2**16


def learns(policy: Policy) -> bool:
    """Say whether feedback can change `policy`. An `update` that names nothing cannot."""
    return any(
        method is not getattr(Learner, name)
        and method is not Learner.update_in_turn
        and (not hasattr(method, "__code__") or method.__code__.co_names)
        for module in policy.modules()
        if isinstance(module, Learner)
        for name in ("update", "update_many")
        for method in [getattr(type(module), name)]
    )


def breadth(module: Learner) -> int:
    """Return the values per row and arm that the widest part of `module` works on."""
    parts = (m for m in module.modules() if isinstance(m, Learner) and "problem" in vars(m))
    return max(part.breadth(module.problem.arms) for part in parts)


class Frozen:
    """A copy of `policy` that has learned from the first `trained` rows of `log`, and stops there.

    Its clock stops too, unless it never learned: a fixed policy sees each row's own step.
    """

    def __init__(self, policy: Policy, log: Log, trained: int, learns: bool, seed: int) -> None:
        self.policy, self.log, self.learns = log.fresh(policy), log, learns
        self.trained, self.stream = trained, log.stream(seed, "choice")
        self.breadth = breadth(self.policy)
        self.known: dict[bytes, np.ndarray] = {}
        updates = log.stream(seed, "update")
        for rows in log.chunks(range(trained)):
            self.policy.update_many(log.feedback(rows, updates))
        first = slice(trained, trained + 1)
        with torch.no_grad():
            choice = self.policy(log.observation(first, log.steps(first)))
        self.draws = 1
        if isinstance(choice, Posterior):
            per_row = ALL_DRAWS // (log.arms * (len(log) - trained))
            self.draws = min(max(per_row, FEWEST_DRAWS), MOST_DRAWS)

    def __call__(self, rows: slice) -> np.ndarray:
        """Return each arm's probability in `rows`, `(rows, arms)`."""
        log, count = self.log, rows.stop - rows.start
        if log.contextual or not self.learns:
            return self._row_by_row(rows)
        if log.available is None:
            return np.broadcast_to(self._shared(rows.start), (count, log.arms))
        packed = np.ascontiguousarray(np.packbits(log.available[rows], axis=1))
        masks = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, firsts, which = np.unique(masks, return_index=True, return_inverse=True)
        if len(firsts) * SHARED_DRAWS > count * MOST_DRAWS:
            return self._row_by_row(rows)
        return np.stack([self._shared(rows.start + first) for first in firsts])[which]

    def _row_by_row(self, rows: slice) -> np.ndarray:
        pieces = self.log.chunks(range(rows.start, rows.stop), self.breadth * self.draws)
        return np.concatenate([self._ask(piece, self.log.steps(piece)) for piece in pieces])

    def _shared(self, row: int) -> np.ndarray:
        """Return the probabilities of all rows with the available arms that `row` has."""
        key = b"" if self.log.available is None else self.log.available[row].tobytes()
        if key not in self.known:
            draws = min(SHARED_DRAWS, ALL_DRAWS // self.log.arms)
            times = max(1, draws // self.draws) if self.draws > 1 else 1
            answers = [
                self._ask(np.full((piece.stop - piece.start, 1), row), self.log.steps(piece))
                for piece in self.log.chunks(range(times), self.breadth * self.draws)
            ]
            self.known[key] = np.concatenate(answers).mean(0)
        return self.known[key]

    @torch.no_grad()
    def _ask(self, rows: slice | np.ndarray, counters: Tensor) -> np.ndarray:
        step = torch.full_like(counters, self.trained + 1) if self.learns else counters
        choice = self.policy(self.log.observation(rows, step))
        if isinstance(choice, Posterior):
            choice.draws = self.draws
        probabilities = choice.probabilities(self.stream(counters))[:, 0].cpu().numpy()
        if not (probabilities.min() >= 0 and probabilities.max() <= 1 + 1e-6):
            raise InputError(
                f"{type(self.policy).__name__} gives probabilities that are negative or NaN on "
                "this log. tb.check_policy may find the cause."
            )
        return probabilities
