"""Simulated logs whose answers are known, and how often the intervals of estimates hold them."""

from typing import NamedTuple

import numpy as np

import torchbandit as tb

MEANS = np.array([0.3, 0.4, 0.5, 0.6, 0.7])
SHARES = np.array([0.4, 0.25, 0.15, 0.1, 0.1])


class Case(NamedTuple):
    """A log, and each arm's true mean: `(arms,)`, or `(rows, arms)` with a context."""

    log: dict
    means: np.ndarray


def fixed(seed, rows=1000, means=MEANS, noise=None):
    """Each arm has a fixed share. `noise` draws factors around 1, in place of clicks."""
    rng = np.random.default_rng(seed)
    arm = rng.choice(len(means), rows, p=SHARES)
    reward = rng.random(rows) < means[arm] if noise is None else means[arm] * noise(rng, rows)
    return Case({"arm": arm, "reward": reward, "propensity": SHARES[arm]}, means)


def contextual(seed, rows=1000):
    """Rewards are logistic in two features, and the logging policy leans on one of them."""
    rng = np.random.default_rng(seed)
    context = rng.normal(size=(rows, 2))
    means = 1 / (1 + np.exp(-context @ np.array([[2, -2, 0], [0, 1, -2]]) - [0.5, 0, -0.5]))
    chances = np.where(context[:, :1] > 0, [0.6, 0.2, 0.2], [0.2, 0.5, 0.3])
    arm, each = _draw(rng, chances), np.arange(rows)
    reward = rng.random(rows) < means[each, arm]
    log = {"arm": arm, "reward": reward, "propensity": chances[each, arm], "context": context}
    return Case(log, means)


def agent(seed, rows=1000, means=MEANS, batch=25, **options):
    """A Thompson agent gets its rewards after each `batch` of decisions."""
    rng, found = np.random.default_rng(seed), []
    live = tb.Agent(tb.policies.Thompson(), len(means), "binary", seed, **options)
    for _ in range(rows // batch):
        made = live.choose_many(batch)
        reward = rng.random(batch) < means[made.arms]
        live.update_many(made.ids, reward)
        found.append((made.arms, reward, made.propensities))
    columns = map(np.concatenate, zip(*found, strict=True))
    return Case(dict(zip(("arm", "reward", "propensity"), columns, strict=True)), means)


def plain_thompson(seed, rows=1000, means=MEANS):
    """Thompson sampling with no floor, an update at each step, and propensities by quadrature."""
    rng, grid = np.random.default_rng(seed), (np.arange(100) + 0.5) / 100
    mass = np.full((len(means), len(grid)), 1 / len(grid))
    below, found = mass.cumsum(1) - mass / 2, []
    for pick, click in rng.random((rows, 2)):
        chances = (mass / below) @ below.prod(0)
        chances /= chances.sum()
        arm = min(chances.cumsum().searchsorted(pick), len(means) - 1)
        found.append((arm, reward := click < means[arm], chances[arm]))
        mass[arm] = mass[arm] * (grid if reward else 1 - grid) + 1e-60
        mass[arm] /= mass[arm].sum()
        below[arm] = mass[arm].cumsum() - mass[arm] / 2
    columns = map(np.array, zip(*found, strict=True))
    return Case(dict(zip(("arm", "reward", "propensity"), columns, strict=True)), means)


class Record(NamedTuple):
    """How one estimator did for one policy, over many logs.

    Attributes:
        bias: The mean error, in standard errors of that mean.
        covered: The share of intervals that held the truth.
        width: The mean width, over the 3.92 standard deviations that the errors call for.
        ordinary: The share that ± 1.96 standard errors would have covered, for ips of uniform.
        poor: The share of logs on which poor overlap was reported.
    """

    bias: float
    covered: float
    width: float
    ordinary: float
    poor: float


def study(make, logs, estimators=("ips", "dr")):
    """Score the uniform policy, and a greedy one that learns, on the logs `make(seed)`."""
    policies, found = {"uniform": tb.policies.Uniform(), "greedy": tb.policies.greedy()}, {}
    for seed in range(logs):
        log, means = make(seed)
        arms, truths = means.shape[-1], _truths(log, means)
        result = tb.offline.evaluate(log, policies, arms=arms, estimators=estimators)
        terms = log["reward"] / log["propensity"] / arms
        ordinary = abs(terms.mean() - truths["uniform"]) <= 1.96 * terms.std() / len(terms) ** 0.5
        for policy, estimator, value, low, high, _ in result.estimates:
            truth = truths[policy]
            poor = any(
                n.startswith((f"{policy}: Poor", f"{policy}: No over")) for n in result.notes
            )
            row = value - truth, low <= truth <= high, high - low, ordinary, poor
            found.setdefault((policy, estimator), []).append(row)
    return {key: _record(*np.array(rows).T) for key, rows in found.items()}


def _record(error, covered, width, ordinary, poor):
    bias = error.mean() / error.std() * len(error) ** 0.5
    needed = 2 * 1.96 * error.std()
    return Record(bias, covered.mean(), width.mean() / needed, ordinary.mean(), poor.mean())


def _truths(log, means):
    """The greedy policy takes the arms with the best average in the first half of the log."""
    half, arms = len(log["arm"]) // 2, means.shape[-1]
    pulls, totals = (np.bincount(log["arm"][:half], w, arms) for w in (None, log["reward"][:half]))
    averages = totals / np.maximum(pulls, 1)
    later = means[half:].mean(0) if means.ndim == 2 else means
    return {"uniform": means.mean(), "greedy": later[averages >= averages.max() - 1e-12].mean()}


def _draw(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)
