"""The rules for what an environment shows and pays."""

import math

import torch
from torch import Tensor

from torchbandit.checks.comparing import STANDARD_ERRORS, close
from torchbandit.checks.easy import FEATURES
from torchbandit.checks.repeating import left_alone, unchanged
from torchbandit.checks.rules import BrokenError, rule
from torchbandit.checks.subject import Subject
from torchbandit.checks.trial import unsound_features

# A normal draw lies further out once in 10^13, and a check sees about 10^6.
LONGEST_TAIL = 7.5


@rule(
    "shapes",
    "A reward is (runs, 1), a context (runs, features), an arm_context (runs, arms, arm_features), "
    "and the means and the bool mask of available arms (runs, arms). Give the numbers of features "
    "to Environment.__init__.",
    needs=(),
)
def shapes(subject: Subject) -> None:
    """Steps can be taken, and what the environment shows has the sizes that it states."""
    for runs in (subject.runs, 1):
        trial = subject.trial(3, runs=runs)
        env, observation = trial.block.env, trial.next_observation()
        if (steps := [int(pull.observation.step) for pull in trial.log]) != [1, 2, 3]:
            raise BrokenError(f"The first observations have the steps {steps}, not 1, 2 and 3.")
        if env.problem.features and observation.context is None:
            raise BrokenError(f"It states {env.problem.features} features, and gives no context.")
        sizes, own = (runs, env.arms, env.problem.arm_features), observation.arm_context
        if own is None and sizes[-1]:
            raise BrokenError(f"It states {sizes[-1]} arm_features, and gives no arm_context.")
        if own is not None and own.shape not in (sizes, (1, *sizes[1:])):
            raise BrokenError(f"arm_context has shape {tuple(own.shape)}, not {sizes}.")
        found = {
            "context": (observation.context, env.problem.features),
            "available": (observation.available, env.arms),
            "standings": (env.standings(observation), env.arms),
            "lower_bound": (env.lower_bound(), 1),
        }
        for name, (values, size) in found.items():
            if values is not None and values.shape not in ((runs, size), (1, size), (size,)):
                raise BrokenError(f"{name} has shape {tuple(values.shape)}, not {(runs, size)}.")


@rule("asking", "Let the world change in advance. The engine may ask for the means at any time.")
def asking(subject: Subject) -> None:
    """Asking for the expected rewards changes nothing."""
    trial = subject.trial(3)
    env, observation = trial.block.env, trial.next_observation()
    with unchanged(env, "Asking for the means"), left_alone(observation, "Asking for the means"):
        env.expected_rewards(observation)
        env.standings(observation)
        env.lower_bound()


@rule("features", "Give features as finite floating-point numbers. Fill in what is missing.")
def features(subject: Subject) -> None:
    """Features are finite floating-point numbers."""
    for name, values in subject.stage(0).next_observation().parts().items():
        if name in FEATURES and not values.is_floating_point():
            raise BrokenError(f"The {name} has the type {values.dtype}.")
    for observation in (pull.observation for pull in subject.long.log):
        if part := unsound_features(observation):
            values = getattr(observation, part)
            raise BrokenError(
                f"At step {observation.step} the {part} held {values[~values.isfinite()][0]:g}."
            )


@rule("available arms", "Keep at least one arm available in every run, at every step.")
def available_arms(subject: Subject) -> None:
    """There is always an arm to pull."""
    for pull in subject.long.log:
        available = pull.observation.available
        if available is not None and not available.any(-1).all():
            raise BrokenError(f"At step {pull.observation.step} a run had no arm to pull.")


@rule(
    "bounds",
    'Give Environment.__init__ the true kind of reward: "binary", "bounded" with its bounds, or '
    '"real".',
    needs=("available arms",),
)
def bounds(subject: Subject) -> None:
    """Rewards are finite and of the stated kind, and so are their means."""
    problem, reward = subject.env.describe(1), subject.long.column("reward")
    low, high = (-math.inf, math.inf) if problem.rewards == "real" else problem.bounds
    slack = 1e-6 * problem.span
    for name, values, room in (("A reward", reward, 0), ("A mean", _own_means(subject), slack)):
        valid = values.isfinite() & (values >= low - room) & (values <= high + room)
        if not valid.all():
            wanted = "finite" if problem.rewards == "real" else f"from {low:g} to {high:g}"
            raise BrokenError(f"{name} was {values[~valid][0]:g}, which is not {wanted}.")
    if problem.rewards == "binary" and (between := reward[(reward != 0) & (reward != 1)]).numel():
        raise BrokenError(f"A reward was {between[0]:g}, which is neither 0 nor 1.")


@rule(
    "means",
    "Make expected_rewards return the mean of what forward pays at the same step, after any "
    "clipping or rounding. Regret is measured against it.",
    needs=("asking", "bounds"),
)
def means(subject: Subject) -> None:
    """On average, an arm pays its expected reward."""
    problem, trial = subject.env.describe(1), subject.long
    arm, stated = trial.column("arm"), _own_means(subject)
    surprise = trial.column("reward") - stated
    # Errors that cancel over all pulls show in one of these ways to group them.
    step, earlier = torch.arange(len(arm))[:, None, None], trial.column("means").roll(1, 0)
    groupings = {
        "All pulls": torch.zeros_like(arm),
        "Pulls of the arms with the higher or the lower means": stated > stated.median(),
        "Pulls of arm {}": arm,
        "Pulls in quarter {} (from 0) of the steps": (4 * step // len(arm)).expand_as(arm),
        "Pulls of arms that had just risen, or had not": stated > earlier.gather(-1, arm),
    }
    # Bernstein's term, without which a rare prize that did not come up would raise an alarm.
    rare = surprise.abs().max() if problem.rewards == "real" else problem.span
    for name, group in groupings.items():
        count, total, squares, size = (
            group.long().flatten().bincount(values.flatten())
            for values in (torch.ones_like(stated), surprise, surprise.square(), stated.abs())
        )
        allowed = STANDARD_ERRORS * squares.sqrt() + STANDARD_ERRORS**2 / 2 * rare + 1e-6 * size
        if (excess := total.abs() - allowed).max() > 0:
            worst = int(excess.argmax())
            raise BrokenError(
                f"{name.format(worst)} paid {total[worst] / count[worst]:+.3g} on average against "
                f"their means, with a standard error of {squares[worst].sqrt() / count[worst]:.2g}."
            )


@rule(
    "noise",
    "State the largest standard deviation of any arm as noise, or None if the tails may be "
    "heavier than a normal distribution's.",
    needs=("means",),
)
def noise(subject: Subject) -> None:
    """Real rewards vary no more than the stated noise allows."""
    problem, trial = subject.env.describe(1), subject.long
    if problem.rewards != "real" or problem.noise is None:
        return
    stated, arm = _own_means(subject), trial.column("arm").flatten()
    distance = ((trial.column("reward") - stated).abs() - 1e-6 * stated.abs()).clamp(min=0)
    count, squares = arm.bincount().double(), arm.bincount(distance.flatten().square())
    # Laurent and Massart's bound on a sum of squared normal draws.
    most = count + STANDARD_ERRORS * (2 * count).sqrt() + STANDARD_ERRORS**2
    if (excess := squares - most * problem.noise**2).max() > 0:
        worst = excess.argmax()
        raise BrokenError(
            f"Arm {worst} has a standard deviation of {(squares / count)[worst].sqrt():.3g}, and "
            f"the stated noise is {problem.noise:g}."
        )
    if distance.max() > LONGEST_TAIL * problem.noise:
        raise BrokenError(
            f"A reward lay {distance.max() / problem.noise:.0f} times the stated noise from its "
            "mean, which normal tails do not allow."
        )


@rule("stationary", "Remove stationary = True from the class.", needs=("asking",))
def stationary(subject: Subject) -> None:
    """If it says that it is stationary, the means never change and all arms are available."""
    if not subject.env.stationary:
        return
    stated = subject.long.column("means")
    if not (same := close(stated, stated[0], 0).flatten(1).all(1)).all():
        raise BrokenError(f"The means changed at step {same.int().argmin() + 1}.")
    for observation in (pull.observation for pull in subject.long.log):
        if observation.available is not None and not observation.available.all():
            raise BrokenError(f"An arm was unavailable at step {observation.step}.")


def _own_means(subject: Subject) -> Tensor:
    """Return the expected reward of each pull, `(steps, runs, 1)`."""
    return subject.long.column("means").gather(-1, subject.long.column("arm")).double()
