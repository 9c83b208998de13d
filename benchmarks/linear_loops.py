"""Hand-written NumPy and Numba for LinUCB and LinTS on `tb.envs.Linear(arms, features)`.

Both are the textbook forms, `Linear(ridge=1, intercept=False)`, and do the product's work: float64
state, random ties, and the mean and spread over runs of each metric at each step. They keep A⁻¹ by
Sherman and Morrison's formula, which is cheaper than the product's square root and fails on
unscaled features. One product gives every arm's A⁻¹x, estimate and true mean, and the update
reuses it.
"""

import numpy as np

from benchmarks.numba_loops import best_arm, fast, note


def numpy_simulator(policy):
    """Return a loop for "lin_ucb" or "lin_ts" that takes a step of all runs at a time."""

    def simulate(rng, runs, steps, arms, features):
        # For each run, feature and arm: a row of A⁻¹, the estimated weight and the true one.
        table = np.zeros((runs, features, arms, features + 2))
        table[..., :features] = np.eye(features)[:, None]
        table[..., -1] = rng.standard_normal((runs, features, arms)) / np.sqrt(features)
        flat, run = table.reshape(runs, features, -1), np.arange(runs)
        metrics, moments = np.zeros((5, runs)), np.zeros((steps, 2, 5))
        for step in range(steps):
            x = rng.standard_normal((runs, 1, features))
            product = (x @ flat).reshape(runs, arms, -1)
            variance = (product[..., :features] @ x.mT)[..., 0]
            width, means = np.sqrt(variance), product[..., -1]
            if policy == "lin_ts":
                width *= rng.standard_normal((runs, arms))
            scores = np.ascontiguousarray((product[..., -2] + width).T)
            best = scores == scores.max(0)
            arm = best.argmax(0)
            if len(tied := np.flatnonzero(best.sum(0) > 1)):
                arm[tied] = (best[:, tied] * rng.random((arms, len(tied)))).argmax(0)

            pulled = product[run, arm]
            gap = np.ascontiguousarray(means.T).max(0) - pulled[:, -1]
            reward = pulled[:, -1] + rng.standard_normal(runs)
            gain = pulled[:, :features] / (1 + variance[run, arm])[:, None]
            pulled[:, -2] -= reward
            pulled[:, -1] = 0
            table[run, :, arm] -= np.einsum("ri,rj->rij", gain, pulled)

            metrics[0], metrics[1] = reward, gap == 0
            metrics[2:4] += metrics[:2]
            metrics[4] += gap
            moments[step] = metrics.sum(1), np.einsum("mr,mr->m", metrics, metrics)
        return moments[-1, 0, 2] / (runs * steps)

    return simulate


def numba_simulator(policy):
    """Return a loop for "lin_ucb" or "lin_ts" that takes one run at a time."""
    draws = policy == "lin_ts"

    @fast
    def simulate(rng, runs, steps, arms, features):
        moments, part = np.zeros((steps, 10)), features + 2
        x, scores, variances = np.empty(features), np.empty(arms), np.empty(arms)
        product = np.empty(arms * part)
        for _ in range(runs):
            table = np.zeros((features, arms * part))
            for i in range(features):
                for arm in range(arms):
                    table[i, arm * part + i] = 1
                    table[i, arm * part + part - 1] = rng.standard_normal() / np.sqrt(features)
            total_reward = total_optimal = regret = 0.0
            for step in range(steps):
                product[:] = 0
                for i in range(features):
                    x[i] = value = rng.standard_normal()
                    row = table[i]
                    for j in range(len(row)):
                        product[j] += value * row[j]
                best_mean = -np.inf
                for arm in range(arms):
                    own, variance = product[arm * part : (arm + 1) * part], 0.0
                    for i in range(features):
                        variance += own[i] * x[i]
                    factor = rng.standard_normal() if draws else 1.0
                    scores[arm] = own[features] + factor * np.sqrt(variance)
                    variances[arm], best_mean = variance, max(best_mean, own[features + 1])

                arm = best_arm(scores, rng)
                own = product[arm * part : (arm + 1) * part]
                mean, scale = own[features + 1], 1 / (1 + variances[arm])
                reward = mean + rng.standard_normal()
                own[features] -= reward
                for i in range(features):
                    row, gain = table[i, arm * part : (arm + 1) * part], own[i] * scale
                    for j in range(features + 1):
                        row[j] -= gain * own[j]

                optimal = 1.0 if mean == best_mean else 0.0
                total_reward += reward
                total_optimal += optimal
                regret += best_mean - mean
                note(moments[step], (reward, optimal, total_reward, total_optimal, regret))
        return moments[-1, 4] / (runs * steps)

    return simulate
