"""The function that scores policies on a log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from torchbandit.core.errors import InputError, numbers, one_of, whole_number
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.core.problem import MAX_STEPS
from torchbandit.engine.setup import find_device
from torchbandit.experiments.lineup import Policies, lineup
from torchbandit.experiments.sweeps import Sweep
from torchbandit.offline.estimators import ESTIMATORS
from torchbandit.offline.evaluation import Evaluation
from torchbandit.offline.reading import read_log
from torchbandit.offline.scoring import Options, Scorer


def evaluate(
    log: Any,
    policies: Policy | Sweep | Policies | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    propensities: str = "logged",
    arms: int | Sequence[Any] | None = None,
    bounds: Sequence[float] | None = None,
    decimal: str | None = None,
    estimators: Sequence[str] = ESTIMATORS,
    train: float = 0.5,
    reward_model: Model | None = None,
    switch: float | None = None,
    steps: int = 1000,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> Evaluation:
    """Estimate the mean reward that each policy would have earned, with 95% intervals.

    No module is changed: copies of them learn.

    >>> import torchbandit as tb
    >>> log = {"arm": ["a", "b"] * 50, "reward": [1, 0] * 50, "propensity": [0.5] * 100}
    >>> result = evaluate(log, [tb.policies.Uniform(), tb.policies.greedy()])
    >>> [(each.value, each.effective_rows) for each in result.estimates if each.estimator == "ips"]
    [(0.5, 100.0), (1.0, 25.0)]

    Args:
        log: A table's path, an agent's decision log, a data frame, or a dict of arrays. Rows are
            in the order of time. In a dict, "context", "target", "available" and "arm_context"
            need no `columns`, and may have more axes.
        policies: One, a list, or a dict of them by label. None if there is a target.
        columns: Where the log has its "arm", "reward" and "propensity", if not under those names.
            "context" lists features, and "categories" those whose numbers are codes. "target"
            names the probability that a policy of your own gives the logged arm, or lists a
            column for each arm, as "available" does. "arm_context" lists features arm by arm.
        propensities: "logged"; "uniform" to state that all arms were equally likely; "estimate".
        arms: All arms, or their number, if the log does not show each of them.
        bounds: The lowest and highest possible reward. Rewards of 0 and 1 need none.
        decimal: The decimal mark, "." or ",", for a table that leaves it open.
        estimators: Those to work out.
        train: The share of the rows, from the start, on which a policy that learns is trained.
        reward_model: For dm, dr and switch_dr. `Linear` with a context, and otherwise `Tabular`.
        switch: The largest weight that switch_dr corrects for. By default √rows.
        steps: The most decisions that a learner makes in replay.
    """
    chosen = [estimators] if isinstance(estimators, str) else estimators
    if not (isinstance(chosen, list | tuple) and chosen):
        raise InputError(f"estimators must be a list like [ips,dr], not {estimators!r}.")
    options = Options(
        tuple(dict.fromkeys(one_of("Each estimator", name, ESTIMATORS) for name in chosen)),
        _number("train", train, high=1),
        None if reward_model is None else require(reward_model, "mean"),
        None if switch is None else _number("switch", switch),
        whole_number("steps", steps, high=MAX_STEPS),
        whole_number("seed", seed, low=0),
    )
    if options.train == 1:
        raise InputError("train must be below 1, so that some rows are left to score.")
    listed: Any = [policies] if isinstance(policies, Policy | Sweep) else policies
    contenders = {} if listed is None else {each.label: each.policy for each in lineup(listed)}
    place = find_device(device)
    found = read_log(log, columns, propensities, arms, bounds, decimal, options.seed)
    rows = replace(found, device=place)
    if not contenders and rows.target is None:
        raise InputError("There is nothing to score. Give a policy, or probabilities as a target.")
    # A user's module may draw from torch's own generators, which the seed must decide too.
    with torch.random.fork_rng([place.index] * (place.type == "cuda")):
        return Scorer(rows, contenders, options).evaluation()


def _number(name: str, value: Any, high: float = float("inf")) -> float:
    if (found := numbers(name, value, 0, high)).ndim:
        raise InputError(f"{name} must be one number, not {value!r}.")
    return float(found)
