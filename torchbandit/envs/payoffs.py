"""What each arm pays for each label of a data set."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbandit import data
from torchbandit.core.errors import InputError, numbers
from torchbandit.core.problem import MAX_REWARD

# Labels times arms times the most rewards that one pair of them has.
MAX_CELLS = 10**7
EXAMPLE = "{e: {eat: 5, pass: 0}, p: {eat: [5, -35], pass: 0}}"


class Payoffs(NamedTuple):
    """The arms' names, and their possible rewards with the chance of each: `(labels, arms, n)`."""

    arms: list[Any]
    rewards: Tensor
    chances: Tensor


class Entries(NamedTuple):
    """Possible rewards, one after another. `label` and `arm` are places in `labels` and `arms`."""

    labels: list[Any]
    arms: list[Any]
    label: np.ndarray
    arm: np.ndarray
    reward: np.ndarray
    chance: np.ndarray | None = None


def load_payoffs(source: Any, labels: list[Any], column: str, decimal: str | None) -> Payoffs:
    """Return the payoffs for the `labels` of a data set's `column`. `source` is as in `Dataset`."""
    if source is None:
        right = torch.eye(len(labels), dtype=torch.float64)[..., None]
        return Payoffs(labels, right, torch.ones_like(right))
    if isinstance(source, str | os.PathLike | data.Table) or hasattr(source, "columns"):
        table = data.read(source, decimal)
        return _arranged(_from_table(table, column), labels, table.name)
    if not isinstance(source, Mapping):
        if len(rows := _items(source, "rewards")) != len(labels):
            raise InputError(
                f"rewards must have a row for each of the {len(labels)} labels, in the order "
                f"{labels!s:.100}, not {len(rows)} rows."
            )
        source = dict(zip(labels, rows.values(), strict=True))
    return _arranged(_from_dict(source), labels, "rewards")


def _from_table(table: data.Table, column: str) -> Entries:
    """Read a column per arm, or the columns arm and reward. Either may have a probability too."""
    named = next(filter(table.has, (column, "label")), table.columns[0])
    label, labels = table.labels(named, exact=True)
    skip, chance = [table.find(named), *table.unnamed], None
    if table.has("probability"):
        skip.append(table.find("probability"))
        chance = table.numbers("probability")
        for row in np.flatnonzero((chance < 0) | (chance > 1))[:1].tolist():
            raise InputError(f"{table.place(row, 'probability')} must be from 0 to 1.")
    if table.has("arm") or table.has("reward"):
        arm, arms = table.labels("arm")
        return Entries(labels, arms, label, arm, table.numbers("reward"), chance)
    if not (arms := [name for name in table.columns if name not in skip]):
        raise InputError(f"{table.name} needs a column of labels, and one of rewards for each arm.")
    return Entries(
        labels,
        arms,
        np.tile(label, len(arms)),
        np.arange(len(arms)).repeat(len(table)),
        np.concatenate([table.numbers(name) for name in arms]),
        None if chance is None else np.tile(chance, len(arms)),
    )


def _from_dict(source: Mapping[Any, Any]) -> Entries:
    arms: dict[Any, int] = {}
    found = [
        (place, arms.setdefault(arm, len(arms)), reward)
        for place, (label, row) in enumerate(source.items())
        for arm, cell in _items(row, f"The rewards for {label}").items()
        for reward in numbers(f"The reward of arm {arm} for {label}", cell).flatten().tolist()
    ]
    if not found:
        raise InputError(f"rewards is empty. Write it like {EXAMPLE}.")
    label, arm, reward = map(np.array, zip(*found, strict=True))
    return Entries(list(source), list(arms), label, arm, reward)


def _items(values: Any, what: str) -> Mapping[Any, Any]:
    if isinstance(values, Tensor | np.ndarray):
        values = values.tolist()
    if isinstance(values, Sequence) and not isinstance(values, str):
        return dict(enumerate(values))
    if not isinstance(values, Mapping):
        raise InputError(f"{what} must be a list or a dict, as in {EXAMPLE}, not {values!r:.60}.")
    return values


def _arranged(entries: Entries, labels: list[Any], name: str) -> Payoffs:
    """Put the entries in the order of the data's `labels`. Those of other labels are left out."""
    arms = entries.arms
    label = np.array([_place(each, labels) for each in entries.labels])[entries.label]
    used = np.flatnonzero(label >= 0)
    pair = label[used] * len(arms) + entries.arm[used]
    pairs, counts = np.unique(pair, return_counts=True)

    def described(pair: int) -> str:
        return f'the label "{labels[pair // len(arms)]}" and the arm "{arms[pair % len(arms)]}"'

    if len(pairs) < len(labels) * len(arms):
        lacking = int(np.append(pairs != np.arange(len(pairs)), True).argmax())
        raise InputError(f"There is no reward in {name} for {described(lacking)}.")
    if len(pairs) * counts.max() > MAX_CELLS:
        raise InputError(
            f"Labels times arms times the rewards that one arm can pay for one label can be up "
            f"to {MAX_CELLS:,}, and in {name} that is {len(pairs) * counts.max():,}."
        )
    order = used[pair.argsort(kind="stable")]
    filled = np.arange(counts.max()) < counts[:, None]
    chances = np.zeros(filled.shape)
    chances[filled] = 1 / counts.repeat(counts) if entries.chance is None else entries.chance[order]
    totals = chances.sum(1, keepdims=True)
    # Three times 0.33 is taken for thirds.
    for wrong in np.flatnonzero(abs(totals - 1) > 0.0101)[:1].tolist():
        raise InputError(
            f"In {name}, the probabilities for {described(wrong)} add up to "
            f"{totals[wrong, 0]:g}, not 1."
        )
    rewards = np.zeros(filled.shape)
    rewards[filled] = entries.reward[order]
    # What has no chance repeats a reward that has, so that it is not taken for a bound.
    likeliest = rewards[np.arange(len(rewards)), chances.argmax(1)][:, None]
    rewards, shape = np.where(chances > 0, rewards, likeliest), (len(labels), len(arms), -1)
    return Payoffs(
        arms,
        numbers(f"A reward in {name}", rewards, -MAX_REWARD, MAX_REWARD).reshape(shape),
        torch.from_numpy(chances / totals).reshape(shape),
    )


def _place(label: Any, labels: list[Any]) -> int:
    """Return where `label` is among `labels`, if need be in another letter case, or else -1."""
    if label in labels:
        return labels.index(label)
    texts, text = [str(each) for each in labels], str(label).strip()
    if text not in texts:
        texts, text = [each.casefold() for each in texts], text.casefold()
    return texts.index(text) if text in texts else -1
