"""Labelled examples, from a table or from tensors, ready to be shown to a policy."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from torchbandit import data
from torchbandit.core.errors import InputError

Scaling = Literal["standard", "unit_norm", "none"]
Names = str | Sequence[str] | None
MAX_LABELS = 1000
# Its square, summed over the longest job, still fits a float64.
MAX_FEATURE = 1e100


class Examples(NamedTuple):
    """The `(rows, features)` contexts, and each row's place among the `labels` of a `column`."""

    contexts: np.ndarray
    feature_names: list[str]
    codes: np.ndarray
    labels: list[Any]
    column: str


def load_examples(
    source: Any,
    label: Any,
    columns: Names,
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
    is_table |= hasattr(source, "columns")
    table = data.read(source if is_table else {"features": source}, decimal)
    if label is None or (isinstance(label, str | int) and not is_table):
        raise InputError(
            f"Say which column of {table.name} holds the labels, as in "
            f"env.label={table.columns[-1]}."
            if is_table
            else "Give a label for each row, as in Dataset(features, labels)."
        )
    if isinstance(label, str | int):
        labelled, column = table, table.find(str(label), "label")
    else:
        labelled, column = data.read({"label": label}), "label"
        if len(labelled) != len(table):
            raise InputError(f"There are {len(labelled):,} labels for {len(table):,} rows.")
    # A series may be the frame's own column, as in Dataset(frame, frame["label"]).
    own = column if labelled is table else getattr(label, "name", None)
    own = own if own in table.columns else None
    coded = _found(table, categories, "categories")
    chosen = _chosen(table, own, columns, ignore)
    try:
        codes, labels = labelled.labels(column, exact=own in coded, most=MAX_LABELS)
        if own not in coded:
            labelled.require_no_totals(column, codes, labels)
        contexts, names = table.features(chosen, coded, missing=fill_missing)
    except data.MissingError as error:
        raise InputError(f"{error} To use the column's mean, set fill_missing to true.") from None
    except data.SpellingError as error:
        raise InputError(f"{error} If it is meant so, list the column under categories.") from None
    if len(labels) < 2:
        raise InputError(f'Every row of {table.name} has the label "{labels[0]}". Two are needed.')
    if fill_missing:
        _fill(contexts)
    _scale(contexts, scaling)
    if max(contexts.max(), -contexts.min()) > MAX_FEATURE:
        row, feature = np.unravel_index(abs(contexts).argmax(), contexts.shape)
        raise InputError(
            f"{table.place(int(row))}: {names[feature]} is {contexts[row, feature]:g}. Without "
            f"scaling, a feature can be up to {MAX_FEATURE:g}."
        )
    return Examples(contexts, names, codes, labels, column)


def _found(table: data.Table, names: Any, what: str) -> list[str]:
    names = [] if names is None else [names] if isinstance(names, str | int | float) else names
    return [table.find(str(name), what) for name in names]


def _chosen(table: data.Table, label: str | None, columns: Names, ignore: Names) -> list[str]:
    """Return the columns that are features."""
    left_out = _found(table, ignore, "ignore")
    if columns is None:
        # A saved index gives away the label of a table that was sorted by it.
        chosen = [name for name in table.columns if name != label and name not in table.unnamed]
    else:
        chosen = _found(table, columns, "columns")
    chosen = [name for name in chosen if name not in left_out]
    if label in chosen:
        raise InputError(f'"{label}" holds the labels, so it cannot be a feature too.')
    if not chosen:
        raise InputError(f"No column of {table.name} is left as a feature.")
    return chosen


def _fill(contexts: np.ndarray) -> None:
    for column in contexts.T:
        gaps = np.isnan(column)
        known = column[~gaps] if not gaps.all() else np.zeros(1)
        # A constant column must stay constant, whatever the rounding.
        column[gaps] = np.clip((known / len(known)).sum(), known.min(), known.max())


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
