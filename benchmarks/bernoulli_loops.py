"""Hand-written Thompson sampling and KL-UCB on Bernoulli arms, in Numba and in NumPy.

They do the work that `numba_loops` describes, with the shortcuts that a careful author would take.
"""

import numpy as np

from benchmarks.numba_loops import best_arm, fast, inlined, note

NEAR_ONE = 1 - 1e-12


@inlined
def gamma(d, c, rng):
    """Marsaglia and Tsang's method. With its constants kept, it beats `rng.beta`."""
    while True:
        x = rng.standard_normal()
        v = 1 + c * x
        if v > 0:
            v, u, square = v * v * v, rng.random(), x * x
            if u < 1 - 0.0331 * square * square or np.log(u) < square / 2 + d * (1 - v + np.log(v)):
                return d * v


@inlined
def upper_bound(p, negentropy, level, start):
    """Newton's method to 1e-6, from `start` if that is on its way."""
    if p == 0 or p == 1:
        return 1.0 if p == 1 else 1 - np.exp(-level)
    ceiling = (
        min(1 - (1 - p) * np.exp((p * np.log(p) - level) / (1 - p)), NEAR_ONE)
        if start <= p
        else NEAR_ONE
    )
    q = start if start > p else min(p + np.sqrt(level / 2), ceiling)
    for _ in range(50):
        excess = negentropy - p * np.log(q) - (1 - p) * np.log(1 - q) - level
        change = excess * q * (1 - q) / (q - p)
        q = min(q - change, (q + 1) / 2, NEAR_ONE)
        if abs(change) < 1e-3 * min(q - p, 1 - q) or q == NEAR_ONE:
            break
    return q


def numba_simulator(policy):
    """Return a loop for `policy`. KL-UCB solves for a bound only if it can beat the best so far."""
    is_thompson = policy == "thompson"

    @fast
    def simulate(rng, runs, steps, arms):
        moments, log_step = np.zeros((steps, 10)), np.log(np.arange(1, steps + 1))
        scores = np.empty(arms)
        for _ in range(runs):
            means = rng.random(arms)
            best_mean = means.max()
            d, c = np.full((arms, 2), 2 / 3), np.full((arms, 2), 1 / np.sqrt(6))
            count, wins, mean, negentropy, bound = np.zeros((5, arms))
            total_reward = total_optimal = regret = 0.0
            arm = 0
            for step in range(steps):
                if is_thompson:
                    for other in range(arms):  # The odds rank the arms as the Beta draws do.
                        a, b = (
                            gamma(d[other, 1], c[other, 1], rng),
                            gamma(d[other, 0], c[other, 0], rng),
                        )
                        scores[other] = a / b
                    arm = best_arm(scores, rng)
                elif step < arms:
                    arm = step
                else:
                    budget, last = log_step[step], arm
                    top = upper_bound(mean[arm], negentropy[arm], budget / count[arm], bound[arm])
                    bound[arm] = top
                    log_top, log_rest = np.log(top), np.log(max(1 - top, 1e-300))
                    for other in range(arms):
                        p = mean[other]
                        divergence = negentropy[other] - p * log_top - (1 - p) * log_rest
                        if other != last and (p > top or count[other] * divergence < budget):
                            q = upper_bound(
                                p, negentropy[other], budget / count[other], bound[other]
                            )
                            bound[other] = q
                            if q > top or (q == top and rng.random() < 0.5):
                                arm, top = other, q

                won = int(rng.random() < means[arm])
                reward = float(won)

                count[arm] += 1
                if is_thompson:
                    d[arm, won] += 1
                    c[arm, won] = 1 / np.sqrt(9 * d[arm, won])
                else:
                    wins[arm] += reward
                    mean[arm] = p = wins[arm] / count[arm]
                    negentropy[arm] = p * np.log(p) + (1 - p) * np.log(1 - p) if 0 < p < 1 else 0
                    if bound[arm] >= NEAR_ONE:
                        bound[arm] = 0

                optimal = 1.0 if means[arm] == best_mean else 0.0
                total_reward += reward
                total_optimal += optimal
                regret += best_mean - means[arm]
                note(moments[step], (reward, optimal, total_reward, total_optimal, regret))
        return moments[-1, 4] / (runs * steps)

    return simulate


def numpy_simulator(policy):
    """Return a loop for `policy`, which takes a step of all runs at a time."""

    def kl_bounds(wins, losses, step):
        count = np.maximum(wins + losses, 1)
        p = np.clip(wins / count, 1e-6, 1 - 1e-6)
        rest, level = 1 - p, np.float32(np.log(step)) / count
        u = (2 / 3 * level + np.sqrt(level * level / 9 + 2 * p * rest * level)) / rest
        for _ in range(2):
            u = np.minimum(u, 16)
            gap = -rest * np.expm1(-u)
            u -= (rest * u - p * np.log1p(gap / p) - level) * (p + gap) / gap
        return p - rest * np.expm1(-u)

    def simulate(rng, runs, steps, arms):
        means, rows = rng.random((runs, arms)), np.arange(runs) * arms
        best_mean, counts = means.max(1), np.zeros((2, runs, arms), np.float32)
        sums, moments = np.zeros((5, runs)), np.zeros((steps, 2, 5))
        for step in range(1, steps + 1):
            if policy == "thompson":
                losses, wins = rng.standard_gamma(counts + 1, dtype=np.float32)
                arm = (wins / np.maximum(losses, 1e-30)).argmax(1)
            else:
                # Only the first steps may be timed, so they must cost what later ones do.
                best = kl_bounds(counts[1], counts[0], max(step, 2)).argmax(1)
                arm = step - 1 if step <= arms else best
            mean = means.reshape(-1)[rows + arm]
            won = rng.random(runs) < mean
            counts.reshape(-1)[won * means.size + rows + arm] += 1

            sums[0], sums[1] = won, mean == best_mean
            sums[2:4] += sums[:2]
            sums[4] += best_mean - mean
            moments[step - 1] = sums.sum(1), np.einsum("ij,ij->i", sums, sums)
        return moments[-1, 0, 2] / (runs * steps)

    return simulate
