"""Data that a module only reads, and that is held once however many copies of it there are."""

import hashlib
from typing import Self

import torch
from torch import Tensor, nn


class Constants:
    """Named tensors that never change. Checkpoints leave them out, and trials don't copy them.

    Attributes:
        description: The first one's shape, and a digest of all values. A module that puts it in
            its `settings` is not resumed with other data.
    """

    def __init__(self, **tensors: Tensor) -> None:
        self.tensors = {name: values.contiguous() for name, values in tensors.items()}
        digest = hashlib.sha256()
        for values in self.tensors.values():
            digest.update(values.numpy().data)
        shape = " x ".join(map(str, next(iter(tensors.values())).shape))
        self.description = f"{shape} #{digest.hexdigest()[:12]}"
        self._on: dict[torch.device, dict[str, Tensor]] = {}

    def lend(self, module: nn.Module, device: torch.device | str) -> None:
        """Make the tensors attributes of `module`, with one copy on each device."""
        if (device := torch.device(device)) not in self._on:
            self._on[device] = {name: x.to(device).detach() for name, x in self.tensors.items()}
        for name, values in self._on[device].items():
            vars(values)["constant"] = True
            module.register_buffer(name, values, persistent=False)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_on": {}}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.description}>"


def is_constant(tensor: Tensor) -> bool:
    """Say whether a module has `tensor` from some `Constants`."""
    return "constant" in vars(tensor)
