"""Tables with a column per arm that all runs share."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from torchbandit import data
from torchbandit.core.constants import Constants
from torchbandit.core.errors import InputError, numbers
from torchbandit.core.problem import MAX_REWARD

Source = Sequence[Sequence[float]] | Tensor | np.ndarray | str | os.PathLike[str]
# Columns of these names say which row it is.
NOT_ARMS = ("step", "round", "t", "time", "index")


class RewardTable(Constants):
    """Rewards by step and arm.

    Args:
        source: Rows of numbers, a data frame, or the path of a table or a .npy file.
    """

    def __init__(self, source: Source) -> None:
        given: object = source
        if isinstance(source, str | os.PathLike) and _is_npy(source):
            given = _read_npy(source)
        elif isinstance(source, str | os.PathLike | data.Table) or hasattr(source, "columns"):
            given = _read_table(source)
        elif isinstance(source, Tensor):
            given = source.detach().cpu().double().numpy()
        elif isinstance(source, list | tuple) and all(isinstance(x, Tensor) for x in source):
            given = [line.tolist() for line in source]
        if isinstance(given, np.ndarray) and given.dtype == bool:
            given = given.astype(np.float64)
        self.values = numbers("table", given, -MAX_REWARD, MAX_REWARD).contiguous()
        if self.values.ndim != 2:
            raise InputError(
                "table must have a row per step and a column per arm, such as [[1,0],[0,1]], "
                f"not shape {tuple(self.values.shape)}."
            )
        super().__init__(table=self.values)


def row(table: Tensor, index: Tensor, runs: int) -> Tensor:
    """Return one row for all runs, `(..., runs, arms)`. `index` has the shape of a step."""
    rows = table.index_select(0, index.reshape(-1))
    return rows.reshape(*index.shape[:-2], 1, -1).expand(*index.shape[:-2], runs, -1)


def _read_table(source: object) -> np.ndarray:
    table = data.read(source, header=None)
    left_out = table.unnamed + [table.find(name) for name in NOT_ARMS if table.has(name)]
    if not (arms := [name for name in table.columns if name not in left_out]):
        raise InputError(f"{table.name} needs a column of rewards for each arm.")
    return table.matrix(arms)


def _is_npy(path: str | os.PathLike[str]) -> bool:
    try:
        with Path(path).open("rb") as file:
            return file.read(6) == np.lib.format.MAGIC_PREFIX or Path(path).suffix == ".npy"
    except OSError, ValueError:  # The reader of tables says what is wrong.
        return False


def _read_npy(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        with Path(path).open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(
            f"The table {path} must be a .npy file of numbers, as numpy.save writes: {error}"
        ) from None
