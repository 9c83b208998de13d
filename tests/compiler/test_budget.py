"""When compile=auto builds."""

import sys

import pytest

from torchbandit.engine.compiler import budget

TRACER = "torchbandit.engine.compiler.graph"


@pytest.fixture(autouse=True)
def _new_process(monkeypatch):
    monkeypatch.setattr(budget, "_gains", {})
    monkeypatch.setattr(budget, "IMPORT_SECONDS", 2)
    monkeypatch.delitem(sys.modules, TRACER, raising=False)


def test_one_job_has_to_pay_for_the_import_too():
    assert not budget.pays("small", saving=2.9, price=1)
    budget._gains.clear()
    assert budget.pays("large", saving=3.1, price=1)


def test_several_policies_share_the_import():
    assert [budget.pays(name, saving=1.8, price=1) for name in "abcd"] == [False, False, True, True]
    assert not budget.pays("tiny", saving=0.1, price=1)


def test_small_jobs_with_one_step_add_up(monkeypatch):
    monkeypatch.setitem(sys.modules, TRACER, sys)
    assert [budget.pays("a", saving=0.4, price=1) for _ in range(3)] == [False, False, True]
