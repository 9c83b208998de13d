"""Undoing an update that failed half way."""

from collections.abc import Callable
from typing import Any

from torch import nn

from torchbandit.live.decisions import Parts
from torchbandit.live.memory import Memory

# Each update pays for copying so many entries of state.
COPIED = 2**15
# So many updates share even a small copy, if they are known to be repeatable.
SHARED = 32
# No more rows than this are ever repeated.
MAX_ROWS = 2**13


class Undo:
    """Goes back to a copy of the state, and repeats the updates that have succeeded since."""

    def __init__(self, policy: nn.Module, repeatable: bool) -> None:
        self.memory = Memory(policy)
        large = self.memory.size() // COPIED * self.memory.is_whole()
        self._per_copy = max(SHARED * repeatable, large)
        self._copy: dict[str, Any] | None = None
        self._since: list[Parts] = []
        self._rows = 0

    def prepare(self, rows: Parts) -> None:
        """Get ready for the update from `rows`."""
        if self._copy is None or len(self._since) >= self._per_copy or self._rows >= MAX_ROWS:
            self._copy, self._since, self._rows = self.memory.capture(), [], 0
        self._rows += len(rows["arm"])
        # So many rows are never repeated, and need not be held.
        self._since += [rows if self._rows < MAX_ROWS else {}]

    def go_back(self, update: Callable[[Parts], None]) -> None:
        """Make the policy what it was at the last `prepare`."""
        assert self._copy is not None
        self.memory.restore(self._copy)
        for rows in self._since[:-1]:
            update(rows)
        self._copy, self._since = None, []
