"""Which arms a log has, and which column belongs to which arm."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.problem import MAX_ARMS
from torchbandit.data import Table

# For each setting with a value per arm: the names of its columns, and how many values they hold.
PerArm = Mapping[str, tuple[Sequence[str], int]]


def arm_labels(
    table: Table, column: str, arms: int | Sequence[Any] | None, per_arm: PerArm
) -> tuple[np.ndarray, list[Any], dict[str, list[int]]]:
    """Return each row's arm, the labels of all arms, and where each of `per_arm` has each arm."""
    listed = isinstance(arms, Iterable) and not isinstance(arms, str)
    try:
        codes, seen = table.labels(column, exact=listed)
    except InputError as error:
        advice = "the column under categories", "all arms, as in arms=[a,b]"
        raise InputError(str(error).replace(*advice)) from None
    if isinstance(arms, Iterable) and listed:
        labels, in_order = [getattr(arm, "item", lambda arm=arm: arm)() for arm in arms], True
    else:
        sizes = [size for _, size in per_arm.values()]
        count = (
            max([len(seen), *sizes]) if arms is None else whole_number("arms", arms, 1, MAX_ARMS)
        )
        if count < len(seen):
            raise InputError(f"{table.name} has {len(seen):,} arms, more than arms={count}.")
        labels, in_order = _completed(seen, count)
    places = _places(seen, labels)
    if -1 in places:
        stranger = places.index(-1)
        place = table.place(int((codes == stranger).argmax()), column)
        raise InputError(f"{place}: {seen[stranger]} is not among the given arms.")
    columns = {
        setting: _columns(setting, names, size, labels, in_order)
        for setting, (names, size) in per_arm.items()
    }
    return np.array(places, np.int64)[codes], labels, columns


def _completed(seen: list[Any], count: int) -> tuple[list[Any], bool]:
    """Add the arms that the log never shows. Say too whether a user would list them so."""
    numbered = all(isinstance(label, int | float) for label in seen)
    if count == len(seen):
        return seen, numbered
    whole = all(isinstance(label, int) for label in seen)
    firsts = [n for n in (0, 1) if whole and n <= seen[0] and seen[-1] < n + count]
    if firsts:
        return list(range(firsts[0], firsts[0] + count)), len(firsts) == 1
    return [*seen, *(f"(unseen {n + 1})" for n in range(count - len(seen)))], False


def _places(seen: list[Any], labels: list[Any]) -> list[int]:
    """Return the place in `labels` of each that was `seen`, or -1. Letter case only breaks ties."""
    exact = {_text(label): place for place, label in enumerate(labels)}
    if len(exact) < len(labels) or not labels:
        raise InputError(f"arms must name each arm once, not {labels!r:.200}.")
    loose = {text.casefold(): place for text, place in exact.items()}
    return [exact.get(text, loose.get(text.casefold(), -1)) for text in map(_text, seen)]


def _text(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def _columns(
    setting: str, names: Sequence[str], size: int, labels: list[Any], in_order: bool
) -> list[int]:
    """Match columns to arms by their names, such as p_red and p_blue, or else by their order."""
    if size != len(labels):
        raise InputError(f"{setting} needs a value for each of {len(labels):,} arms, not {size:,}.")
    words = [set(_spans(name)) for name in names]
    matches = [
        [place for place, own in enumerate(words) if " ".join(_words(_text(label))) in own]
        for label in labels
    ]
    if all(len(found) == 1 for found in matches) and len({m[0] for m in matches}) == size:
        return [place for [place] in matches]
    if not in_order:
        raise InputError(
            f"It is not clear which value of {setting} belongs to which arm. List all arms in "
            "their order, as in arms=[red,blue] or arms=[1,2,3]."
        )
    return list(range(size))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.casefold())


def _spans(name: str) -> list[str]:
    """Return the beginnings and ends of `name`, in whole words."""
    words = _words(name)
    return [" ".join(part) for n in range(len(words)) for part in (words[: n + 1], words[n:])]
