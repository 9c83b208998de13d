"""The rules for a policy's `update`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from torchbandit.checks.choosing import exact_probabilities, require_distribution
from torchbandit.checks.comparing import (
    STANDARD_ERRORS,
    TOLERANCE,
    difference,
    rows,
    runs_differ,
    state_of,
)
from torchbandit.checks.easy import FEATURES, Easy, Signalled
from torchbandit.checks.repeating import left_alone, unchanged
from torchbandit.checks.rules import BrokenError, SkippedError, rule
from torchbandit.checks.subject import STAGES, Subject
from torchbandit.checks.trial import Pull, Trial
from torchbandit.core.messages import PART_AXES, Feedback, Observation

# Enough steps to have tried each of ten arms.
WARM = 12
EASY_ARMS = 10


@rule(
    "weight 0",
    "Multiply every change by feedback.weight, or keep the old value with torch.where.",
    needs=("choosing", "seeding"),
)
def weight_zero(subject: Subject) -> None:
    """Feedback of weight 0 leaves a run as it was, and the other runs learn as usual."""
    runs = subject.runs
    counts = torch.arange(runs) % 2 == 1
    for steps in (0, WARM):
        pull = subject.stage(STAGES[2]).log[steps]
        usual, weighted = subject.trial(steps), subject.trial(steps)
        policy = weighted.block.policy
        before = state_of(policy)
        with unchanged(policy, "An update of weight 0"):
            policy.update(_feedback(weighted, pull, torch.zeros((), dtype=torch.float64)))
        policy.update(_feedback(weighted, pull, counts[:, None].double()))
        usual.block.policy.update(_feedback(usual, pull))
        found, expected = state_of(policy), state_of(usual.block.policy)
        if name := difference(rows(found, runs, ~counts), rows(before, runs, ~counts)):
            raise BrokenError(f"{name} changed in runs of weight 0.")
        if name := difference(rows(found, runs, counts), rows(expected, runs, counts), TOLERANCE):
            raise BrokenError(f"Weight 0 in some runs changed what the others learned, in {name}.")


@rule(
    "several decisions",
    "Count axes from the end, as in sum(-1): observation.step may be (decisions, 1, 1). An "
    "update_many of your own must do what update does in turn.",
    needs=("choosing", "probabilities", "seeding"),
)
def several_decisions(subject: Subject) -> None:
    """Decisions on a leading axis are chosen, and learned from, as they are one by one."""
    # As many decisions as runs or arms would hide a wrong axis from broadcasting's own errors.
    log = subject.stage(STAGES[-1]).log[WARM:]
    at_once, in_turn = subject.trial(WARM), subject.trial(WARM)
    arms, features, _ = subject.sizes
    for count in filter(None, (1, subject.runs, min(arms, 32), min(features, 16))):
        pulls, log = log[:count], log[count:]
        together = _stacked(pulls)
        _require_same_choices(at_once, together, pulls)
        weights = (at_once.draws(together.observation.step).normal().abs() * 2).round() / 2
        at_once.block.policy.update_many(_feedback(at_once, together, weights))
        for pull, weight in zip(pulls, weights, strict=True):
            in_turn.block.policy.update(_feedback(in_turn, pull, weight))
        states = state_of(at_once.block.policy), state_of(in_turn.block.policy)
        if name := difference(*states, TOLERANCE):
            raise BrokenError(f"{name} differs between update_many and {count} updates in turn.")
    require_distribution(at_once)


@rule(
    "late feedback",
    "Do not assume that the reward of every earlier step has arrived. Count rewards in update, and "
    "leave the feedback's tensors as they are.",
    needs=("probabilities",),
)
def late_feedback(subject: Subject) -> None:
    """The policy can choose while rewards are on their way, and spoils none that wait."""
    trial = subject.trial(STAGES[2], delay=5, update_every=3)
    require_distribution(trial)
    with left_alone(trial.log[-1].observation, "An update"):
        trial.block.policy.update(_feedback(trial, trial.log[-1]))


@rule(
    "learning",
    "Check the sign of the update, that it takes features from feedback.observation, and that it "
    "reaches the state that forward reads. Give a slow learner more steps, and one that is not "
    'meant to learn skip=["learning"].',
    needs=("probabilities",),
)
def learning(subject: Subject) -> str:
    """A far better arm ends up favoured, also where only features that the policy reads show it."""
    remarks, problem = [_finds_the_best_arm(subject)], subject.env.describe(1)
    for part in (part for part, size in FEATURES.items() if getattr(problem, size)):
        signalled = subject.on(Signalled(problem, part))
        if not signalled.refusal():
            ignored = not signalled.reads([part])
            remarks.append(f"It ignores the {part}." if ignored else _follows(signalled))
    return " ".join(remarks)


def _follows(subject: Subject) -> str:
    """Require that the policy beats a coin on a `Signalled` problem. Stop as soon as it does."""
    env, steps = subject.env, subject.long_setup().steps
    assert isinstance(env, Signalled)
    trial = subject.trial(steps=steps)
    for end in (steps // 8, steps // 4, steps // 2, steps):
        latest = trial.until(end).log[-end // 4 :]
        hits = torch.stack([pull.arm == env.better(pull.observation) for pull in latest]).double()
        # The environment's coin makes each hit of a policy that is blind to it a fair toss.
        if hits.mean() - 0.5 > STANDARD_ERRORS * 0.5 / hits.numel() ** 0.5:
            return f"It follows the {env.part} {hits.mean():.0%} of the time by step {end}."
    raise BrokenError(
        f"Where the {env.part} shows which of two arms is by far the better, that arm was pulled "
        f"{hits.mean():.0%} of the time by step {steps}. Chance gives 50%."
    )


def _finds_the_best_arm(subject: Subject) -> str:
    if not isinstance(subject.env, Easy):
        problem = subject.env.describe(1)
        subject = subject.on(Easy(replace(problem, arms=min(max(problem.arms, 2), EASY_ARMS))))
        if refusal := subject.refusal():
            raise SkippedError(f"It refuses the easy problem: {refusal}")
    trial, chance = subject.long, 1 / subject.env.arms
    winner, policy = trial.block.env.get_buffer("winner"), trial.block.policy
    if policy.offers("recommend"):
        verb, final = "named", policy.recommend()[None]
    else:
        verb, final = "pulled", trial.column("arm")[-len(trial.log) // 4 :]
    shares = (final == winner).double().mean(0)
    for place in winner.unique().tolist():
        own = shares[winner == place]
        # Runs that each settle on some arm at random would have the largest variance.
        variance = min(own.var().item() if len(own) > 1 else 1, chance * (1 - chance))
        if not own.mean() - chance > STANDARD_ERRORS * (variance / len(own)) ** 0.5:
            raise BrokenError(
                f"By step {len(trial.log)}, arm {place} was {verb} {own.mean():.0%} of the time "
                f"where it was by far the best. Chance gives {chance:.0%}."
            )
    return f"In the end the best arm is {verb} {shares.mean():.0%} of the time."


@torch.no_grad()
def _require_same_choices(trial: Trial, together: Pull, pulls: Sequence[Pull]) -> None:
    def outcome(observation: Observation) -> dict[str, Tensor]:
        choice = trial.block.policy(observation)
        arm = choice.sample(trial.draws(observation.step))
        # Estimating probabilities for every decision would take long, and show nothing more.
        exact = exact_probabilities(choice)
        return {"arms": arm} | ({} if exact is None else {"probabilities": exact})

    found, alone = outcome(together.observation), [outcome(pull.observation) for pull in pulls]
    for name, values in found.items():
        expected = torch.stack([one[name] for one in alone])
        if values.shape != expected.shape:
            raise BrokenError(
                f"The {name} have shape {tuple(values.shape)}, not {tuple(expected.shape)}."
            )
        if runs_differ({name: values.flatten(0, 1)}, {name: expected.flatten(0, 1)}):
            raise BrokenError(f"{len(pulls)} decisions at once get other {name} than one by one.")


def _feedback(trial: Trial, pull: Pull, weight: Tensor | None = None) -> Feedback:
    random = trial.draws(pull.observation.step)
    feedback = Feedback(pull.observation, pull.arm, pull.reward, random, pull.propensity)
    return feedback if weight is None else replace(feedback, weight=weight)


def _stacked(pulls: Sequence[Pull]) -> Pull:
    """Return several pulls as one, on a leading axis."""

    def stack(name: str, parts: Sequence[object]) -> Tensor | None:
        values = [getattr(part, name) for part in parts]
        if any(value is None for value in values):
            return None
        rest = [-1] * (PART_AXES.get(name, 2) - 1)
        return torch.stack([value.expand(len(pulls[0].arm), *rest) for value in values])

    seen = [pull.observation for pull in pulls]
    steps = torch.stack([one.step for one in seen])[:, None, None]
    observation = Observation(steps, **{name: stack(name, seen) for name in seen[0].parts()})
    arm, reward = torch.stack([p.arm for p in pulls]), torch.stack([p.reward for p in pulls])
    return Pull(observation, None, arm, reward, stack("propensity", pulls))
