"""Saved agents: what they hold, and what a file cannot do."""

import errno
import os
import pickle
import shutil
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

import torchbandit as tb
from tests.live.playing import Declared, make, play, state
from torchbandit import models, policies
from torchbandit.experiments import archive

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.npz"


def test_a_reloaded_agent_goes_on_as_if_it_had_not_stopped(path):
    def steps(agent, count):
        for _ in range(count):
            decision = agent.choose()
            agent.update(decision.id, decision.arm == "b" or decision.propensity < 0.2)
            yield decision.arm, decision.propensity

    whole, halved = make(), make()
    first = list(steps(halved, 50))
    halved.save(path)
    loaded = tb.Agent.load(path)
    assert first + list(steps(loaded, 50)) == list(steps(whole, 100))
    assert state(loaded) == state(whole)


def test_settings_and_labels_are_kept(path):
    policy = policies.EpsilonGreedy(0.3, models.Tabular(window=7), schedule=tb.schedules.Inverse())
    labels = ["007", 7, 7.5, "é\n"]
    options = {"bounds": (1, 5), "floor": 0.02, "max_open": 2, "default_reward": 2}
    agent = make(policy, labels, "bounded", **options)
    agent.choose_many(2)
    agent.save(path)
    loaded = tb.Agent.load(path)
    assert (loaded.arms, loaded.floor, repr(loaded.policy)) == (labels, 0.02, repr(agent.policy))
    agent.choose(), loaded.choose()
    assert state(loaded) == state(agent)
    assert loaded.policy.model.value.sum() == 2


def test_an_id_from_after_the_save_is_not_given_out_again(path):
    agent = make()
    agent.save(path)
    forgotten = agent.choose()
    loaded = tb.Agent.load(path)
    assert forgotten.id < loaded.choose().id < 2**53
    with pytest.raises(tb.InputError, match="No open decision"):
        loaded.update(forgotten.id, 1)


def test_format_1_keeps_opening(tmp_path):
    """Before the save: red paid 1, 1, 0, blue 0, and decisions 1 (red) and 2 (blue) were made.

    After it, decision 1 paid 1, the arm 3 was added, and decision 3 went to it.
    """
    folder = shutil.copytree(FORMAT_1, tmp_path / "moved")
    saved = tb.Agent.load(folder / "agent.npz", log=False)
    assert (saved.arms, saved.open, saved.floor) == (["red", "blue"], 2, 0.05)
    assert np.allclose(saved.policy.model.chosen.shapes(), [[[4, 2]], [[2, 2]]])

    agent = tb.Agent.load(folder / "agent.npz")
    agent.update_many([3, 2], [0, 1])
    assert np.allclose(agent.policy.model.chosen.shapes(), [[[5, 3, 2]], [[2, 2, 2]]])
    assert agent.choose().id == 4
    logged = tb.live.read_decisions(folder / "decisions.jsonl")
    assert logged["labels"] == ["red", "blue", "3"]
    assert logged["reward"].tolist() == [1, 1, 0, 0]


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_file_has_no_pickle_and_none_is_run(path, tmp_path):
    make(policies.lin_ucb(), features=1).save(path)
    with np.load(path, allow_pickle=False) as entries:
        arrays = dict(entries)
    assert len(arrays) > 1
    np.savez(path, **arrays | {"0": np.array([Bomb(tmp_path / "ran")])})
    with pytest.raises(tb.InputError, match="damaged"):
        tb.Agent.load(path)
    path.write_bytes(pickle.dumps(Bomb(tmp_path / "ran")))
    with pytest.raises(tb.InputError, match="damaged"):
        tb.Agent.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_file_cannot_name_code_to_run(path, tmp_path):
    make().save(path)
    content = archive.read(path, "saved agent")
    content["policy"]["plan"] = {"class": "os.mkdir", "args": [f"{tmp_path}/ran"], "options": {}}
    archive.write(path, "saved agent", content)
    with pytest.raises(tb.InputError, match="code of your own"):
        tb.Agent.load(path)
    assert not (tmp_path / "ran").exists()


def test_files_that_cannot_be_loaded(path, monkeypatch):
    with pytest.raises(tb.InputError, match="Cannot read"):
        tb.Agent.load(path)
    with pytest.raises(tb.InputError, match="holds a result"):
        tb.Agent.load(FORMAT_1.parents[1] / "experiments" / "format_1" / "result.npz")
    with monkeypatch.context() as patch:
        patch.setitem(archive.VERSIONS, "saved agent", 2)
        make().save(path)
    with pytest.raises(tb.InputError, match="newer torchbandit"):
        tb.Agent.load(path)
    make().save(path)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as entries:
        place = entries.infolist()[2].header_offset - 1  # The last byte of an array.
    for damaged in (b"", whole[:-30], whole[:place] + b"\x55" + whole[place + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(tb.InputError, match="damaged"):
            tb.Agent.load(path)


def test_the_file_gives_the_settings_and_another_policy_is_refused(path):
    make(Declared(scale=7)).save(path)
    assert tb.Agent.load(path, Declared()).policy.scale == 7
    with pytest.raises(tb.InputError, match="is a Declared, not a UCB"):
        tb.Agent.load(path, policies.UCB())
    make(policies.UCB(model=models.Tabular(window=5))).save(path)
    with pytest.raises(tb.InputError, match="as it was when the agent was made"):
        tb.Agent.load(path, policies.UCB(model=models.Tabular(window=6)))
    make(policies.UCB()).save(path)
    with pytest.raises(tb.InputError, match="as it was when the agent was made"):
        tb.Agent.load(path, policies.UCB(model=models.Tabular(discount=0.5)))


def test_state_that_only_pickle_could_hold_is_refused(path):
    policy = Declared()
    policy.helper = types.SimpleNamespace(count=0)
    with pytest.raises(tb.InputError, match=r"Declared\.helper holds a SimpleNamespace"):
        make(policy).save(path)
    assert not path.exists()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent = make()
    agent.save(path)
    before = path.read_bytes()
    play(agent, 1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tb.InputError, match="No space left"):
        agent.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
