"""Any shipped policy on any kind of environment works, or is refused before its first step."""

import numpy as np
import pytest

import torchbandit as tb
from tests.checks.shipped import ENVS, EVERY_POLICY, reasons_to_refuse
from torchbandit.engine.block import Block

WORLDS = {name: make() for name, make in ENVS.items()}


def kinds():
    """Group the environments that look the same to a policy, but for their sizes."""
    alike = {}
    for name, env in WORLDS.items():
        p = env.describe(1)
        kind = p.rewards, p.noise is None, p.stationary, p.features > 0, p.arm_features > 0
        alike.setdefault((*kind, name in ("sleeping", "table") and name), []).append(name)
    return alike.values()


# Each policy meets every kind, whose environments take turns.
PAIRS = [(name, envs[n % len(envs)]) for envs in kinds() for n, name in enumerate(EVERY_POLICY)]


@pytest.mark.parametrize(("policy", "env"), PAIRS)
def test_it_works_or_is_refused_with_the_reason(policy, env, monkeypatch):
    def simulate():
        # Past the first pull of every arm. Halving needs a pull of each in all its rounds.
        steps = 4 * world.arms if policy == "sequential_halving" else world.arms + 4
        return tb.simulate(world, EVERY_POLICY[policy](), 3, steps, device="cpu", compile=False)

    world = WORLDS[env]
    problem = world.describe(1)
    if reasons := reasons_to_refuse(policy, problem):
        monkeypatch.setattr(Block, "forward", lambda *_: pytest.fail("It took a step."))
        with pytest.raises(tb.InputError, match="|".join(reasons)):
            simulate()
        return
    result = simulate()
    for values in (result.reward, result.regret, result.optimal_rate, *result.totals.values()):
        assert np.isfinite(values).all()
