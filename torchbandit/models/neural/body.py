"""A user's `nn.Module`, called with many sets of weights at once."""

import copy
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from torchbandit.core.errors import InputError, whole_number

# Takes the number of inputs, and returns a module from `(rows, inputs)` to `(rows, outputs)`.
Factory = Callable[[int], nn.Module]
Shapes = dict[str, torch.Size]

MAX_HIDDEN = 10**4
MAX_LAYERS = 100
# Layers draw their first weights from torch's global generator, which all threads share.
_generator_lock = threading.RLock()


@dataclass(frozen=True)
class Perceptron:
    """The default factory: so many `layers` of `hidden` rectified linear units."""

    hidden: int
    layers: int

    def __call__(self, inputs: int) -> nn.Module:
        pairs = pairwise([inputs, *[self.hidden] * self.layers])
        return nn.Sequential(*(part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())))

    def side_by_side(self, tensors: Sequence[Tensor], rows: Tensor) -> Tensor:
        """Do what `vmap` does with such modules, in half the time."""
        columns = rows.mT
        for weight, bias in zip(tensors[::2], tensors[1::2], strict=True):
            weight = weight.view(len(rows), self.hidden, -1)
            columns = torch.baddbmm(bias[..., None], weight, columns).relu_()
        return columns.mT

    def weights(self, inputs: int) -> int:
        """Return how many weights a network for so many `inputs` has."""
        return self.hidden * (inputs + 1 + (self.layers - 1) * (self.hidden + 1))


def name_of(maker: Callable[..., Any]) -> str:
    """Return the name of a class or function, also behind a `partial`."""
    maker = getattr(maker, "func", maker)
    return getattr(maker, "__name__", type(maker).__name__)


def chosen_factory(network: Any, hidden: int, layers: int) -> Factory:
    """Read a `network` option: None is a `Perceptron`."""
    hidden = whole_number("hidden", hidden, high=MAX_HIDDEN)
    layers = whole_number("layers", layers, high=MAX_LAYERS)
    if network is None:
        return Perceptron(hidden, layers)
    if isinstance(network, nn.Module) or not callable(network):
        found = f"a {type(network).__name__}" if callable(network) else repr(network)
        raise InputError(
            "network must be a class or function that takes the number of inputs and returns a "
            f"new nn.Module, since each run needs its own, and not {found}."
        )
    return network


class Body:
    """What all networks from one factory have in common. Their weights are held elsewhere.

    Attributes:
        trained: The shapes of the parameters that learn, by name.
        frozen: Those of the other tensors that the factory draws at random.
        outputs: How many numbers a network makes of a row.
    """

    def __init__(self, factory: Factory, inputs: int, device: torch.device | str) -> None:
        self.factory, self.inputs = factory, inputs
        self.module = copy.deepcopy(self._built(0)).float()
        own, others = _tensors(self.module), _tensors(self._built(1))
        self.trained = {name: value.shape for name, value in own.items() if value.requires_grad}
        self.frozen = {
            name: value.shape
            for name, value in own.items()
            if value.is_floating_point()
            and not (value.requires_grad or value.equal(others[name].float()))
        }
        self.first = self._flat(self.module)
        self.outputs = self._try_out()
        self.module.to(device)

    def __call__(self, trained: Tensor, frozen: Tensor, inputs: Tensor) -> Tensor:
        """Take `(networks, rows, inputs)` to `(networks, rows, outputs)`."""
        if isinstance(self.factory, Perceptron):
            sizes = [shape.numel() for shape in self.trained.values()]
            return self.factory.side_by_side(trained.split_with_sizes(sizes, 1), inputs)
        return vmap(self._one)(trained, frozen, inputs)

    def gradients(self, trained: Tensor, frozen: Tensor, inputs: Tensor, along: Tensor) -> Tensor:
        """Return the gradient of each row's outputs times `along`: `(networks, rows, trained)`."""

        def score(trained: Tensor, frozen: Tensor, row: Tensor, along: Tensor) -> Tensor:
            return (self._one(trained, frozen, row[None]) * along).sum()

        return vmap(vmap(grad(score), (None, None, 0, 0)))(trained, frozen, inputs, along)

    def drawn(self, seed: int) -> tuple[Tensor, Tensor]:
        """Return the trained and the frozen weights of a new network, each as a vector."""
        return self._flat(self._built(seed))

    def _one(self, trained: Tensor, frozen: Tensor, rows: Tensor) -> Tensor:
        tensors = _split(trained, self.trained) | _split(frozen, self.frozen)
        return functional_call(self.module, tensors, (rows,))

    def _built(self, seed: int) -> nn.Module:
        name = name_of(self.factory)
        with _generator_lock, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                module = self.factory(self.inputs)
                if not isinstance(module, nn.Module):
                    raise TypeError(f"it returned {module!r}")
                if any(map(nn.parameter.is_lazy, module.parameters())):
                    module(torch.zeros(2, self.inputs))
            except (TypeError, RuntimeError) as error:
                raise InputError(
                    f"{name}({self.inputs}) must return an nn.Module for so many inputs: {error}"
                ) from error
        return module

    def _flat(self, module: nn.Module) -> tuple[Tensor, Tensor]:
        tensors = _tensors(module)
        trained, frozen = (
            torch.cat([torch.empty(0), *(tensors[name].detach().cpu().flatten() for name in names)])
            for names in (self.trained, self.frozen)
        )
        return trained.float(), frozen.float()

    @torch.enable_grad()
    def _try_out(self) -> int:
        """Return the number of outputs, or name the layer that cannot be trained side by side."""
        rows = torch.randn(2, 3, self.inputs, generator=torch.Generator().manual_seed(0))
        rows[1, 0] = rows[0, 0]
        trained, frozen = (weights.repeat(2, 1) for weights in self.first)
        trial, running = copy.deepcopy(self), [_named("", self.module)]
        for path, layer in trial.module.named_modules():
            _refuse_known(path, layer)
            layer.register_forward_pre_hook(partial(_entered, running, _named(path, layer)))
            layer.register_forward_hook(partial(_left, running))
        try:
            with warnings.catch_warnings(action="ignore"):
                outputs = trial(trained.requires_grad_(), frozen, rows)
                if isinstance(outputs, Tensor) and outputs.requires_grad:
                    outputs.sum().backward()
        except Exception as error:  # A user's layer can raise anything.
            raise InputError(
                f"{running[-1]} cannot be run for many networks at once, on rows of "
                f"{self.inputs} inputs: {str(error).splitlines()[0]}"
            ) from error
        if not isinstance(outputs, Tensor) or outputs.shape[:-1] != (2, 3) or not outputs.numel():
            found = tuple(outputs.shape[1:]) if isinstance(outputs, Tensor) else type(outputs)
            raise InputError(
                f"{running[0]} must turn (3, {self.inputs}) into (3, outputs), and not {found}."
            )
        if not outputs[0, 0].allclose(outputs[1, 0], 1e-3, 1e-5):
            raise InputError(f"{running[0]} gives a row NaN, or an output that others change.")
        return outputs.shape[-1]


def _refuse_known(path: str, layer: nn.Module) -> None:
    """Refuse the two usual obstacles, with better advice than torch's own errors give."""
    if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
        reason = "it mixes the rows of a batch. Use LayerNorm or GroupNorm"
    elif isinstance(layer, nn.modules.dropout._DropoutNd) and layer.training and layer.p:
        reason = "it draws from torch's global generator. Leave it out"
    else:
        return
    raise InputError(f"{_named(path, layer)} cannot be run for many networks at once: {reason}.")


def _named(path: str, layer: nn.Module) -> str:
    kind = type(layer).__name__
    return f"The network's layer {path} ({kind})" if path else f"The network ({kind})"


def _entered(running: list[str], name: str, *_: Any) -> None:
    running.append(name)


def _left(running: list[str], *_: Any) -> None:
    running.pop()


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _split(flat: Tensor, shapes: Shapes) -> dict[str, Tensor]:
    parts = flat.split([shape.numel() for shape in shapes.values()]) if shapes else ()
    return {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
