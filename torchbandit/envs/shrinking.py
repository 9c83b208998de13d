"""How much the arms of each A/B test really differ, by empirical Bayes.

In a test with the pooled rate m, the arms' rates come from Beta(κm, κ(1 - m)), with
κ = 1 / (s² m (1 - m)). The spread s is about the standard deviation of their log-odds, which
compares across tests. How common each s is in the table is estimated by maximum likelihood over a
grid (Kiefer and Wolfowitz's mixing distribution), so tests of identical arms keep s near 0.
"""

__lazy_modules__ = ["scipy.special"]

import numpy as np
from scipy.special import betaln, softmax, xlog1py, xlogy

from torchbandit.envs.counts import Counts

SPREADS = np.append(0.0, np.geomspace(1e-3, 8, 27))
ROUNDS = 1000
# So many tests settle how common each spread is.
MAX_FITTED = 5000


def pooled_rates(counts: Counts) -> np.ndarray:
    """Return each test's clicks over its impressions, `(tests,)`."""
    return counts.per_test(counts.clicks) / counts.per_test(counts.impressions)


def spread_chances(counts: Counts) -> np.ndarray:
    """Return the posterior probability of each of the `SPREADS`, `(tests, spreads)`."""
    pooled = pooled_rates(counts)
    # Where all clicked or none did, the arms are alike, and say nothing of other tests.
    telling = (pooled > 0) & (pooled < 1)
    rate = np.where(telling, pooled, 0.5).repeat(counts.arms)
    evidence = np.stack([_log_likelihood(counts, rate, spread) for spread in SPREADS], 1)[telling]
    chances = np.zeros((len(pooled), len(SPREADS)))
    chances[:, 0] = 1
    if telling.any():
        sample = evidence[:: -(-len(evidence) // MAX_FITTED)]
        chances[telling] = softmax(evidence + np.log(_mixture(softmax(sample, 1))), 1)
    return chances


def _log_likelihood(counts: Counts, rate: np.ndarray, spread: float) -> np.ndarray:
    """Return each test's beta-binomial log-likelihood, up to a constant of its own."""
    clicks, misses = counts.clicks, counts.impressions - counts.clicks
    if spread:
        a, b = 1 / (spread**2 * (1 - rate)), 1 / (spread**2 * rate)
        arms = betaln(a + clicks, b + misses) - betaln(a, b)
        correlation = 1 / (a + b + 1)
    else:
        arms, correlation = xlogy(clicks, rate) + xlog1py(misses, -rate), 0 * rate
    # The pooled rate was fitted to these arms. Without this term of restricted likelihood, the
    # variance between two arms would come out at half its size.
    information = counts.per_test(counts.impressions / (1 + (counts.impressions - 1) * correlation))
    return counts.per_test(arms) - np.log(information) / 2


def _mixture(likelihood: np.ndarray) -> np.ndarray:
    """Return the weights of the columns that make all rows most likely, by EM."""
    weights = np.full(likelihood.shape[1], 1 / likelihood.shape[1])
    for _ in range(ROUNDS):
        weights *= (1 / (likelihood @ weights)) @ likelihood / len(likelihood)
        weights = weights.clip(min=1e-12)  # A test outside the sample may need any spread.
    return weights
