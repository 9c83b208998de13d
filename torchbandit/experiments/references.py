"""The even split that stands beside searches for the best arm, and beside bandits in A/B tests."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError
from torchbandit.core.problem import Problem
from torchbandit.engine.outcome import Outcome
from torchbandit.envs.ab_tests import Table
from torchbandit.experiments.lineup import Contender, short
from torchbandit.policies.best_arm.even_split import EvenSplit, same_terms
from torchbandit.policies.uniform import Uniform

Terms = dict[str, Any]

log = logging.getLogger("torchbandit")


def references(contenders: Sequence[Contender], problem: Problem) -> list[Contender]:
    """Return an even split for each of the terms on which `contenders` stop, unless one takes part.

    A sweep over those terms gets none, which would double it. Its winner gets one on fresh runs.
    """
    families: dict[str, list[Terms]] = {}
    for each in contenders:
        if each.policy.offers("recommend"):
            families.setdefault(each.family, []).append(same_terms(each.policy))
    present = [same_terms(each.policy) for each in contenders if type(each.policy) is EvenSplit]
    wanted: list[Terms] = []
    for first, *rest in families.values():
        if all(terms == first for terms in rest) and first not in [*present, *wanted]:
            wanted.append(first)

    found, taken = [], {each.label for each in contenders}
    for terms in (terms for terms in wanted if _possible(terms, problem)):
        words = _words(terms) if len(wanted) > 1 or present else []
        label = " ".join(["even_split", *words, "(reference)"])
        while label in taken:
            label += "'"
        taken.add(label)
        found.append(Contender(label, label, {}, EvenSplit(**terms), reference=True))
    return found


def traffic_split(contenders: Sequence[Contender], env: Environment) -> list[Contender]:
    """Return the policy that A/B tests really had, unless it takes part, or only searches do."""
    policies, label = [each.policy for each in contenders], "even split"
    searching = all(policy.offers("recommend") for policy in policies)
    if type(env) is not Table or searching or Uniform in map(type, policies):
        return []
    while label in (each.label for each in contenders):
        label += "'"
    return [Contender(label, label, {}, Uniform(), reference=True)]


def stands_beside(reference: Outcome, outcome: Outcome) -> bool:
    """Say whether `reference` has stopped on the same terms as `outcome`, or never stops."""
    if not reference.is_search:
        return True
    terms = (pair for pair in reference.settings.items() if pair[0].startswith("policy."))
    return (
        outcome.is_search
        and outcome.fixed_budget == reference.fixed_budget
        and all(outcome.settings.get(name, value) == value for name, value in terms)
    )


def _possible(terms: Terms, problem: Problem) -> bool:
    """A user's search may work where the split's rule does not, as with heavy tails."""
    try:
        trial = EvenSplit(**terms)
        trial.select_runs(torch.arange(1), problem.runs)
        trial.reset(replace(problem, runs=1))
    except InputError as error:
        log.warning("The even split is left out of the results, since it was refused: %s", error)
        return False
    return True


def _words(terms: Terms) -> list[str]:
    """Name the budget, or delta and any other term that is not the default."""
    usual = same_terms(EvenSplit()) | {"delta": None}
    return [
        f"{name}={'varied' if isinstance(value, list) else short(value)}"
        for name, value in terms.items()
        if value != usual.get(name)
    ]
