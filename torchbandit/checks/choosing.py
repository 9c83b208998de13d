"""The rules for a policy's `forward`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchbandit.checks.comparing import STANDARD_ERRORS, TOLERANCE, frequency_errors
from torchbandit.checks.easy import FEATURES, Altered, Easy
from torchbandit.checks.repeating import left_alone, unchanged
from torchbandit.checks.rules import BrokenError, SkippedError, finding, rule
from torchbandit.checks.subject import STAGES, Subject
from torchbandit.checks.trial import Trial
from torchbandit.core.arms import one_hot
from torchbandit.core.choices import Choice, Posterior
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Observation

# Runs times arms times draws, when frequencies are counted.
SAMPLED_CELLS = 2**17
MIN_DRAWS = 32


@rule(
    "shapes",
    "Return a choice with a value per run and arm. A value per run is a column, (runs, 1).",
    needs=(),
)
def shapes(subject: Subject) -> None:
    """Steps can be taken, and a choice gives an arm per run and a probability per arm."""
    for runs in (subject.runs, 1):
        trial = subject.trial(3, runs=runs)
        observation, arms = trial.next_observation(), subject.env.arms
        choice = _choice(trial, observation)
        arm, propensity = choice.sample_with_propensity(trial.draws(1))
        found = {
            "sample": (choice.sample(trial.draws(1)), 1),
            "the arm of sample_with_propensity": (arm, 1),
            "the propensity": (propensity, 1),
            "probabilities": (choice.probabilities(trial.draws(1)), arms),
        }
        for name, (values, size) in found.items():
            if values.shape != (runs, size):
                raise BrokenError(f"{name} has shape {tuple(values.shape)}, not {(runs, size)}.")


@rule(
    "choosing",
    "Change state in update only, and the observation nowhere: write x = x / 2, not x /= 2. The "
    "step is observation.step.",
)
def choosing(subject: Subject) -> None:
    """Choosing changes nothing."""
    trial = subject.trial()
    for steps in STAGES[:-1]:
        observation = trial.until(steps).next_observation()
        policy = trial.block.policy
        with unchanged(policy, "Choosing"), left_alone(observation, "Choosing"), torch.no_grad():
            choice = _choice(trial, observation)
            choice.sample(trial.draws(1))
            choice.sample_with_propensity(trial.draws(1))
            policy.estimates(observation)


@rule(
    "probabilities",
    "Keep NaN and negative numbers out of the choice. Arms that are untried often give 0 / 0 or "
    "0 * inf: use torch.where or clamp.",
)
def probabilities(subject: Subject) -> None:
    """Probabilities are at least 0 and add up to 1."""
    for steps in STAGES:
        require_distribution(subject.stage(steps))


@rule(
    "frequencies",
    "A choice's sample must draw from its probabilities. The choices in tb.choices do.",
    needs=("probabilities", "seeding"),
)
def frequencies(subject: Subject) -> None:
    """Arms are drawn as often as their probabilities say."""
    draws = max(SAMPLED_CELLS // (subject.runs * max(subject.cells, 4)), MIN_DRAWS)
    others = torch.arange(2, 2 + draws)[:, None, None]
    for trial in map(subject.stage, STAGES):
        observation = trial.next_observation()
        choice = _choice(trial, observation)
        stated, estimated_from = exact_probabilities(choice), None
        if type(choice) is Posterior:
            stated, estimated_from = choice.probabilities(trial.draws(1)), choice.draws
        elif stated is None:
            # An estimate of unknown precision is still worth one draw.
            estimates = [choice.probabilities(trial.draws(-n)) for n in range(MIN_DRAWS)]
            stated, estimated_from = torch.stack(estimates).mean(0), MIN_DRAWS
            choice = _choice(trial, replace(observation, step=observation.step.expand_as(others)))
        frequency = one_hot(choice.sample(trial.draws(others)), subject.env.arms).double().mean(0)
        _require_match(trial, frequency, draws, stated, estimated_from)
        # A slight bias shows in all runs together: by arm, or by rank if that is known exactly.
        if estimated_from is None:
            stated, order = stated.sort(stable=True)
            frequency = frequency.gather(-1, order)
        runs, worth = len(stated), estimated_from and estimated_from * len(stated)
        _require_match(trial, frequency.mean(0), draws * runs, stated.mean(0), worth)


@rule(
    "propensities",
    "Report the whole probability of the arm that was drawn, over all ways to draw it.",
    needs=("frequencies",),
)
def propensities(subject: Subject) -> None:
    """The propensity is the probability of the arm that was drawn."""
    for trial in map(subject.stage, STAGES):
        choice = _choice(trial, trial.next_observation())
        arm, reported = choice.sample_with_propensity(trial.draws(1))
        stated = choice.probabilities(trial.draws(1)).gather(-1, arm)
        if (wrong := ~((reported - stated).abs() < TOLERANCE * stated)).any():
            raise BrokenError(
                f"{_when(trial)} an arm of probability {stated[wrong][0]:.4g} was drawn with "
                f"propensity {reported[wrong][0]:.4g}."
            )


@rule(
    "unavailable arms",
    "Leave masking to a choice from tb.choices, and let it have a number for every arm. A policy "
    "that needs all arms can refuse in reset unless problem.stationary.",
    needs=("probabilities",),
)
def unavailable_arms(subject: Subject) -> None:
    """An unavailable arm is never pulled, even if it is the favourite."""
    sleeping = subject.on(Easy(subject.env.describe(1), sleeping=True))
    if refusal := sleeping.refusal():
        raise SkippedError(f"It refuses such arms: {refusal}")
    trial, arms = sleeping.trial(STAGES[2]), subject.env.arms
    require_distribution(trial)
    for pull in trial.log:
        _require_available(pull.observation, one_hot(pull.arm, arms))
    everything = replace(trial.next_observation(), available=None)
    ranking = _choice(trial, everything).probabilities(trial.draws(1)).argsort()
    without_favourite = ~one_hot(ranking[:, -1:], arms) | (arms == 1)
    for available in (without_favourite, one_hot(ranking[:, :1], arms)):
        observation = replace(everything, available=available)
        _require_available(observation, require_distribution(trial, observation) > 0)


@rule(
    "extremes",
    "Guard divisions and logarithms against 0, or refuse the problem in reset.",
    needs=("probabilities",),
)
def extremes(subject: Subject) -> None:
    """One arm, equal rewards, and features that say nothing or are just one, give no NaN."""
    problem = subject.env.describe(1)
    cases = {
        "one arm": Easy(replace(problem, arms=1)),
        "rewards that are all low": Easy(problem, best=0, rest=0),
        "rewards that are all high": Easy(problem, best=1, rest=1),
    }
    if given := [size for size in FEATURES.values() if getattr(problem, size)]:
        single: dict[str, Any] = dict.fromkeys(given, 1)
        cases |= {
            "one feature": Easy(replace(problem, **single)),
            "features that are all 0": Altered(problem, torch.zeros_like),
            "features that are all 1": Altered(problem, torch.ones_like),
        }
    for name, env in cases.items():
        if not subject.on(env).refusal():
            try:
                require_distribution(subject.on(env).trial(STAGES[2]))
            except Exception as error:
                raise BrokenError(f"With {name}: {finding(error)}") from error


def require_distribution(trial: Trial, observation: Observation | None = None) -> Tensor:
    """Return the next probabilities, if they are valid and every step so far had an arm."""
    if trial.block.metrics.reward.isnan().any():
        raise BrokenError(f"Within {len(trial.log)} steps a run had NaN scores or no arm to pull.")
    choice = _choice(trial, observation or trial.next_observation())
    stated = choice.probabilities(trial.draws(1))
    valid = (stated >= 0).all(-1) & ((stated.sum(-1) - 1).abs() < TOLERANCE)
    if not valid.all():
        wrong = stated[~valid][0]
        raise BrokenError(
            f"{_when(trial)} a run's probabilities add up to {wrong.sum():.6g}, and the lowest "
            f"is {wrong.min():.3g}."
        )
    return stated


def exact_probabilities(choice: Choice) -> Tensor | None:
    """Return the probabilities, unless they can only be estimated from random draws."""
    try:
        return choice.probabilities()
    except InputError:
        return None


@torch.no_grad()
def _choice(trial: Trial, observation: Observation) -> Choice:
    return trial.block.policy(observation)


def _require_match(
    trial: Trial,
    frequency: Tensor,
    draws: int,
    stated: Tensor,
    estimated_from: int | None,
) -> None:
    errors = frequency_errors(frequency, draws, stated, estimated_from).flatten()
    if errors.max() > STANDARD_ERRORS:
        worst = errors.argmax()
        raise BrokenError(
            f"{_when(trial)} an arm of probability {stated.flatten()[worst]:.3g} came up in "
            f"{frequency.flatten()[worst]:.3g} of {draws:,} draws."
        )


def _require_available(observation: Observation, possible: Tensor) -> None:
    if observation.available is not None and (possible & ~observation.available).any():
        raise BrokenError(f"An unavailable arm could be pulled at step {observation.step}.")


def _when(trial: Trial) -> str:
    return f"After {len(trial.log)} steps"
