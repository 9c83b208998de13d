"""What more runs, steps, arms, settings and cores do to the time."""

from functools import partial

import torchbandit as tb
from benchmarks.timing import fastest, threads

SETTINGS = 32


def growth():
    """UCB on one core. Each size of a job grows tenfold, twice."""
    for compile, base in ((True, (2000, 2000, 10)), (False, (2000, 100, 10))):
        for place, name in enumerate(("runs", "steps", "arms")):
            jobs = {}
            for factor in (1, 10, 100):
                runs, steps, arms = (n * factor ** (at == place) for at, n in enumerate(base))
                env, policy = tb.envs.Gaussian(arms), tb.policies.UCB()
                jobs[factor] = partial(tb.simulate, env, policy, runs, steps, 0, "cpu", compile)
            with threads(1):
                seconds = fastest(jobs, repeats=3)
            yield {
                "loop": "compiled" if compile else "eager",
                "from": "{:,} runs, {:,} steps, {} arms".format(*base),
                "more": name,
                "first tenfold": f"{seconds[10] / seconds[1]:.1f}×",
                "second tenfold": f"{seconds[100] / seconds[10]:.1f}×",
            }


def sweep():
    """The sweep's time includes the fresh runs of its winner, and so do its pulls."""
    env, grid = tb.envs.Gaussian(), {"c": tb.log_range(0.1, 10, SETTINGS)}
    for runs, steps, compile in ((2000, 1000, True), (100, 20_000, True), (500, 1000, False)):
        options = {"steps": steps, "compile": compile, "device": "cpu"}
        actions = {
            "sweep": partial(tb.sweep, env, tb.policies.UCB(), grid, runs=runs, **options),
            "one": partial(tb.simulate, env, tb.policies.UCB(), SETTINGS * runs, **options),
        }
        with threads(1):
            seconds = fastest(actions, repeats=8 if compile else 3)
        swept = seconds["sweep"] / ((SETTINGS + 1) * runs * steps) * 1e9
        one = seconds["one"] / (SETTINGS * runs * steps) * 1e9
        yield {
            "runs per setting": f"{runs:,}",
            "steps": f"{steps:,}",
            "loop": "compiled" if compile else "eager",
            f"{SETTINGS} settings, ns": f"{swept:.1f}",
            "one setting, ns": f"{one:.1f}",
            "ratio": f"{swept / one:.2f}",
        }


def windows():
    """What further steps of UCB cost once its window is full. Creating the window is left out."""
    runs = 128
    for window in (10, 100, 1000, 10_000, 100_000):
        policy = tb.policies.UCB(model=tb.models.Tabular(window=window))
        job = partial(tb.simulate, tb.envs.Bernoulli(), policy, runs, device="cpu", compile=True)
        with threads(1):
            seconds = fastest({steps: partial(job, steps) for steps in (100_000, 700_000)}, 4)
        cost = (seconds[700_000] - seconds[100_000]) / (runs * 600_000)
        yield {"window": f"{window:,}", "compiled, ns": f"{cost * 1e9:.1f}"}


def cores():
    def job(count, runs, steps):
        with threads(count):
            tb.simulate(tb.envs.Gaussian(), tb.policies.UCB(), runs, steps, 0, "cpu", True)

    for runs, steps in ((500_000, 1000), (2000, 200_000)):
        seconds = fastest({count: partial(job, count, runs, steps) for count in (1, 2)}, repeats=4)
        yield {
            "runs": f"{runs:,}",
            "steps": f"{steps:,}",
            "one core, s": f"{seconds[1]:.2f}",
            "two cores, s": f"{seconds[2]:.2f}",
            "speed-up": f"{seconds[1] / seconds[2]:.2f}×",
        }
