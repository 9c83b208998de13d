"""Every shipped policy, and policies of a user's own, from the first decision to a reload."""

import pytest

import torchbandit as tb
from tests.checks.shipped import CONTEXTUAL, EVERY_POLICY, SEARCHES
from tests.live.playing import Declared, Pythonic, Trained, make, play, state


@pytest.mark.parametrize("name", EVERY_POLICY)
def test_a_shipped_policy_goes_live(name, tmp_path):
    features = 2 * (name in CONTEXTUAL)
    context = [0.5, -1.0] if features else None
    agent = make(EVERY_POLICY[name](), features=features, horizon=20)
    play(agent, 2)
    late = [agent.choose(context) for _ in range(4)]
    if name not in SEARCHES:
        agent.remove_arm("a"), agent.add_arm("d"), agent.add_arm("e")
        assert agent.choose(context, ["d"]).propensity == 1
    agent.save(tmp_path / "agent")
    loaded = tb.Agent.load(tmp_path / "agent")
    for each in (agent, loaded):
        each.update_many([d.id for d in late[::-1]], [d.arm == "b" for d in late[::-1]])
    assert play(loaded, 3) == play(agent, 3)
    assert state(loaded) == state(agent)
    chances = agent.probabilities(context).values()
    assert sum(chances) == pytest.approx(1, abs=1e-12)
    assert min(chances) >= 0.1 / len(chances) - 1e-7


@pytest.mark.parametrize("kind", [Declared, Pythonic, Trained])
@pytest.mark.parametrize("give", [lambda kind: kind, lambda kind: kind()], ids=["class", "object"])
def test_a_policy_of_ones_own_goes_live(kind, give, tmp_path):
    agent = make(kind())
    play(agent, 8)
    chances = agent.probabilities()
    assert max(chances, key=chances.get) == "b"
    agent.save(tmp_path / "agent")
    with pytest.raises(tb.InputError, match="code of your own"):
        tb.Agent.load(tmp_path / "agent")
    assert play(tb.Agent.load(tmp_path / "agent", policy=give(kind)), 3) == play(agent, 3)
