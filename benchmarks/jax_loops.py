"""Hand-written JAX for a GPU: one `lax.scan` over all steps, with the work of `numba_loops`.

Updates are masked, so that XLA fuses them. Draws are float32, from its fastest generator.
"""

import os
from functools import partial

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def simulator(policy, runs, steps, arms, arms_first):
    """Return a loop for `policy`. The state is `(arms, runs)` if `arms_first`."""
    shape, axis = ((arms, runs), 0) if arms_first else ((runs, arms), 1)
    column = (1, runs) if arms_first else (runs, 1)
    numbers = jnp.expand_dims(jnp.arange(arms, dtype=jnp.int32), 1 - axis)
    total = partial(jnp.sum, axis=axis, keepdims=True)
    highest = partial(jnp.max, axis=axis, keepdims=True)

    def best_arm(scores, uniform):
        """A random rotation of the arms breaks ties, which costs less than a running sum."""
        first = (uniform * arms).astype(jnp.int32)
        order = jnp.where(scores == highest(scores), (numbers + first) % arms, 0)
        return (highest(order) - first) % arms

    def step(means, state, given):
        (value, count, baseline, sums), (number, key) = state, given
        keys = jax.random.split(key, 3)
        uniform, second = jax.random.uniform(keys[0], (2, *column), jnp.float32)
        if policy == "epsilon_greedy":
            explored = (uniform * (arms / 0.1)).astype(jnp.int32)
            arm = jnp.where(uniform < 0.1, explored, best_arm(value, second))
        elif policy == "ucb":
            width = jnp.sqrt((jnp.log(number) + 1e-30) / count).astype(jnp.float32)
            arm = best_arm(value + width, uniform)
        elif policy == "gradient":
            weights = jax.nn.softmax((value - highest(value)).astype(jnp.float32), axis)
            below = total(jnp.cumsum(weights, axis) <= uniform, dtype=jnp.int32)
            arm = jnp.minimum(below, arms - 1)
        else:
            wins = (value * count).astype(jnp.float32)
            draws = jax.random.beta(keys[2], wins + 1, count.astype(jnp.float32) - wins + 1)
            arm = best_arm(draws, uniform)

        pulled = numbers == arm
        mean, best = total(jnp.where(pulled, means, 0)), highest(means)
        if policy == "thompson":
            reward = (second < mean).astype(jnp.float64)
        else:
            reward = mean + jax.random.normal(keys[1], column, jnp.float32)

        count = count + pulled
        if policy == "gradient":
            value = value + 0.1 * (reward - baseline) * (pulled - weights)
            baseline = baseline + (reward - baseline) / number
        else:
            value = jnp.where(pulled, value + (reward - value) / count, value)

        own = jnp.stack([reward, mean == best, best - mean]).reshape(3, runs)
        sums = sums + own
        rows = jnp.concatenate([own[:2], sums])
        return (value, count, baseline, sums), jnp.stack([rows.sum(1), (rows * rows).sum(1)])

    @jax.jit
    def simulate(key):
        first, rest = jax.random.split(key)
        draw = jax.random.uniform if policy == "thompson" else jax.random.normal
        means = draw(first, shape, jnp.float32).astype(jnp.float64)
        state = jnp.zeros(shape), jnp.zeros(shape), jnp.zeros(column), jnp.zeros((3, runs))
        given = jnp.arange(1.0, steps + 1), jax.random.split(rest, steps)
        _, moments = jax.lax.scan(partial(step, means), state, given, unroll=2)
        return moments[-1, 0, 2] / (runs * steps), moments

    return lambda: float(simulate(jax.random.key(0, impl="unsafe_rbg"))[0])
