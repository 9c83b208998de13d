"""Hand-written Exp3, sliding-window UCB and successive elimination on Bernoulli arms.

They do the work that `numba_loops` describes, with the shortcuts that a careful author would take.
"""

import numpy as np

from benchmarks.numba_loops import best_arm, draw, fast, inlined, note

WINDOW = 100
DELTA = 0.05


def exploration(arms, steps):
    return min(1.0, np.sqrt(arms * np.log(arms) / (np.e - 1) / steps))


@inlined
def likelihood(wins, count):
    """Return the highest log-likelihood of so many wins."""
    if wins <= 0 or wins >= count:
        return 0.0
    return wins * np.log(wins / count) + (count - wins) * np.log(1 - wins / count)


def numba_simulator(policy):
    """Exp3 changes one weight a step. The search tests only remaining arms, until it is over."""
    is_exp3, is_window = policy == "exp3", policy == "window_ucb"

    @fast
    def loop(rng, runs, steps, arms, gamma):
        moments, log_step = np.zeros((steps, 10)), np.log(np.arange(1, steps + 1))
        levels = np.log((arms - 1) * (log_step + 1) ** 2 / DELTA)
        scores, recent = np.empty(arms), np.empty((WINDOW, 2), np.int64)
        for _ in range(runs):
            means = rng.random(arms)
            best_mean = means.max()
            count, wins, mean, own = np.zeros((4, arms))
            weights, total, width = np.ones(arms), float(arms), np.full(arms, 1e300)
            remaining, left = np.arange(arms), arms
            total_reward = total_optimal = regret = 0.0
            for step in range(steps):
                if is_exp3:
                    explores = rng.random() < gamma
                    arm = int(rng.random() * arms) if explores else draw(weights, total, rng)
                elif is_window:
                    root = np.sqrt(log_step[max(min(step, WINDOW), 1) - 1] + 1e-30)
                    for other in range(arms):
                        scores[other] = mean[other] + root * width[other]
                    arm = best_arm(scores, rng)
                else:
                    arm = remaining[step % left]

                won = int(rng.random() < means[arm])
                reward = float(won)

                if is_exp3:
                    if won:
                        chance = (1 - gamma) * weights[arm] / total + gamma / arms
                        more = weights[arm] * np.expm1(gamma / (arms * chance))
                        weights[arm] += more
                        total += more
                        if total > 1e100:
                            weights /= total
                            total = 1.0
                elif is_window:
                    old, lost = recent[step % WINDOW, 0], recent[step % WINDOW, 1]
                    recent[step % WINDOW, 0], recent[step % WINDOW, 1] = arm, won
                    for which, pulls, paid in ((arm, 1, won), (old, -1, -lost)):
                        if pulls > 0 or step >= WINDOW:
                            count[which] += pulls
                            wins[which] += paid
                            mean[which] = wins[which] / max(count[which], 1)
                            width[which] = 1 / np.sqrt(count[which] + 1e-300)
                elif left > 1:
                    count[arm] += 1
                    wins[arm] += reward
                    mean[arm], own[arm] = wins[arm] / count[arm], likelihood(wins[arm], count[arm])
                    leader, kept = remaining[0], 0
                    for place in range(1, left):
                        if mean[remaining[place]] > mean[leader]:
                            leader = remaining[place]
                    for place in range(left):
                        other = remaining[place]
                        both = likelihood(wins[leader] + wins[other], count[leader] + count[other])
                        if own[leader] + own[other] - both <= levels[step]:
                            remaining[kept] = other
                            kept += 1
                    left = kept

                optimal = 1.0 if means[arm] == best_mean else 0.0
                total_reward += reward
                total_optimal += optimal
                regret += best_mean - means[arm]
                note(moments[step], (reward, optimal, total_reward, total_optimal, regret))
        return moments[-1, 4] / (runs * steps)

    return lambda rng, runs, steps, arms: loop(rng, runs, steps, arms, exploration(arms, steps))


def numpy_simulator(policy):
    """Return a loop for `policy`, which takes a step of all runs at a time."""

    def likelihoods(wins, count):
        p = np.clip(wins / np.maximum(count, 1), 1e-6, 1 - 1e-6)
        return wins * np.log(p) + (count - wins) * np.log(1 - p)

    def simulate(rng, runs, steps, arms):
        means, rows = rng.random((runs, arms)), np.arange(runs) * arms
        best_mean, gamma = means.max(1), exploration(arms, steps)
        (count, wins), gains = np.zeros((2, runs, arms), np.float32), np.zeros((runs, arms))
        remaining, recent = np.ones((runs, arms), bool), [None] * WINDOW
        jitter = rng.random((runs, arms), np.float32) * 1e-6
        sums, moments = np.zeros((5, runs)), np.zeros((steps, 2, 5))
        for step in range(1, steps + 1):
            if policy == "exp3":
                weights = np.exp((gains - gains.max(1, keepdims=True)).astype(np.float32))
                weights *= (1 - gamma) / weights.sum(1, keepdims=True)
                weights += gamma / arms
                arm = (weights.cumsum(1)[:, :-1] <= rng.random((runs, 1), np.float32)).sum(1)
            elif policy == "window_ucb":
                log = np.float32(np.log(max(min(step - 1, WINDOW), 1)))
                bounds = wins / np.maximum(count, 1) + np.sqrt(log / np.maximum(count, 1))
                arm = (np.where(count > 0, bounds, 8) + jitter).argmax(1)
            else:
                place = remaining.cumsum(1, dtype=np.int16)
                arm = (place > (step - 1) % place[:, -1:].astype(np.int32)).argmax(1)
            pulled = rows + arm
            mean = means.reshape(-1)[pulled]
            won = rng.random(runs) < mean

            if policy == "exp3":
                gains.reshape(-1)[pulled] += won * (gamma / arms) / weights.reshape(-1)[pulled]
            else:
                count.reshape(-1)[pulled] += 1
                wins.reshape(-1)[pulled] += won
            if policy == "window_ucb":
                if old := recent[step % WINDOW]:
                    count.reshape(-1)[old[0]] -= 1
                    wins.reshape(-1)[old[0]] -= old[1]
                recent[step % WINDOW] = pulled, won
            elif policy == "successive_elimination":
                leader = rows + (remaining * (1 + wins / np.maximum(count, 1))).argmax(1)
                own = likelihoods(wins, count)
                best, w, n = (values.reshape(-1)[leader, None] for values in (own, wins, count))
                level = np.log((arms - 1) * (np.log(step) + 1) ** 2 / DELTA)
                remaining &= best + own - likelihoods(w + wins, n + count) <= level

            sums[0], sums[1] = won, mean == best_mean
            sums[2:4] += sums[:2]
            sums[4] += best_mean - mean
            moments[step - 1] = sums.sum(1), np.einsum("ij,ij->i", sums, sums)
        return moments[-1, 0, 2] / (runs * steps)

    return simulate
