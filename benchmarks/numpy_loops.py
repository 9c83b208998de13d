"""Hand-batched NumPy for the classic policies on the Gaussian testbed.

They do the same work as `numba_loops`, a step of all runs at a time, with flat indexing. With few
arms the state is `(arms, runs)`, which makes reductions over arms several times faster.
"""

from collections import deque

import numpy as np


def simulator(policy, drift=0.0, delay=0):
    """Return a loop for `policy`."""
    epsilon = 0.1 if policy == "epsilon_greedy" else 0.0
    estimates = policy not in ("gradient", "comparison", "damped_comparison", "uniform")

    def simulate(rng, runs, steps, arms):
        order = "C" if arms <= 32 else "F"
        arm_stride, run_stride = (runs, 1) if order == "C" else (1, arms)
        offsets = np.arange(runs) * run_stride
        numbers = np.arange(arms, dtype=np.float32)

        def table(fill):
            values = np.full((arms, runs), fill, dtype=np.float64, order=order)
            return values, values.reshape(-1, order=order)

        def draw(weights):
            if order == "F":
                running = weights.cumsum(0)
            else:
                running = weights.copy()
                for arm in range(1, arms):
                    running[arm] += running[arm - 1]
            level = (rng.random(len(running[-1])) * running[-1]).astype(running.dtype)
            return np.add.reduce(running[:-1] <= level, 0, dtype=np.int16).astype(np.intp)

        def best_arm(scores):
            best = (scores == scores.max(0)).astype(np.float32)
            arm = (numbers @ best).astype(np.intp)
            tied = np.flatnonzero(best.sum(0) > 1)
            if len(tied):
                arm[tied] = draw(best[:, tied])
            return arm

        def softmax(preferences, scale=1.0):
            weights = np.exp(((preferences - preferences.max(0)) * scale).astype(np.float32))
            return weights / weights.sum(0)

        means, flat_means = table(0)
        means[:] = rng.standard_normal((arms, runs))
        best_mean = means.max(0)
        value, flat_value = table(5 if policy == "optimistic" else 0)
        flat_count = table(0)[1]
        width, flat_width = table(1e300)
        preferences, flat_preferences = table(1 / arms if policy == "pursuit" else 0)
        baseline, sums, moments = np.zeros(runs), np.zeros((5, runs)), np.zeros((steps, 2, 5))

        waiting = deque()
        for step in range(1, steps + 1):
            if drift:
                flat_means += drift * rng.standard_normal(arms * runs, np.float32)
                best_mean = means.max(0)
            if policy == "uniform":
                arm = rng.integers(arms, size=runs)
            elif policy == "ucb":
                arm = best_arm(value + np.sqrt(np.log(step) + 1e-30) * width)
            elif policy in ("epsilon_greedy", "decaying_greedy", "greedy", "optimistic"):
                arm = best_arm(value)
                if chance := min(20 / step, 1) if policy == "decaying_greedy" else epsilon:
                    uniform = rng.random(runs)
                    arm = np.where(uniform < chance, (uniform * (arms / chance)).astype(int), arm)
            elif policy == "pursuit":
                arm = draw(preferences)
            else:
                weights = softmax(value, 10.0) if policy == "softmax" else softmax(preferences)
                arm = draw(weights)

            place = arm * arm_stride + offsets
            mean = flat_means[place]
            reward = mean + rng.standard_normal(runs)
            sums[0], sums[1] = reward, mean == best_mean
            sums[2:4] += sums[:2]
            sums[4] += best_mean - mean
            moments[step - 1] = sums.sum(1), np.einsum("ij,ij->i", sums, sums)
            if delay:
                waiting.append((place, reward))
                if step <= delay:
                    continue
                place, reward = waiting.popleft()

            flat_count[place] = count = flat_count[place] + 1
            if estimates:
                old = flat_value[place]
                flat_value[place] = old + (reward - old) / count
            if policy == "ucb":
                flat_width[place] = 1 / np.sqrt(count)
            elif policy == "pursuit":
                preferences *= 0.99
                flat_preferences[best_arm(value) * arm_stride + offsets] += 0.01
            elif policy == "preference_pursuit":
                preferences -= 0.1 * weights
                flat_preferences[best_arm(value) * arm_stride + offsets] += 0.1
            elif policy in ("comparison", "damped_comparison"):
                damped = policy == "damped_comparison"
                damping = 1 - weights.reshape(-1, order=order)[place] if damped else 1
                flat_preferences[place] += (reward - baseline) * damping
                baseline += 0.1 * (reward - baseline)
            elif policy == "gradient":
                change = 0.1 * (reward - baseline)
                preferences -= change * weights
                flat_preferences[place] += change
                baseline += (reward - baseline) / step
        return moments[-1, 0, 2] / (runs * steps)

    return simulate
