"""The decision log: writing it, reading it, and going on after a crash."""

import errno
import gzip
import itertools
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import torchbandit as tb
from tests.live.playing import Spy, counts, make, play, state
from torchbandit import policies
from torchbandit.live import read_decisions


@pytest.fixture
def log(tmp_path):
    return tmp_path / "new folder" / "day=1 [a]'s *.jsonl"


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "agent.npz"


def test_the_log_holds_each_decision(log):
    agent = make(Spy(), rewards="real", features=1, arm_features=1, floor=0.05, log=log)
    first = agent.choose([0.1], None, [[1], [2], [3]])
    agent.remove_arm("a"), agent.add_arm("d")
    agent.choose_many(None, [[1 / 3], [-1e-300]], [["b"], ["d"]], [[[4], [5], [6]]] * 2)
    agent.update_many([3, 1], [0.1 + 0.2, -1e99])
    found = {k: v.tolist() if hasattr(v, "shape") else v for k, v in read_decisions(log).items()}
    assert found == {
        "labels": ["a", "b", "c", "d"],
        "id": [1, 2, 3],
        "arm": ["abc".index(first.arm), 1, 3],
        "propensity": [first.propensity, 1, 1],
        "reward": [-1e99, 0, 0.1 + 0.2],
        "default": [False, False, False],
        "open": [False, True, False],
        "context": [[0.1], [1 / 3], [-1e-300]],
        "arm_context": [[[1], [2], [3], [0]]] + [[[0], [4], [5], [6]]] * 2,
        "available": [[1, 1, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]],
        "rewards": "real",
        "bounds": None,
        "floor": 0.05,
    }


def test_labels_stay_text(log, saved):
    labels = ["007", "7", "1e3", "=1+1", "NA", "null", "", " a", "a", "A", 'x,"y"\n', "'); --"]
    labels += ["2024-01-02", "日本\u2028😀", "nul\0", "\\", 8, 8.5]
    agent = make(Spy(), labels, log=log)
    agent.save(saved)
    agent.choose_many(len(labels), available=[[label] for label in labels])
    found, texts = read_decisions(log), list(map(str, labels))
    assert [found["labels"][arm] for arm in found["arm"]] == texts
    assert json.loads(log.read_bytes().splitlines()[-1])["arm"] == texts
    assert tb.Agent.load(saved, Spy).open == len(labels)


def test_a_zipped_log_is_read(log):
    play(make(log=log), 2)
    (zipped := log.with_name("old.jsonl.gz")).write_bytes(gzip.compress(log.read_bytes()))
    assert read_decisions(zipped)["reward"].tolist() == read_decisions(log)["reward"].tolist()


def test_an_older_save_catches_up_with_the_log(log, saved):
    crashed, steady = make(max_open=6, log=log), make(max_open=6)
    for agent in (crashed, steady):
        play(agent, 2)
        agent.choose_many(3)
        if agent is crashed:
            agent.save(saved)
        agent.update(9, 1), agent.add_arm("d"), agent.choose_many(6), agent.remove_arm("a")
    crashed.close()
    loaded = tb.Agent.load(saved)
    assert state(loaded) == state(steady)
    assert loaded.choose() == steady.choose()
    assert play(loaded, 2) == play(steady, 2)
    assert read_decisions(log)["id"].tolist() == list(range(1, 27))


@pytest.mark.parametrize(("cut", "kept"), [(1, True), (2, False), (30, False)])
def test_a_line_that_a_crash_cut_short_is_left_out(cut, kept, log, saved):
    with make(policies.greedy(), log=log) as agent:
        agent.save(saved)
        agent.update_many(agent.choose_many(2).ids, [1, 1])
    log.write_bytes(log.read_bytes()[:-cut])
    assert read_decisions(log)["open"].tolist() == [not kept] * 2
    loaded = tb.Agent.load(saved)
    assert loaded.open == 2 * (not kept)
    loaded.update(loaded.choose().id, 1)
    assert read_decisions(log)["reward"].tolist() == [kept, kept, 1]


def test_a_new_agent_goes_on_with_new_ids_and_draws(log, saved):
    with make(Spy(), log=log) as first:
        first.save(saved)
        old = first.choose_many(40)
    with make(Spy(), ["b", "c", "a"], log=log) as second:
        new = second.choose_many(40)
        second.update(new.ids[0], 1)
    assert new.indices.tolist() != old.indices.tolist()
    again = tb.Agent.load(saved, Spy)
    assert (again.open, again.policy.seen, again.choose().id) == (40, [], 81)
    found = read_decisions(log)
    assert [found["labels"][arm] for arm in found["arm"][:80]] == old.arms + new.arms


def test_an_agent_can_move_to_a_new_log(log, saved):
    agent = make(log=log)
    brought = agent.choose()
    agent.save(saved)
    moved = tb.Agent.load(saved, log=log.with_name("next"))
    moved.update_many([brought.id, moved.choose().id], [0, 1])
    assert read_decisions(log.with_name("next"))["reward"].tolist() == [1]


def test_one_agent_holds_a_log(log, saved):
    agent = make(log=log)
    agent.save(saved)
    with pytest.raises(tb.InputError, match="Another agent is writing"):
        make(log=log)
    tb.Agent.load(saved, log=False).choose()
    agent.choose()
    successor = tb.Agent.load(saved)
    with pytest.raises(tb.BanditError, match="took the log over"):
        agent.update(1, 1)
    successor.update(1, 1)
    assert read_decisions(log)["reward"].tolist() == [1]


def test_no_other_file_is_overwritten(log, saved):
    with make(log=log) as agent:
        agent.save(saved)
    before = log.read_bytes(), saved.read_bytes()
    with pytest.raises(tb.InputError, match="saving would destroy"):
        agent.save(log)
    with pytest.raises(tb.InputError, match="not a decision log"):
        make(log=saved)
    with pytest.raises(tb.InputError, match="features=0"):
        make(features=1, log=log)
    assert (log.read_bytes(), saved.read_bytes()) == before


def test_a_log_that_is_gone_or_replaced_is_noticed(log, saved):
    agent = make(log=log)
    agent.choose(), agent.save(saved), agent.close()
    log.write_bytes(log.read_bytes()[:-5])
    with pytest.raises(tb.InputError, match="shorter than"):
        tb.Agent.load(saved)
    log.unlink()
    with pytest.raises(tb.InputError, match="log is not at"):
        tb.Agent.load(saved)
    other = make(log=log)
    with pytest.raises(tb.InputError, match="log of another agent"):
        tb.Agent.load(saved)
    log.unlink()
    with pytest.raises(tb.BanditError, match="was deleted"):
        other.choose()


def test_a_full_disk_changes_nothing(log, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent = make(log=log, sync=True, max_open=2)
    agent.fit(["a", "b"], [1, 0]), agent.fit(["c"], [1])  # Undoing must keep these.
    agent.choose_many(2)
    before = state(agent), log.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for call in (agent.choose, lambda: agent.update(2, 1), lambda: agent.add_arm("d")):
            with pytest.raises(tb.BanditError, match="No space left"):
                call()
            assert (state(agent), log.read_bytes()) == before
    agent.update(2, 1)
    assert read_decisions(log)["reward"].tolist() == [0, 1]


def interrupted(call, place):
    """Press Ctrl-C at the given one of the places in the agent where Python looks for signals."""
    places = itertools.count()

    def watch(frame, event, function):
        ours = frame.f_globals.get("__package__") == "torchbandit.live"
        # Python 3.15 does not look between taking a lock and entering its block.
        ours &= getattr(function, "__name__", "") != "__enter__"
        if ours and event in ("call", "c_return") and next(places) == place:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_never_parts_an_agent_from_its_log(log, saved):
    agent = make(policies.EpsilonGreedy(1), max_open=2, log=log)
    agent.save(saved)
    for rewarding in (False, True):
        for place in itertools.count():
            decision = agent.choose_many(2)[1]
            call = partial(agent.update, decision.id, 1) if rewarding else agent.choose
            if not interrupted(call, place):
                break
        assert place > 50
    found = read_decisions(log)
    assert (np.diff(found["id"]) == 1).all()
    assert found["open"].sum() == agent.open
    assert state(tb.Agent.load(saved)) == state(agent)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"step":1,', '"step":1', "line 3"),
        ('"reward":[1.0,0.0]', '"reward":[1.0]', "line 4"),
        ('"id":[2,1]', '"id":[2,2]', "decision 2 has two rewards"),
        ('"id":[1,2]', '"id":[1,1]', "decision 1 stands twice"),
        ('"propensity":[1.0,1.0]', '"propensity":[1.0,0]', "decision 2 has a propensity"),
        ('"arm":["a","a"]', '"arm":["a","z"]', "decision 2 has an unknown arm"),
        ('"version":1', '"version":2', "newer torchbandit"),
    ],
)
def test_damage_is_named(old, new, message, log):
    with make(arms=["a"], log=log) as agent:
        agent.update_many(agent.choose_many(2).ids[::-1], [1, 0])
    log.write_text(log.read_text().replace(old, new))
    with pytest.raises(tb.InputError, match=message):
        read_decisions(log)


SERVER = """
import sys, torchbandit as tb
agent = tb.Agent(tb.policies.EpsilonGreedy(), 3, "binary", log=sys.argv[1])
agent.choose_many(20_000)
for turn in range(1000):
    agent.save(sys.argv[2])
    decision = agent.choose()
    agent.update(decision.id, 1)
    print(decision.id, flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_process_that_is_killed_while_it_saves_loses_nothing(log, saved):
    def saving():
        return any(saved.parent.glob(".*.tmp"))

    words, root = [sys.executable, "-c", SERVER, log, saved], Path(__file__).parents[2]
    with subprocess.Popen(words, cwd=root, stdout=subprocess.PIPE) as child:
        try:
            rewarded = [int(child.stdout.readline()) for _ in range(3)]
            with pytest.raises(tb.InputError, match="Another agent is writing"):
                make(log=log)
            # Stopped, it cannot finish the save between our look and the kill.
            while child.poll() is None:
                if saving():
                    child.send_signal(signal.SIGSTOP)
                    os.waitpid(child.pid, os.WUNTRACED)
                    if saving():
                        break
                    child.send_signal(signal.SIGCONT)
        finally:
            child.kill()
        rewarded += map(int, child.stdout)
    assert child.returncode == -signal.SIGKILL
    assert saving()

    agent = tb.Agent.load(saved)
    assert sum(pulls for pulls, _ in counts(agent).values()) == len(rewarded)
    agent.update(1, 1)
    assert agent.choose().id == rewarded[-1] + 1
    found = read_decisions(log)
    assert found["id"][found["reward"] == 1].tolist() == [1, *rewarded]
