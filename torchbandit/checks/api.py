"""The functions that check a policy or an environment."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch
from torch import nn

from torchbandit.checks import choosing, compiling, learning, repeating, rewards
from torchbandit.checks.easy import FEATURES, Easy
from torchbandit.checks.report import Report
from torchbandit.checks.rules import Rule, judge
from torchbandit.checks.subject import STAGES, Subject
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, one_of, whole_number
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.engine.hidden import Snapshot
from torchbandit.engine.plan import Compile
from torchbandit.engine.setup import Setup
from torchbandit.policies import Uniform

POLICY_RULES = (
    choosing.shapes,
    repeating.seeding,
    choosing.choosing,
    choosing.probabilities,
    choosing.frequencies,
    choosing.propensities,
    choosing.unavailable_arms,
    choosing.extremes,
    learning.weight_zero,
    learning.several_decisions,
    learning.late_feedback,
    repeating.independence,
    repeating.sweeps,
    repeating.saving,
    repeating.reset,
    repeating.autograd,
    learning.learning,
    compiling.compiled,
)
ENVIRONMENT_RULES = (
    rewards.shapes,
    repeating.seeding,
    rewards.asking,
    rewards.features,
    rewards.available_arms,
    rewards.bounds,
    rewards.means,
    rewards.noise,
    rewards.stationary,
    repeating.independence,
    repeating.saving,
    repeating.reset,
    repeating.autograd,
    compiling.compiled,
)
# A trial keeps every step in memory.
MAX_STEPS = 10**5
# The kinds of easy problem, of which a policy is checked on the first that it can take a step on.
PROBLEMS = tuple(
    Problem(1, arms, features, kind, arm_features=arm_features)
    for arms in (learning.EASY_ARMS, 2)
    for features, arm_features in ((0, 0), (3, 0), (0, 4), (3, 4))
    for kind in ("binary", "real")
)


def check_policy(
    policy: Policy,
    env: Environment | None = None,
    *,
    skip: Collection[str] = (),
    compile: Compile = "auto",
    steps: int = 1000,
    seed: int = 0,
) -> Report:
    """Try `policy` against each rule, on the CPU. Raise `CheckError` if it breaks any.

    Neither the modules nor any global generator is changed.

    >>> import torchbandit as tb
    >>> report = tb.check_policy(tb.policies.Uniform(), skip=["learning"], compile=False)
    >>> report["weight 0"].status, report.skipped
    ('passed', ['learning', 'compiled'])

    Args:
        env: Where to try it. None takes an easy problem of a kind that the policy accepts, with
            a context and features of each arm if it reads them.
        skip: The names of rules to leave out, such as "learning" if it is not meant to learn.
        compile: "auto" skips the rule "compiled" if the policy cannot be compiled, or not
            quickly. True insists on it, and False skips it.
        steps: How long the policy has to learn, and compiled code must agree; at least 100.
        seed: Decides all random draws.
    """
    first = Easy(PROBLEMS[0]) if env is None else env
    subject = Subject("policy", first, policy, _checked_steps(steps), seed, compile)
    skip = _checked_arguments(subject, POLICY_RULES, skip)
    with _without_trace(subject):
        if env is None:
            subject = _on_easy_problem(subject)
        else:
            _require_start(subject)
        return judge(subject, POLICY_RULES, skip)


def check_environment(
    env: Environment,
    *,
    skip: Collection[str] = (),
    compile: Compile = "auto",
    steps: int = 1000,
    seed: int = 0,
) -> Report:
    """Try `env` against each rule, with arms pulled at random. The rest is as in `check_policy`.

    >>> import torchbandit as tb
    >>> print(tb.check_environment(tb.envs.Payout(), compile=False))  # doctest: +ELLIPSIS
    Payout: 13 passed, 1 skipped
      passed   shapes
    ...
    """
    subject = Subject("env", env, Uniform(), _checked_steps(steps), seed, compile)
    skip = _checked_arguments(subject, ENVIRONMENT_RULES, skip)
    with _without_trace(subject):
        _require_start(subject)
        return judge(subject, ENVIRONMENT_RULES, skip)


def _checked_steps(steps: int) -> int:
    return whole_number("steps", steps, low=STAGES[-1], high=MAX_STEPS)


def _checked_arguments(subject: Subject, rules: Sequence[Rule], skip: Collection[str]) -> list[str]:
    """Refuse arguments that cannot be used, and return the rules to skip."""
    Setup(subject.env, subject.policy, 1, 1, subject.seed, torch.device("cpu"))
    one_of("compile", subject.compile, ("auto", True, False))
    for module in (subject.env, subject.policy):
        for _, name, _ in module.per_run_hyperparameters():
            raise InputError(f"{name} has a value per run. A check needs one number.")
    names = [rule.name for rule in rules]
    return [one_of("skip", name, names) for name in ([skip] if isinstance(skip, str) else skip)]


def _require_start(subject: Subject) -> None:
    """Pass on a refusal, which breaks no rule. Any other error is for "shapes" to report."""
    refusal = None
    with contextlib.suppress(Exception):
        refusal = subject.refusal()
    if refusal:
        raise refusal


def _on_easy_problem(subject: Subject) -> Subject:
    """If the policy can take a step on none, "shapes" will say why, on one that lacks nothing."""
    started = []
    for problem in PROBLEMS:
        candidate = subject.on(Easy(problem))
        with contextlib.suppress(Exception):
            trial = candidate.trial()
            started.append(candidate)
            trial.until(1)
            return _with_features(candidate)
    return max(started, key=lambda each: each.sizes, default=subject)


def _with_features(subject: Subject) -> Subject:
    """Add each kind of feature that the policy can do without, but reads if it is there."""
    for part, name in FEATURES.items():
        problem = subject.env.describe(1)
        if not getattr(problem, name):
            richer = subject.on(Easy(replace(problem, **{name: getattr(PROBLEMS[-1], name)})))
            try:
                subject = richer if not richer.refusal() and richer.reads([part]) else subject
            except Exception:  # It stumbles over them, and a rule will say how.
                return richer
    return subject


@contextlib.contextmanager
def _without_trace(subject: Subject) -> Iterator[None]:
    """Seed the global generators. Afterwards put them back, with all that the modules reach."""
    before = Snapshot(nn.ModuleDict({"env": subject.env, "policy": subject.policy}))
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
            repeating.seed_global_generators(1)
            yield
    finally:
        before.undo()
