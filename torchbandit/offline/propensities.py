"""Propensities for a log that has none."""

__lazy_modules__ = ["scipy"]

import warnings
from dataclasses import replace

import numpy as np
from scipy import special

from torchbandit.core.errors import InputError
from torchbandit.offline.log import Log

SOURCES = ("logged", "uniform", "estimate")
# Counts that a uniform log would show less often than this refute the claim that it was one.
REFUTED = 1e-9
# A classifier's probabilities are fitted to at most so many rows, spread over the log.
MAX_FIT_VALUES = 2**24


def as_uniform(log: Log) -> Log:
    """Give every available arm the same propensity, unless the arms' counts rule that out."""
    if log.available is None:
        propensity = np.full(len(log), 1 / log.arms)
        expected = np.full(log.arms, len(log) / log.arms)
    else:
        propensity = 1 / log.available.sum(1)
        expected = np.einsum("r,ra->a", propensity, log.available)
    counts, ever = np.bincount(log.arm, minlength=log.arms), expected > 0
    surprise = np.divide((counts - expected) ** 2, expected, where=ever, out=np.zeros(log.arms))
    notes = ["The log is taken to be uniform, as stated."]
    if ever.sum() > 1 and special.chdtrc(ever.sum() - 1, surprise.sum()) < REFUTED:
        arm = int(surprise.argmax())
        if expected[ever].min() >= 5:
            raise InputError(
                f"{log.name} is not uniform: the arm {log.labels[arm]} has {counts[arm]:,} rows, "
                f"where about {expected[arm]:,.0f} are due. If the arms had fixed but unequal "
                "shares, use propensities=estimate."
            )
        notes.append(f"That is doubtful: the arm {log.labels[arm]} has {counts[arm]:,} rows.")
    return replace(log, propensity=propensity, notes=[*log.notes, *notes])


def estimated(log: Log) -> Log:
    """Estimate propensities: the arms' shares, or a multinomial regression on the context."""
    if log.available is not None:
        raise InputError("Propensities cannot be estimated where the available arms change.")
    counts = np.bincount(log.arm, minlength=log.arms)
    if log.context is None or (counts > 0).sum() == 1:
        propensity, way = counts[log.arm] / len(log), "each arm's share of the rows"
    else:
        propensity, way = _regressed(log, log.context), "a logistic regression on the context"
    note = (
        f"Propensities are estimated, by {way}. No interval allows for an error in that: if the "
        "logging policy changed over time or saw more than this, all estimates may be biased."
    )
    return replace(log, propensity=propensity, notes=[*log.notes, note])


def _regressed(log: Log, context: np.ndarray) -> np.ndarray:
    # These take a second to import, and few logs need them.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    every = -(-len(log) * max(log.arms, log.features) // MAX_FIT_VALUES)
    seen, firsts = np.unique(log.arm, return_index=True)
    fitted = np.union1d(np.arange(0, len(log), every), firsts)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        classifier.fit(context[fitted], log.arm[fitted])
    propensity = np.empty(len(log))
    for rows in log.chunks(range(len(log))):
        places = np.searchsorted(seen, log.arm[rows])
        propensity[rows] = classifier.predict_proba(context[rows])[np.arange(len(places)), places]
    # An arm that was pulled had a chance, and a log cannot show one far below 1 in its length.
    return propensity.clip(min=1 / len(log))
