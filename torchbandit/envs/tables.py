"""Tables with a column per arm that all runs share."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from torchbandit.core.errors import InputError, numbers
from torchbandit.core.problem import MAX_REWARD, Problem

Source = Sequence[Sequence[float]] | Tensor | np.ndarray | str | os.PathLike[str]


class RewardTable:
    """Rewards by step and arm, as the first value of a state. Copies of a module share them.

    Args:
        source: Rows of numbers, or the path of a .npy file that holds them.
    """

    def __init__(self, source: Source) -> None:
        given: object = source
        if isinstance(source, str | os.PathLike):
            given = _read(source)
        elif isinstance(source, Tensor):
            given = source.detach().cpu().double().numpy()
        elif isinstance(source, list | tuple) and all(isinstance(x, Tensor) for x in source):
            given = [line.tolist() for line in source]
        if isinstance(given, np.ndarray) and given.dtype == bool:
            given = given.astype(np.float64)
        self.values = numbers("table", given, -MAX_REWARD, MAX_REWARD)
        if self.values.ndim != 2:
            raise InputError(
                "table must have a row per step and a column per arm, such as [[1,0],[0,1]], "
                f"not shape {tuple(self.values.shape)}."
            )
        digest = hashlib.sha256(self.values.contiguous().numpy().data).hexdigest()[:12]
        self.description = "{} x {} #{}".format(*self.values.shape, digest)

    def __call__(self, problem: Problem) -> Tensor:
        return self.values

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def row(table: Tensor, index: Tensor, runs: int) -> Tensor:
    """Return one row for all runs, `(..., runs, arms)`. `index` has the shape of a step."""
    rows = table.index_select(0, index.reshape(-1))
    return rows.reshape(*index.shape[:-2], 1, -1).expand(*index.shape[:-2], runs, -1)


def _read(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        with Path(path).open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}.") from None
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(
            f"The table {path} must be a .npy file of numbers, as numpy.save writes: {error}"
        ) from None
