"""The base of policies, models and environments: a module whose state is declared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from torchbandit.core.arms import arranged
from torchbandit.core.declarations import Hyperparameter, State
from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem


@dataclass(frozen=True, eq=False)
class Arguments:
    """What a module's constructor was given. Copies of the module share it."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Stateful(nn.Module):
    """A module that is built from hyperparameters, and gets its sizes from `reset`.

    Attributes:
        only_for_updates: A promise that choices never read the state of this module or its parts.
            Compiled code with `update_every` then need not copy it.
        compiles: False keeps every simulation with this module eager, with no attempt to compile.
    """

    only_for_updates = False
    compiles = True
    problem: Problem
    _arguments: Arguments

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A sweep builds the module again, with some of these changed.
        module = super().__new__(cls)
        vars(module)["_arguments"] = Arguments(args, kwargs)
        return module

    def __init__(self) -> None:
        super().__init__()
        self._declared: dict[str, Hyperparameter | State] = {}

    def reset(self, problem: Problem) -> None:
        """Give all declared state its first value, here and in every submodule."""
        self.problem = problem
        for name, values in (self._buffers | self._parameters).items():
            if values is not None and (moved := values.to(problem.device)) is not values:
                self._replace(name, moved.detach())
        for name, declared in self._declared.items():
            if isinstance(declared, Hyperparameter):
                _check_runs(name, getattr(self, name), problem.runs)
            else:
                self._replace(name, self._first_value(name, declared))
        for child in self.children():
            _reset_below(child, problem)

    def restart(self, runs: Tensor, arms: Tensor | None = None) -> None:
        """Give state its first value again in some `runs`, a `(runs, 1)` mask; also in submodules.

        With `arms`, a `(runs, arms)` mask, only the state of those arms in those runs is affected.
        """
        for name, declared in self._declared.items():
            if isinstance(declared, State) and declared.axes[:1] == ("runs",):
                old = getattr(self, name).detach()
                mask = runs.reshape(-1, *[1] * (old.ndim - 1))
                if arms is not None and "arms" not in declared.axes:
                    continue
                for axis in (n for n, kind in enumerate(declared.axes) if kind == "arms"):
                    shape = [size if n in (0, axis) else 1 for n, size in enumerate(old.shape)]
                    mask = mask if arms is None else mask & arms.reshape(shape)
                self._assign(name, self._initial(name, declared).where(mask, old))
        for child in nearest_below(self, Stateful):
            if "problem" in vars(child):
                child.restart(runs, arms)

    def breadth(self, arms: int) -> int:
        """Return how many values per arm a step's largest temporary tensor has. Blocks shrink."""
        return 1

    def per_run_hyperparameters(self) -> Iterator[tuple[nn.Module, str, Tensor]]:
        """Yield the module, name and values of each hyperparameter with a value per run."""
        for module in self.modules():
            for name, declared in vars(module).get("_declared", {}).items():
                if isinstance(declared, Hyperparameter) and len(getattr(module, name)) > 1:
                    yield module, name, getattr(module, name)

    def select_runs(self, runs: Tensor, of: int) -> None:
        """Keep the hyperparameters of the given `runs` out of `of`. Call `reset` afterwards."""
        for module, name, values in self.per_run_hyperparameters():
            _check_runs(name, values, of)
            module._buffers[name] = values[runs.to(values.device)]

    def settings(self) -> dict[str, Any]:
        """Return the hyperparameters and plain options of this module, without its submodules."""
        options = {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, str | int | float) and name != "training" and name[0] != "_"
        }
        hyperparameters = {
            name: getattr(self, name).squeeze().tolist()
            for name, declared in self._declared.items()
            if isinstance(declared, Hyperparameter)
        }
        return hyperparameters | options

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Hyperparameter | State):
            self._declare(name, value)
            return
        declared = vars(self).get("_declared", {}).get(name)
        if declared is None:
            super().__setattr__(name, value)
        elif value is getattr(self, name):
            return  # changed in place, as by +=
        elif isinstance(declared, Hyperparameter):
            self._buffers[name] = declared.column(name, value).to(getattr(self, name).device)
        else:
            self._assign(name, value)

    def _declare(self, name: str, declared: Hyperparameter | State) -> None:
        if "_declared" not in vars(self):
            raise InputError(f"{type(self).__name__}.__init__ must call super().__init__() first.")
        if isinstance(declared, Hyperparameter):
            self.register_buffer(name, declared.column(name, declared.value))
            declared = replace(declared, value=None)
        elif declared.parameter:
            self.register_parameter(name, nn.Parameter(torch.empty(0, dtype=declared.dtype)))
        else:
            self.register_buffer(name, torch.empty(0, dtype=declared.dtype))
        self._declared[name] = declared
        if "problem" not in vars(self):
            return
        if isinstance(declared, State):
            self._replace(name, self._first_value(name, declared))
        else:
            self._replace(name, getattr(self, name).to(self.problem.device))

    def _replace(self, name: str, values: Tensor) -> None:
        """Give a buffer or parameter new values, of any shape and on any device."""
        parameter = self._parameters.get(name)
        if parameter is None:
            self._buffers[name] = values
            return
        try:
            # The parameter stays the same object, so an optimiser that holds it keeps working.
            parameter.data, parameter.grad = values, None
        except RuntimeError:
            # Torch allows that between the CPU and a GPU, but not with the meta device.
            self._parameters[name] = nn.Parameter(values, parameter.requires_grad)

    def _assign(self, name: str, value: Tensor) -> None:
        """Replace declared state, which keeps its shape and type and holds no autograd graph."""
        old = getattr(self, name)
        if not isinstance(value, Tensor) or value.shape != old.shape:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise InputError(
                f"{type(self).__name__}.{name} has shape {tuple(old.shape)} and cannot be given "
                f"{found}. A value per run, such as a reward, is a column: (runs, 1)."
            )
        with torch.no_grad():
            if name in self._parameters:
                old.copy_(value)
            else:
                self._buffers[name] = torch.empty_like(old).copy_(value)

    def _first_value(self, name: str, declared: State) -> Tensor:
        values = self._initial(name, declared)
        # A constant of the problem, such as a horizon, can differ by run.
        if not declared.axes and values.shape == (self.problem.runs, 1):
            return values.clone()
        try:
            return arranged(values.expand(declared.shape(self.problem)))
        except RuntimeError as error:
            raise InputError(f"Cannot create {type(self).__name__}.{name}: {error}") from None

    def _initial(self, name: str, declared: State) -> Tensor:
        """Return the first value, in a shape that broadcasts."""
        initial, shape = declared.initial, declared.shape(self.problem)
        failure = f"Cannot create {type(self).__name__}.{name}"
        if isinstance(initial, str):
            column = getattr(self, initial, None)
            if not isinstance(column, Tensor):
                raise InputError(f"{failure}: there is no hyperparameter {initial!r}.")
            if column.numel() > 1 and declared.axes[:1] != ("runs",):
                raise InputError(
                    f"{failure}: {name} is shared by all runs, so {initial} must be one number."
                )
            initial = column.reshape([1 if axis else -1 for axis in range(len(shape))])
        elif callable(initial):
            initial = initial(self.problem)
        if isinstance(initial, int | float):  # Unlike a copy from the host, this does not wait.
            return torch.full((), initial, dtype=declared.dtype, device=self.problem.device)
        return torch.as_tensor(initial, dtype=declared.dtype, device=self.problem.device)


def nearest_below[Kind: nn.Module](module: nn.Module, kind: type[Kind]) -> Iterator[Kind]:
    """Yield the nearest parts of a `kind`, looking through containers such as `nn.ModuleList`."""
    for child in module.children():
        yield from [child] if isinstance(child, kind) else nearest_below(child, kind)


def _reset_below(module: nn.Module, problem: Problem) -> None:
    if isinstance(module, Stateful):
        module.reset(problem)
        return
    module.to(problem.device)
    for child in module.children():
        _reset_below(child, problem)


def _check_runs(name: str, values: Tensor, runs: int) -> None:
    if len(values) not in (1, runs):
        raise InputError(
            f"{name} has {len(values)} values for {runs} runs. Give one number, or one per run."
        )
