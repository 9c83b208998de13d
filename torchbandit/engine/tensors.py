"""Find the tensors that a module holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from torchbandit.core.constants import is_constant
from torchbandit.core.declarations import Hyperparameter


def all_tensors(root: nn.Module) -> dict[str, Tensor]:
    """Return the tensor attributes of `root` and its submodules, registered or not, by path."""
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, module in root.named_modules()
        for name, value in (vars(module) | module._buffers | module._parameters).items()
        if isinstance(value, Tensor)
    }


def changing(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `tensors` without constant data, which needs no copy."""
    return {name: value for name, value in tensors.items() if not is_constant(value)}


def hyperparameters(root: nn.Module) -> dict[str, Tensor]:
    """Return those of `all_tensors` that are declared as hyperparameters."""
    return {
        f"{prefix}.{name}".lstrip("."): getattr(module, name)
        for prefix, module in root.named_modules()
        for name, declared in vars(module).get("_declared", {}).items()
        if isinstance(declared, Hyperparameter)
    }


def forms(tensors: dict[str, Tensor]) -> dict[str, tuple[torch.Size, torch.dtype]]:
    """Return the shape and type of each of `tensors`."""
    return {name: (value.shape, value.dtype) for name, value in tensors.items()}


def replace_tensor(root: nn.Module, path: str, value: Tensor) -> None:
    """Put `value` at `path`, whatever its shape. A parameter stays the same object."""
    prefix, _, name = path.rpartition(".")
    module = root.get_submodule(prefix)
    if name in module._parameters:
        getattr(module, name).data = value
    else:
        (module._buffers if name in module._buffers else vars(module))[name] = value


@contextmanager
def kept(root: nn.Module) -> Iterator[None]:
    """Afterwards, give `root` the tensors back that it has now, with the values they have now."""
    held = [
        (name, tensor, tensor._version, tensor.detach().clone())
        for name, tensor in changing(all_tensors(root)).items()
    ]
    yield
    now = all_tensors(root)
    for name, tensor, version, values in held:
        if tensor._version != version:
            tensor.detach().copy_(values)
        if now.get(name) is not tensor:
            replace_tensor(root, name, tensor)
