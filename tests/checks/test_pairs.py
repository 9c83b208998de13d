"""Any shipped policy on any shipped environment works, or is refused before its first step."""

import numpy as np
import pytest

import torchbandit as tb
from tests.checks.shipped import ENVS, EVERY_POLICY, reasons_to_refuse
from torchbandit.engine.block import Block


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize("policy", EVERY_POLICY)
def test_it_works_or_is_refused_with_the_reason(policy, env, monkeypatch):
    def simulate():
        # Past the first pull of every arm. Halving needs a pull of each in all its rounds.
        steps = 4 * world.arms if policy == "sequential_halving" else world.arms + 4
        return tb.simulate(world, EVERY_POLICY[policy](), 3, steps, device="cpu", compile=False)

    world = ENVS[env]()
    problem = world.describe(1)
    if reasons := reasons_to_refuse(policy, problem):
        monkeypatch.setattr(Block, "forward", lambda *_: pytest.fail("It took a step."))
        with pytest.raises(tb.InputError, match="|".join(reasons)):
            simulate()
        return
    result = simulate()
    for values in (result.reward, result.regret, result.optimal_rate, *result.totals.values()):
        assert np.isfinite(values).all()
