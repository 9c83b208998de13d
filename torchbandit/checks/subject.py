"""The module that is being checked, and the trials that the rules share."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch

from torchbandit.checks.comparing import State, difference, state_of
from torchbandit.checks.easy import Altered, Easy
from torchbandit.checks.trial import Trial
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError
from torchbandit.core.policy import Policy
from torchbandit.core.stateful import Stateful
from torchbandit.engine.compiler.libraries import WIDTH
from torchbandit.engine.plan import Compile
from torchbandit.engine.setup import Layout, Setup

# A policy is looked at when it knows nothing, before it has tried every arm, and twice later.
STAGES = (0, 3, 20, 100)
# Runs times `Subject.cells` of the long trial.
LONG_CELLS = 2560
MIN_LONG_RUNS = 32


@dataclass
class Subject:
    """A policy on an environment, of which the one that `part` names is being checked.

    The other fields are the arguments of `check_policy`.
    """

    part: Literal["policy", "env"]
    env: Environment
    policy: Policy
    steps: int
    seed: int
    compile: Compile
    _stages: dict[int, Trial] = field(default_factory=dict, init=False)

    @property
    def title(self) -> str:
        return type(getattr(self, self.part)).__name__

    @functools.cached_property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of arms, of features, and of each arm's features."""
        problem = self.env.describe(1)
        return problem.arms, problem.features, problem.arm_features

    @property
    def runs(self) -> int:
        """A number of runs that is unlikely to be the size of another axis."""
        return next(runs for runs in (23, 29, 31, 37) if runs not in self.sizes)

    def module(self, trial: Trial) -> Stateful:
        """Return the trial's copy of the module that is being checked."""
        return getattr(trial.block, self.part)

    def outcome(self, trial: Trial) -> State:
        """Return all that a trial has come to, with the runs on the first axis."""
        history = {f"the {n}s": trial.column(n)[..., 0].T.double() for n in ("arm", "reward")}
        return state_of(self.module(trial)) | history

    def reads(self, parts: Collection[str]) -> bool:
        """Say whether these parts of an observation show in what the policy does or learns."""
        problem = self.env.describe(1)

        def seen(env: Easy) -> State:
            trial = self.on(env).trial(STAGES[1])
            with torch.no_grad():
                chances = trial.block.policy(trial.next_observation()).probabilities(trial.draws(1))
            return self.outcome(trial) | {"the probabilities": chances}

        return bool(difference(seen(Easy(problem)), seen(Altered(problem, torch.neg, parts))))

    def on(self, env: Environment) -> Subject:
        """Return the same policy on another environment."""
        return replace(self, env=env)

    @functools.cached_property
    def cells(self) -> int:
        """About how many numbers a step handles for each run."""
        modules = self.stage(0).block.modules()
        arms = self.env.arms
        return arms * max(each.breadth(arms) for each in modules if isinstance(each, Stateful))

    @functools.cached_property
    def horizon(self) -> int:
        """The steps that short trials are planned for: few, so that they see all phases."""
        least = max(STAGES[-1] + 20, 10 * self.env.arms)
        # A policy may have a budget that has to fit.
        return self._first_accepted(least, *(least * 10**power for power in range(1, 6)))

    def refusal(self, **changes: Any) -> InputError | None:
        """Return the error with which the two modules refuse to start, if they do."""
        try:
            self.trial(**changes)
        except InputError as error:
            return error
        return None

    def setup(self, steps: int | None = None, **changes: Any) -> Setup:
        """Return a small simulation."""
        steps, cpu = steps or self.horizon, torch.device("cpu")
        setup = Setup(self.env, self.policy, self.runs, steps, self.seed, cpu, split=False)
        return replace(setup, **changes)

    def trial(self, taken: int = 0, **changes: Any) -> Trial:
        """Return a new trial that has `taken` so many steps, with `changes` to its setup."""
        setup = self.setup(**changes)
        return Trial(setup, Layout(setup.runs, setup.settings)).until(taken)

    def stage(self, steps: int) -> Trial:
        """Return a trial that the rules share. They must leave it as it is."""
        if steps not in self._stages:
            self._stages[steps] = self.trial(steps)
        return self._stages[steps]

    def long_setup(self) -> Setup:
        """Return a simulation that is large enough for statistics, and can be compiled."""
        runs = max(LONG_CELLS // max(self.cells, 10), MIN_LONG_RUNS) // WIDTH * WIDTH
        # A table of rewards may end sooner.
        longest = max(self.horizon, self.steps)
        steps = self._first_accepted(longest, longest // 2, longest // 4, self.horizon)
        # The compiler knows the axis of runs by its size.
        while runs in self.sizes:
            runs += WIDTH
        return self.setup(steps, runs=runs)

    @functools.cached_property
    def long(self) -> Trial:
        """The first `steps` of that simulation."""
        setup = self.long_setup()
        trial = Trial(setup, Layout(setup.runs), means=self.part == "env", features=False)
        return trial.until(min(setup.steps, self.steps))

    def _first_accepted(self, *horizons: int) -> int:
        return next((steps for steps in horizons if not self.refusal(steps=steps)), horizons[0])
