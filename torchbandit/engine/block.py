"""A block of runs, and the one definition of a step."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from torchbandit.core.choices import Choice
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.random import Random, Stream
from torchbandit.core.stateful import Stateful
from torchbandit.engine.answers import Answers
from torchbandit.engine.delivery import delivery
from torchbandit.engine.hidden import Snapshot
from torchbandit.engine.metrics import Metrics
from torchbandit.engine.setup import Layout, Setup
from torchbandit.engine.tensors import all_tensors, kept, replace_tensor

Watcher = Callable[["Block", Observation, Choice], None]


class Block(nn.Module):
    """Some runs of some settings of a simulation, with their own copies of its modules.

    Spare places repeat the block's first run, which leaves them out of the metrics, or its first
    setting, whose second results nobody reads.

    Args:
        run, setting: The first of each that the block holds.
        compiled: Whether compiled code will take its steps.

    Attributes:
        runs, settings: The ones that count.
    """

    step: Tensor
    row_steps: Tensor

    def __init__(
        self, setup: Setup, layout: Layout, run: int = 0, setting: int = 0, compiled: bool = False
    ) -> None:
        super().__init__()
        self.layout = layout
        self.runs = range(run, min(run + layout.width, setup.own_runs.stop))
        self.settings = range(setting, min(setting + layout.groups, setup.settings))
        runs = _padded(run, len(self.runs), layout.width).repeat(layout.groups)
        settings = _padded(setting, len(self.settings), layout.groups)
        if layout.groups > 1:
            settings = settings.repeat_interleave(layout.width)

        self.env = _copy_for(setup.env, runs, setup.runs)
        self.policy = _copy_for(setup.policy, runs, setup.runs)
        for name, values in setup.varied.items():
            replace_tensor(self.policy, name, values[settings])
        self.metrics = Metrics(setup.env.arms, setup.steps, setup.env.stationary)
        self.answers = Answers() if self.policy.offers("recommend") else None
        problem = setup.env.describe(layout.size, setup.steps, setup.device).for_runs(runs)
        runs = runs.to(setup.device)
        self.env_stream = Stream(setup.seed, "environment", runs)
        self.choice_stream = Stream(setup.seed, "choice", runs)
        self.update_stream = Stream(setup.seed, "update", runs)
        self.register_buffer("step", torch.tensor(0, device=setup.device))
        self.register_buffer("row_steps", torch.tensor(setup.row_steps, device=setup.device))

        for module in filter(None, (self.env, self.policy, self.metrics, self.answers)):
            module.reset(problem)
            if "problem" not in vars(module):
                raise InputError(f"{type(module).__name__}.reset must call super().reset(problem).")
        self.env.start(self.env_stream(self.step))
        if (lengths := self.env.lengths()) is not None:
            self.metrics.end_after(lengths.clamp(max=setup.steps))
        self.delivery = delivery(setup, self.policy, self._peek, compiled)

    def forward(self, number: int = 1, watch: Watcher | None = None) -> None:
        """Take one step of every run. `number` is that step, for the host, which cannot ask."""
        env, policy = self.env, self.policy
        with torch.no_grad():
            same_row, live = self.step % self.row_steps > 0, self.metrics.live(self.step)
            self.step = step = self.step + 1
            world, luck = self.env_stream(step), self.choice_stream(step)

            if self.answers is not None:
                self.answers.add_pull(self.delivery.acting(policy))
            observation = _observed(env, step, world)
            choice = self.delivery.choose(policy, observation)
            if watch is not None:
                watch(self, observation, choice)
            if policy.needs_propensities:
                drawn, propensity = choice.sample_with_propensity(luck)
            else:
                drawn, propensity = choice.sample(luck), None
            arm = drawn.clamp(max=env.arms - 1)
            means, standings = _means(env, observation), env.standings(observation)
            self.metrics.add_pull(means, standings, observation.available, arm, same_row, live)
            reward = _checked(env(observation, arm, world), arm, env)
            # No arm, or a reward out of bounds, spoils the metrics, where the host notices it.
            sound = arm == drawn
            if env.problem.rewards != "real":
                sound &= env.problem.within_bounds(reward)
            self.metrics.add_reward(reward.where(sound, torch.nan), same_row, live)
            weight = reward.new_ones(())

        with torch.enable_grad():
            feedback = Feedback(
                observation, arm, reward, self.update_stream(step), propensity, weight
            )
            self.delivery.send(policy, feedback, number)
        with torch.no_grad():
            env.advance(world)

    @torch.no_grad()
    def preview(self, watch: Watcher) -> None:
        """Show `watch` the next decision without taking it."""
        with kept(self.env), kept(self.policy):
            observation = self._next_observation()
            watch(self, observation, self.delivery.choose(self.policy, observation))

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensor attributes of all modules, registered or not, by dotted name."""
        return all_tensors(self)

    @torch.no_grad()
    def totals(self, steps: int) -> dict[str, Tensor]:
        """Return each run's figures after all `steps`, by name: `(size, 1)`."""
        metrics = self.metrics
        taken = steps if metrics.lengths is None else metrics.lengths
        totals = {
            "mean_reward": metrics.reward / taken,
            "optimal_rate": metrics.optimal / taken,
            "regret": metrics.regret,
        }
        if metrics.lengths is not None:
            totals["steps"] = metrics.lengths
        if self.answers is not None:
            means = _means(self.env, self._peek())
            totals |= self.answers.totals(self.delivery.acting(self.policy), means)
        return totals

    def pulls_by_rank(self) -> Tensor:
        """Return how often each run has pulled its best arm, its second best, and so on."""
        return self.metrics.by_rank(lambda: self.env.expected_rewards(self._next_observation()))

    def counted(self, values: Tensor) -> Tensor:
        """Drop the spare places of `(size, n)` values: `(settings, runs, n)`."""
        grouped = values.unflatten(0, (self.layout.groups, self.layout.width))
        return grouped[: len(self.settings), : len(self.runs)]

    def _next_observation(self) -> Observation:
        return _observed(self.env, self.step + 1, self.env_stream(self.step + 1))

    def _peek(self) -> Observation:
        """Return the next observation, even of an environment that moves on when it gives one."""
        before = Snapshot(nn.ModuleDict({"env": self.env}))
        with torch.no_grad(), kept(self.env):
            observation = self._next_observation()
        before.undo()
        return observation


def _padded(first: int, count: int, size: int) -> Tensor:
    numbers = torch.arange(first, first + size)
    numbers[count:] = first
    return numbers


def _copy_for[Module: Stateful](template: Module, runs: Tensor, of: int) -> Module:
    # Per-run hyperparameters are about to be sliced: copying them whole first would take time
    # in proportion to blocks * runs.
    sliced = {id(values): values for _, _, values in template.per_run_hyperparameters()}
    try:
        module = copy.deepcopy(template, sliced)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"Each block of runs needs its own copy of {type(template).__name__}, but copying "
            f"failed: {error}. Create what cannot be copied in reset(problem)."
        ) from error
    module.select_runs(runs, of)
    return module


def _observed(env: Environment, step: Tensor, random: Random) -> Observation:
    observation = env.observe(step, random)
    if not isinstance(observation, Observation):
        raise InputError(
            f"{type(env).__name__}.observe must return a tb.Observation, "
            f"not a {type(observation).__name__}."
        )
    return observation


def _means(env: Environment, observation: Observation) -> Tensor:
    means, runs, arms = env.expected_rewards(observation), env.problem.runs, env.arms
    if not isinstance(means, Tensor) or means.shape not in ((runs, arms), (1, arms), (arms,)):
        raise InputError(
            f"{type(env).__name__}.expected_rewards must return a mean per run and arm, "
            f"{(runs, arms)}, not {_described(means)}."
        )
    return means


def _described(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)


def _checked(reward: Tensor, arm: Tensor, env: Environment) -> Tensor:
    if not isinstance(reward, Tensor) or reward.shape != arm.shape:
        raise InputError(
            f"{type(env).__name__}.forward must return a column of rewards, {tuple(arm.shape)}, "
            f"not {_described(reward)}."
        )
    return reward.double()
