"""Labelled examples, from a table or from tensors, ready to be shown to a policy."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from torchbandit import data
from torchbandit.core.errors import InputError
from torchbandit.envs.shuffles import fixed_orders

Scaling = Literal["standard", "unit_norm", "none"]
Names = str | Sequence[str]
MAX_LABELS = 1000


class Examples:
    """Features and labels. Copies of a module share them, on each device.

    Attributes:
        labels: The distinct labels, in natural order.
        feature_names: One for each feature.
        description: The sizes, and a digest of all values.
    """

    def __init__(
        self, contexts: np.ndarray, feature_names: list[str], codes: np.ndarray, labels: list[Any]
    ) -> None:
        self.feature_names, self.labels, self.rows = feature_names, labels, len(codes)
        digest = hashlib.sha256(contexts.data)
        digest.update(codes.data)
        self.description = "{} x {} #{}".format(*contexts.shape, digest.hexdigest()[:12])
        tensors = torch.from_numpy(contexts), torch.from_numpy(codes), fixed_orders(self.rows)
        self._tensors = {torch.device("cpu"): tensors}

    def on(self, device: torch.device | str) -> tuple[Tensor, Tensor, Tensor]:
        """Return the contexts, the codes of the labels, and the orders for shuffling."""
        device = torch.device(device)
        if device not in self._tensors:
            contexts, codes, orders = self._tensors[torch.device("cpu")]
            self._tensors[device] = contexts.to(device), codes.to(device), orders.to(device)
        return self._tensors[device]

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def load_examples(
    source: Any,
    label: Any,
    columns: Names | None,
    ignore: Names,
    categories: Names,
    scaling: Scaling,
    fill_missing: bool,
    decimal: str | None,
) -> Examples:
    """Read, encode and scale. The arguments are those of `Dataset`."""
    if source is None:
        raise InputError("A data set needs a file: env=dataset env.path=FILE env.label=COLUMN.")
    is_table = isinstance(source, str | os.PathLike | Mapping | data.Table)
    table = data.read(source if is_table or hasattr(source, "columns") else {"x": source}, decimal)
    left_out = {table.find(name, "ignore") for name in _names(ignore)}
    if label is None:
        raise InputError(
            f"Say which column of {table.name} holds the labels, as in "
            f"env.label={table.columns[-1]}. From tensors, give a label for each row."
        )
    if isinstance(label, str | int):
        labelled, label = table, table.find(str(label), "label")
    else:
        labelled = data.read({"label": label})
        if len(labelled) != len(table):
            raise InputError(f"There are {len(labelled):,} labels for {len(table):,} rows.")
        label = None
    if columns is None:
        chosen = [name for name in table.columns if name != label and name not in table.unnamed]
    else:
        chosen = [table.find(name, "columns") for name in _names(columns)]
    chosen = [name for name in chosen if name not in left_out]
    if label in chosen:
        raise InputError(f'"{label}" holds the labels, so it cannot be a feature too.')
    if not chosen:
        raise InputError(f"No column of {table.name} is left as a feature.")
    codes, labels = _labels(labelled, label or "label")
    contexts, names = table.features(chosen, _names(categories), missing=fill_missing)
    if fill_missing:
        _fill(contexts)
    _scale(contexts, scaling)
    return Examples(contexts, names, codes, labels)


def _names(names: Names) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


def _labels(table: data.Table, column: str) -> tuple[np.ndarray, list[Any]]:
    codes, labels = table.labels(column)
    if len(labels) > MAX_LABELS:
        raise InputError(
            f'Column "{column}" of {table.name} has {len(labels):,} different labels, and the '
            f"limit is {MAX_LABELS:,}. Labels must be classes, not ids or measurements."
        )
    if len(labels) < 2:
        raise InputError(f'Every row of {table.name} has the label "{labels[0]}". Two are needed.')
    return codes, labels


def _fill(contexts: np.ndarray) -> None:
    for column in contexts.T:
        gaps = np.isnan(column)
        column[gaps] = 0 if gaps.all() else column[~gaps].mean()


def _scale(contexts: np.ndarray, scaling: Scaling) -> None:
    """Scale in place. A constant column, or a row of zeros, ends as zeros."""
    if scaling == "none":
        return
    lines = contexts.T if scaling == "standard" else contexts
    # With the largest value at 1, squares cannot overflow, and a constant's mean is exact.
    lines /= _nonzero(np.maximum(lines.max(1), -lines.min(1)))
    if scaling == "standard":
        lines -= lines.mean(1, keepdims=True)
    squares = np.einsum("ij,ij->i", lines, lines)
    lines /= _nonzero(np.sqrt(squares / len(contexts) if scaling == "standard" else squares))


def _nonzero(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)[:, None]
