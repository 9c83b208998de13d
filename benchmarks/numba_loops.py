"""Hand-written Numba loops for the classic policies on the Gaussian testbed.

They do the product's work: random ties, float64 state, and the mean and spread over runs of each
metric at each step. They are written for speed: one run at a time, so that its state stays in the
first-level cache; a NumPy `Generator`; `fastmath`; and only the pulled arm's terms recomputed.
They count each arm's pulls, but are spared sorting those counts by rank.
"""

import numpy as np
from numba import njit

fast = njit(fastmath={"nsz", "arcp", "contract", "afn", "reassoc"}, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")


@inlined
def best_arm(scores, rng):
    best, top, ties = 0, scores[0], 1
    for arm in range(1, len(scores)):
        score = scores[arm]
        if score >= top:  # A branch that is mostly predicted beats a scan without branches.
            if score > top:
                best, top, ties = arm, score, 1
            else:
                ties += 1
                if rng.random() * ties < 1:
                    best = arm
    return best


@inlined
def draw(weights, total, rng):
    level, arm = rng.random() * total, 0
    for other in range(len(weights) - 1):
        level -= weights[other]
        arm += level >= 0
    return arm


@inlined
def note(moments, metrics):
    for column, x in enumerate(metrics):
        moments[2 * column] += x
        moments[2 * column + 1] += x * x


@inlined
def softmax(preferences, scale, weights):
    top, total = preferences[0], 0.0
    for preference in preferences:
        top = max(top, preference)
    for arm in range(len(weights)):
        weights[arm] = np.exp(np.float32((preferences[arm] - top) * scale))
        total += weights[arm]
    return total


def simulator(policy, drift=0.0, delay=0):
    """Return a loop for `policy`. The arguments are constants that Numba folds away."""
    is_decaying = policy == "decaying_greedy"
    is_greedy = is_decaying or policy in ("epsilon_greedy", "greedy", "optimistic")
    is_ucb, is_softmax, is_gradient = policy == "ucb", policy == "softmax", policy == "gradient"
    is_pursuit, is_preference_pursuit = policy == "pursuit", policy == "preference_pursuit"
    is_damped = policy == "damped_comparison"
    is_comparison = is_damped or policy == "comparison"
    is_uniform = policy == "uniform"
    estimates = not (is_gradient or is_comparison or is_uniform)
    epsilon = 0.1 if policy == "epsilon_greedy" else 0.0
    initial = 5.0 if policy == "optimistic" else 0.0

    @fast
    def simulate(rng, runs, steps, arms):
        moments = np.zeros((steps, 10))
        root_log = np.sqrt(np.log(np.arange(1, steps + 1)) + 1e-30)
        weights, scores = np.empty(arms), np.empty(arms)
        late_arms, late_rewards = np.zeros(delay, np.int64), np.zeros(delay)
        for _ in range(runs):
            means = rng.standard_normal(arms)
            best_mean = means.max()
            value, count, width = np.full(arms, initial), np.zeros(arms), np.full(arms, 1e300)
            preferences, probabilities = np.zeros(arms), np.full(arms, 1 / arms)
            baseline = total_reward = total_optimal = regret = 0.0
            total = 1.0
            for step in range(steps):
                if drift > 0:
                    best_mean = -np.inf
                    for other in range(arms):
                        means[other] += drift * rng.standard_normal()
                        best_mean = max(best_mean, means[other])
                chance = 20 / (step + 1) if is_decaying else epsilon
                if is_uniform or (chance > 0 and rng.random() < chance):
                    arm = int(rng.random() * arms)
                elif is_greedy:
                    arm = best_arm(value, rng)
                elif is_ucb:
                    for other in range(arms):
                        scores[other] = value[other] + root_log[step] * width[other]
                    arm = best_arm(scores, rng)
                elif is_pursuit:
                    arm = draw(probabilities, 1.0, rng)
                elif is_softmax:
                    arm = draw(weights, softmax(value, 10.0, weights), rng)
                else:
                    total = softmax(preferences, 1.0, weights)
                    arm = draw(weights, total, rng)

                reward = means[arm] + rng.standard_normal()
                optimal = 1.0 if means[arm] == best_mean else 0.0
                total_reward += reward
                total_optimal += optimal
                regret += best_mean - means[arm]
                note(moments[step], (reward, optimal, total_reward, total_optimal, regret))
                if delay > 0:
                    place = step % delay
                    arm, late_arms[place] = late_arms[place], arm
                    reward, late_rewards[place] = late_rewards[place], reward
                    if step < delay:
                        continue

                count[arm] += 1
                if estimates:
                    value[arm] += (reward - value[arm]) / count[arm]
                if is_ucb:
                    width[arm] = 1 / np.sqrt(count[arm])
                elif is_pursuit:
                    for other in range(arms):
                        probabilities[other] *= 0.99
                    probabilities[best_arm(value, rng)] += 0.01
                elif is_preference_pursuit:
                    for other in range(arms):
                        preferences[other] -= 0.1 / total * weights[other]
                    preferences[best_arm(value, rng)] += 0.1
                elif is_comparison:
                    damping = 1 - weights[arm] / total if is_damped else 1.0
                    preferences[arm] += (reward - baseline) * damping
                    baseline += 0.1 * (reward - baseline)
                elif is_gradient:
                    change = 0.1 * (reward - baseline)
                    for other in range(arms):
                        preferences[other] -= change / total * weights[other]
                    preferences[arm] += change
                    baseline += (reward - baseline) / (step + 1)
        return moments[-1, 4] / (runs * steps)

    return simulate
