"""When feedback reaches the policy: at once, or late and in batches.

The reward of step t is known after the decision of step t + `delay`. After each step that is a
multiple of `update_every`, the policy learns from all that has become known, oldest first.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from torchbandit.core.arms import arranged
from torchbandit.core.choices import Choice
from torchbandit.core.errors import CompileError, InputError
from torchbandit.core.messages import PART_AXES, Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.core.random import Random
from torchbandit.engine.setup import Setup
from torchbandit.engine.tensors import all_tensors, forms, hyperparameters


class Delivery(nn.Module):
    """Hands each feedback over at once."""

    def acting(self, policy: Policy) -> Policy:
        """Return the policy as it stands when it chooses."""
        return policy

    def choose(self, policy: Policy, observation: Observation) -> Choice:
        return policy(observation)

    def send(self, policy: Policy, feedback: Feedback, number: int) -> None:
        policy.update(feedback)


def delivery(
    setup: Setup, policy: Policy, observe: Callable[[], Observation], compiled: bool
) -> Delivery:
    """Return what `setup` asks for. `observe` shows what the observations look like."""
    if (setup.delay, setup.update_every) == (0, 1):
        return Delivery()
    return (_Masked if compiled else _Waiting)(setup, policy, observe())


class _Ring(nn.Module):
    """The feedback of the last `size` steps, as `(runs, size, ...)` buffers."""

    def __init__(self, size: int, policy: Policy, observation: Observation) -> None:
        super().__init__()
        self.size, problem = size, policy.problem
        number = torch.zeros(problem.runs, 1, dtype=torch.float64, device=problem.device)
        propensity = number if policy.needs_propensities else None
        for name, value in _parts(observation, number.long(), number, propensity).items():
            rest = () if name in COLUMNS else value.shape[1:]
            shape = (problem.runs, size, *rest)
            self.register_buffer(name, arranged(value.new_zeros(()).expand(shape)))

    def store(self, feedback: Feedback) -> None:
        parts = _parts(feedback.observation, feedback.arm, feedback.reward, feedback.propensity)
        if parts.keys() != self._buffers.keys():
            raise InputError(
                "With delay or update_every, either every observation has a context or none "
                "does, and the same holds for its available arms."
            )
        for name, value in parts.items():
            ring = self.get_buffer(name)
            index = self._index(ring, feedback.observation.step)
            ring.scatter_(1, index, (value if name in COLUMNS else value[:, None]).expand_as(index))

    def fetch(self, step: Tensor, newest: Feedback) -> Feedback:
        parts = {
            name: ring.gather(1, self._index(ring, step)) for name, ring in self.named_buffers()
        }
        seen = {name: value[:, 0] for name, value in parts.items() if name not in COLUMNS}
        return Feedback(
            Observation(step, **seen),
            parts["arm"],
            parts["reward"],
            Random(newest.random.keys, step),
            parts.get("propensity"),
            newest.weight,
        )

    def _index(self, ring: Tensor, step: Tensor) -> Tensor:
        return (step % self.size).expand(len(ring), 1, *ring.shape[2:])


COLUMNS = ("arm", "reward", "propensity")


def _parts(observation: Observation, *columns: Tensor | None) -> dict[str, Tensor]:
    parts = dict(zip(COLUMNS, columns, strict=True))
    for name, value in observation.parts().items():
        parts[name] = value[None] if value.ndim < PART_AXES[name] else value
    return {name: value for name, value in parts.items() if value is not None}


class _Waiting(Delivery):
    """Holds feedback until it is due. This serves any policy, wherever it keeps its state."""

    def __init__(self, setup: Setup, policy: Policy, observation: Observation) -> None:
        super().__init__()
        self.delay, self.every = setup.delay, setup.update_every
        self.ring = _Ring(min(self.delay + self.every, setup.steps), policy, observation)

    def send(self, policy: Policy, feedback: Feedback, number: int) -> None:
        self.ring.store(feedback)
        if number % self.every == 0:
            for age in reversed(range(self.delay, min(self.delay + self.every, number))):
                policy.update(self.ring.fetch(feedback.observation.step - age, feedback))


class _Masked(Delivery):
    """Does the same without a branch, which compiled code cannot take.

    The policy learns at every step, and is put back while no reward has arrived yet. Choices come
    from a copy, which catches up with it at the end of each batch.
    """

    every: Tensor

    def __init__(self, setup: Setup, policy: Policy, observation: Observation) -> None:
        super().__init__()
        self.delay = min(setup.delay, setup.steps)
        self.ring = _Ring(self.delay + 1, policy, observation) if self.delay else None
        self.actor = copy.deepcopy(policy) if setup.update_every > 1 else None
        self.register_buffer("every", torch.tensor(setup.update_every, device=setup.device))

    def acting(self, policy: Policy) -> Policy:
        return policy if self.actor is None else self.actor

    def choose(self, policy: Policy, observation: Observation) -> Choice:
        if self.actor is None:
            return policy(observation)
        before = _versions(all_tensors(self.actor))
        choice = self.actor(observation)
        if _versions(all_tensors(self.actor)) != before:
            raise CompileError("its forward changes its state, which update_every would undo")
        return choice

    def send(self, policy: Policy, feedback: Feedback, number: int) -> None:
        step, fixed = feedback.observation.step, _versions(hyperparameters(policy))
        if self.ring is None:
            policy.update(feedback)
        else:
            self.ring.store(feedback)
            before = {name: value.detach().clone() for name, value in _learned(policy).items()}
            policy.update(self.ring.fetch((step - self.delay).clamp(min=1), feedback))
            _copy_if(step <= self.delay, before, _learned(policy))
        if _versions(hyperparameters(policy)) != fixed:
            raise CompileError("its update changes a hyperparameter, and feedback is late")
        if self.actor is not None:
            _copy_if(step % self.every == 0, _for_choices(policy), _for_choices(self.actor))


def _learned(policy: Policy) -> dict[str, Tensor]:
    # A part that is not in use has empty state, which would keep a step from being unrolled.
    fixed, tensors = hyperparameters(policy), all_tensors(policy)
    return {name: value for name, value in tensors.items() if name not in fixed and value.numel()}


def _for_choices(policy: Policy) -> dict[str, Tensor]:
    parts = policy.named_modules()
    spared = tuple(f"{name}." for name, part in parts if getattr(part, "only_for_updates", False))
    return {name: value for name, value in _learned(policy).items() if not name.startswith(spared)}


def _versions(tensors: dict[str, Tensor]) -> list[tuple[int, int]]:
    return [(value.data_ptr(), value._version) for value in tensors.values()]


@torch.no_grad()
def _copy_if(condition: Tensor, source: dict[str, Tensor], targets: dict[str, Tensor]) -> None:
    if forms(targets) != forms(source):
        raise CompileError("an update creates a tensor, or changes the shape or type of one")
    for name, value in targets.items():
        value.copy_(source[name].where(condition, value))
