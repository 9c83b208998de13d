"""Adding and removing arms, which follows from the declared axes of a module's state.

A module whose state holds the numbers of arms, or depends on the arms in a way that it does not
declare, defines `arms_changed(places)`. It is called last, with each old arm's new number or -1.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from torchbandit.core.declarations import State
from torchbandit.core.errors import InputError
from torchbandit.core.stateful import Stateful


@torch.no_grad()
def resized[Module: Stateful](module: Module, sources: Sequence[int | None]) -> Module:
    """Return a copy of `module` whose arm i is the old arm `sources[i]`, or new if that is None.

    >>> import torchbandit as tb
    >>> model = tb.models.Tabular(initial=5.0)
    >>> model.reset(tb.Problem(runs=1, arms=3))
    >>> model.value = torch.tensor([[0.0, 1.0, 2.0]])
    >>> resized(model, [0, 2, None]).value.tolist()
    [[0.0, 2.0, 5.0]]
    """
    changed, fresh = copy.deepcopy(module), copy.deepcopy(module)
    fresh.reset(module.problem)
    before = dict(_shapes(fresh))
    fresh.reset(replace(module.problem, arms=len(sources)))
    places = torch.full((module.problem.arms,), -1)
    for place, source in enumerate(sources):
        if source is not None:
            places[source] = place
    places = places.to(module.problem.device)

    optimisers = [
        value
        for part in changed.modules()
        for value in vars(part).values()
        if isinstance(value, torch.optim.Optimizer)
    ]
    parts = [p for p in changed.modules() if isinstance(p, Stateful) and "problem" in vars(p)]
    for part in parts:
        _resize(part, places, len(sources), optimisers)
    for part in parts:
        if hasattr(part, "arms_changed"):
            part.arms_changed(places)  # type: ignore[operator]

    found = dict(_shapes(changed))
    for name, shape in _shapes(fresh):
        if shape not in (before.get(name), found.get(name)):
            raise InputError(
                f"The arms of this {type(module).__name__} cannot change: {name} depends on their "
                'number, but is not declared with tb.state and an "arms" axis.'
            )
    return changed


def _resize(
    part: Stateful, places: Tensor, arms: int, optimisers: list[torch.optim.Optimizer]
) -> None:
    states = {name: how for name, how in part._declared.items() if isinstance(how, State)}
    # Shared state that never left its first value is a constant of the problem, such as a rate.
    constants = {
        name
        for name, how in states.items()
        if not {"runs", "arms"} & {*how.axes}
        and torch.equal(getattr(part, name), part._first_value(name, how))
    }
    part.problem = replace(part.problem, arms=arms)
    for name, how in states.items():
        if name in constants:
            part._replace(name, part._first_value(name, how))
        elif axes := [axis for axis, kind in enumerate(how.axes) if kind == "arms"]:
            old, first = getattr(part, name), part._first_value(name, how)
            for moments in (optimiser.state.get(old, {}) for optimiser in optimisers):
                for key, values in moments.items():
                    if isinstance(values, Tensor) and values.shape == old.shape:
                        moments[key] = _moved(values, values.new_zeros(first.shape), axes, places)
            part._replace(name, _moved(old, first, axes, places))


def _moved(old: Tensor, new: Tensor, axes: list[int], places: Tensor) -> Tensor:
    """Write what `old` holds for the arms that stay into `new`, and return that."""
    (staying,) = torch.nonzero(places >= 0, as_tuple=True)
    front = list(range(len(axes)))
    sources = torch.meshgrid(*[staying] * len(axes), indexing="ij")
    targets = tuple(places[source] for source in sources)
    new.movedim(axes, front)[targets] = old.movedim(axes, front)[sources]
    return new


def _shapes(root: nn.Module) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the name and shape of each tensor, array and list that the modules hold."""
    for path, part in root.named_modules():
        for name, value in (vars(part) | part._buffers | part._parameters).items():
            if isinstance(value, Tensor | np.ndarray | list):
                shape = (len(value),) if isinstance(value, list) else tuple(value.shape)
                yield f"{path}.{name}".lstrip("."), shape
