"""Each run's own networks: their weights, their outputs, and a step of training."""

from dataclasses import asdict

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchbandit.core.declarations import Axis, state
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random
from torchbandit.core.stateful import Stateful
from torchbandit.models.neural.body import Body, Factory, Perceptron, name_of
from torchbandit.models.neural.host import require_room, runs_where
from torchbandit.models.neural.inputs import input_size
from torchbandit.models.neural.optimizer import Maker, Optimizer

# Gradients and other passing copies of the weights.
COPIES = 3
USUAL_WIDTH = 256
# Without this push, a weight that nothing but decay moves would sink into subnormal numbers, with
# its optimiser's state, and slow many processors down.
JITTER = 1e-14


class Networks(Stateful):
    """For each run, `members` networks f(x, a) = h_a · φ(x) with their optimiser's state.

    φ is what the factory's module puts out, with a 1 added. Each arm has a head h_a of its own,
    which starts at 0, so arms can come and go. Arms with features also share a head, which is
    added to their own. A run draws the first weights of φ at its first update.
    """

    compiles = False
    weights: Tensor

    def __init__(self, factory: Factory, optimizer: str | Maker, members: int = 1) -> None:
        super().__init__()
        self.factory, self.optimizer, self.members = factory, Optimizer(optimizer), members

    def description(self) -> dict[str, str | int]:
        """Return the options that the owner reports as its settings."""
        if isinstance(self.factory, Perceptron):
            return asdict(self.factory) | {"optimizer": self.optimizer.name}
        return {"network": name_of(self.factory), "optimizer": self.optimizer.name}

    def values(self, rows: int) -> int:
        """Guess how many numbers a run's widest layer has for so many `rows`."""
        hidden = self.factory.hidden if isinstance(self.factory, Perceptron) else USUAL_WIDTH
        return rows * self.members * hidden

    def reset(self, problem: Problem) -> None:
        if isinstance(self.factory, Perceptron):  # Even one of these may be too large to build.
            self._require_room(problem, self.factory.weights(input_size(problem)))
        self.body = body = Body(self.factory, input_size(problem), problem.device)
        (trained, frozen), members, self.size = body.first, self.members, body.outputs + 1
        self._require_room(problem, len(trained) + len(frozen) + problem.arms * self.size)

        vars(self).pop("problem", None)  # Nothing is to be created in the last problem's sizes.
        self.frozen = state(frozen, "runs", members, len(frozen), dtype=torch.float32)
        self.started = state(False, "runs", dtype=torch.bool)
        self._learned: list[str] = []
        self._learn("weights", trained, "runs", members, len(trained))
        self._learn("heads", 0.0, "runs", members, "arms", self.size)
        if problem.arm_features:
            self._learn("shared", 0.0, "runs", members, 1, self.size)
        super().reset(problem)

    def forward(self, inputs: Tensor, learned: dict[str, Tensor] | None = None) -> Tensor:
        """Return f of the rows of `inputs.of_arms`: `(runs, members, decisions, arms)`."""
        embedded = self.embed(inputs, learned["weights"] if learned else None)
        return self.per_arm(embedded, self.head(learned))

    def start(self, random: Random, active: Tensor) -> None:
        """Draw the first weights of the `active` runs that have none yet."""
        luck = random.set_aside(self.members)
        if runs := runs_where(active & ~self.started):
            seeds = (luck.uniform(self.members) * 2**53).long().tolist()
            for run in runs:
                for member, seed in enumerate(seeds[run]):
                    self.weights[run, member], self.frozen[run, member] = self.body.drawn(seed)
            self.started |= active

    def learned(self) -> dict[str, Tensor]:
        """Return the tensors that training changes, ready for autograd."""
        return {name: getattr(self, name).detach().requires_grad_() for name in self._learned}

    def embed(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return φ of `(runs, rows, inputs)`: `(runs, members, size, rows)`."""
        weights = self.weights if weights is None else weights
        each = inputs.repeat_interleave(self.members, 0) if self.members > 1 else inputs
        embedded = self.body(weights.flatten(0, 1), self.frozen.flatten(0, 1), each)
        # With a column for each row of inputs, no gradient has to be transposed.
        return pad(embedded.mT, (0, 0, 0, 1), value=1.0).unflatten(0, (-1, self.members))

    def head(self, learned: dict[str, Tensor] | None = None) -> Tensor:
        """Return each arm's h, `(runs, members, arms, size)`."""
        tensors = learned or {name: getattr(self, name) for name in self._learned}
        return tensors["heads"] + tensors["shared"] if "shared" in tensors else tensors["heads"]

    def per_arm(self, embedded: Tensor, vectors: Tensor) -> Tensor:
        """Multiply φ by a vector for each arm, in the shapes of `forward`."""
        if not self.problem.arm_features:
            return (vectors @ embedded).mT
        return (embedded.mT.unflatten(2, (-1, self.problem.arms)) * vectors[:, :, None]).sum(-1)

    def gradients(self, inputs: Tensor, heads: Tensor) -> Tensor:
        """Return the first member's ∇ h·φ(x) for each row's x and h: `(runs, rows, weights)`."""
        return self.body.gradients(self.weights[:, 0], self.frozen[:, 0], inputs, heads[..., :-1])

    def descend(
        self,
        loss: Tensor,
        shares: Tensor,
        learned: dict[str, Tensor],
        lr: Tensor,
        active: Tensor,
        decay: Tensor | None = None,
    ) -> None:
        """Step against the gradient of Σ `shares` `loss` + `decay` |weights|² / 2 if `active`."""
        # Runs do not interact, so the gradient of the sum holds each run's own gradient.
        found = torch.autograd.grad(loss, list(learned.values()), shares, materialize_grads=True)
        weights = [getattr(self, name) for name in learned]
        gradients = [part.contiguous() for part in found]
        for gradient, own in zip(gradients, weights, strict=True):
            gradient.add_(own.sign(), alpha=JITTER)
            if decay is not None:
                gradient.addcmul_(own, decay.view(-1, *[1] * (own.ndim - 1)))
        kinds = [*self.optimizer.per_weight, *self.optimizer.per_run]
        states = [{kind: getattr(self, f"{name}_{kind}") for kind in kinds} for name in learned]
        self.optimizer(weights, gradients, states, lr.expand(active.shape), active)

    def _require_room(self, problem: Problem, weights: int) -> None:
        copies = self.members * (1 + COPIES + len(self.optimizer.per_weight))
        require_room(problem, "The network", 4 * weights * copies, "a smaller network")

    def _learn(self, name: str, initial: Tensor | float, *axes: Axis) -> None:
        """Declare a tensor that is trained, and the optimiser's state for it."""
        self._learned.append(name)
        setattr(self, name, state(initial, *axes, dtype=torch.float32))
        for kind, first in self.optimizer.per_weight.items():
            setattr(self, f"{name}_{kind}", state(first, *axes, dtype=torch.float32))
        for kind, first in self.optimizer.per_run.items():
            setattr(self, f"{name}_{kind}", state(first, "runs", dtype=torch.float32))
