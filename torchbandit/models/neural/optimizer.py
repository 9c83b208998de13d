"""A torch optimiser for many runs, each with its own state, step count and learning rate."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.errors import InputError, one_of
from torchbandit.models.neural.body import name_of
from torchbandit.models.neural.host import runs_where

# Takes a list of parameter groups.
Maker = Callable[..., torch.optim.Optimizer]

NAMES = ("Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop", "SGD")
# What these hold before the first step. All other state is as a step without a gradient leaves it.
BEFORE_FIRST_STEP = {"step": 0.0, "mu_product": 1.0}


class Optimizer:
    """Steps weights whose first axis is the runs. It keeps nothing from one step to the next.

    Args:
        optimizer: One of `NAMES`, or a class or function that makes a `torch.optim.Optimizer`.

    Attributes:
        per_weight, per_run: The first values of its state, by name.
    """

    def __init__(self, optimizer: str | Maker) -> None:
        self.make = _maker(optimizer)
        self.name = name = name_of(self.make)
        try:
            self.per_weight, self.per_run = self._first_state()
            independent = self._keeps_runs_apart()
        except Exception as error:  # A user's optimiser can raise anything.
            raise InputError(f"The optimizer {name} cannot be used: {error}") from error
        if not independent:
            raise InputError(
                f"The optimizer {name} cannot train runs side by side. That takes one that treats "
                f"each weight on its own, as these do: {', '.join(NAMES)}."
            )

    def __call__(
        self,
        weights: Sequence[Tensor],
        gradients: Sequence[Tensor],
        states: Sequence[Mapping[str, Tensor]],
        lr: Tensor,
        active: Tensor,
    ) -> None:
        """Change `weights` and their `states` in place, in the runs that are `active`.

        `lr`, `active` and the state that is `per_run` are columns, `(runs, 1)`.
        """
        # To torch, a rate and a step count are single numbers. So each stretch of runs that agree
        # in them is a parameter group: as a rule, one for each setting of a sweep.
        counters = [state[name] for state in states for name in self.per_run]
        key = torch.cat([lr, active, *counters], 1)
        cuts = pad((key[1:] != key[:-1]).any(1, keepdim=True), (0, 0, 1, 1), value=True)
        ends = zip(runs_where(cuts[:-1] & active), runs_where(cuts[1:] & active), strict=True)
        stretches = [slice(first, last + 1) for first, last in ends]
        if not stretches:
            return
        groups: list[dict[str, Any]] = [
            {"params": [each[runs] for each in weights], "lr": lr[runs.start, 0].float()}
            for runs in stretches
        ]
        optimizer = self.make(groups)
        for runs, group in zip(stretches, groups, strict=True):
            for part, gradient, state in zip(group["params"], gradients, states, strict=True):
                part.grad = gradient[runs]
                optimizer.state[part] = {name: state[name][runs] for name in self.per_weight} | {
                    name: state[name][runs.start, 0] for name in self.per_run
                }
        optimizer.step()
        for counter, runs in product(counters, stretches):
            counter[runs].fill_(counter[runs.start, 0].clone())

    def _first_state(self) -> tuple[dict[str, float], dict[str, float]]:
        weights = torch.zeros(2, 3)
        weights.grad = torch.zeros(2, 3)
        optimizer = self.make([{"params": [weights]}])
        optimizer.step()
        state = {name: torch.as_tensor(value) for name, value in optimizer.state[weights].items()}
        first = {name: BEFORE_FIRST_STEP.get(name, state[name].mean().item()) for name in state}
        per_run = {name: first[name] for name in state if state[name].ndim == 0}
        return {name: first[name] for name in state if name not in per_run}, per_run

    def _keeps_runs_apart(self) -> bool:
        """Say whether two runs side by side come to what each does with a plain optimiser."""
        gradients = torch.arange(24.0).view(4, 2, 3).sin() * torch.tensor([[1.0], [5.0]])
        together, alone = torch.ones(2, 3), [torch.ones(3), torch.ones(3)]
        state = {name: torch.full((2, 3), first) for name, first in self.per_weight.items()}
        state |= {name: torch.full((2, 1), first) for name, first in self.per_run.items()}
        plain = self.make([{"params": alone, "lr": 0.125}])
        for gradient in gradients:
            alone[0].grad, alone[1].grad = gradient.clone()
            plain.step()
            lr, active = torch.full((2, 1), 0.125), torch.ones(2, 1, dtype=torch.bool)
            self([together], [gradient], [state], lr, active)
        return together.allclose(torch.stack(alone), 1e-5, 1e-6)


def _maker(optimizer: Any) -> Maker:
    if callable(optimizer):
        return optimizer
    known = {name.lower(): name for name in NAMES}
    name = one_of("optimizer", known.get(str(optimizer).lower(), optimizer), NAMES)
    kind = getattr(torch.optim, name)
    # Adagrad's fused step is not there for every device.
    fused = "fused" in inspect.signature(kind).parameters and name != "Adagrad"
    return partial(kind, fused=True) if fused else kind
