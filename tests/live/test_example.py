"""The example that goes round the loop."""

import re
import runpy
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "loop.py"


def test_the_evaluation_finds_the_true_click_rates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("torchbandit.compare", lambda *_, **__: None)  # The guide's test runs it.
    script = runpy.run_path(str(EXAMPLE))
    rates = script["RATES"].values()
    truths = {
        "thompson": max(map(sum, rates)) / 2,
        "lin_ucb": sum(map(max, zip(*rates, strict=True))) / 2,
    }
    for policy, truth in truths.items():
        estimate = script["evaluation"][policy, "dr"]
        assert abs(estimate.value - truth) < estimate.high - estimate.low < 0.05
    assert script["successor"].probabilities([1])["short"] > 0.9


def test_the_example_has_the_code_of_the_guide():
    guide = (ROOT / "docs" / "loop.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", guide, re.S | re.M)
    assert blocks
    assert set("".join(blocks).splitlines()) <= set(EXAMPLE.read_text("utf-8").splitlines())
