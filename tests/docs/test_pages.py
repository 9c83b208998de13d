"""The examples of every page run, in order, and its links lead somewhere."""

import re
import shlex
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import torchbandit as tb
from torchbandit.cli import offline
from torchbandit.cli.configs import SHIPPED
from torchbandit.cli.main import main
from torchbandit.report import figures

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = "python -m torchbandit"


def blocks(page):
    """Return the kind and text of each. A table after "`NAME.csv`:" has that name as its kind."""
    pattern = r"(?:`(\S+\.csv)`:\s+)?^```(\w+)\n(.*?)^```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.S | re.M)
    return [(name if name and kind == "csv" else kind, body) for name, kind, body in found]


def has_examples(page):
    return any(kind == "python" or (kind == "bash" and COMMAND in b) for kind, b in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # Drawing takes most of a small job's time, and has tests of its own.
    monkeypatch.setattr(tb.Result, "_kinds", ["reward"])
    monkeypatch.setattr(
        figures, "write_figures", lambda folder, *_: (folder / "reward.png").touch()
    )
    script = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for kind, body in blocks(page):
        if file := re.match(r"# (\S+\.(py|yaml))\n", body):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(body, encoding="utf-8")
        elif kind.endswith(".csv"):
            Path(kind).write_text(body, encoding="utf-8")
        elif kind == "python":
            exec(compile(body, str(page), "exec"), vars(script))
        elif kind == "bash":
            for line in (
                line for line in body.replace("\\\n", "").splitlines() if line.startswith(COMMAND)
            ):
                _, _, module, *words = shlex.split(line, comments=True)
                if module == "torchbandit.offline":
                    assert offline.main(words) == 0, line
                else:
                    assert main([*words, "runs=8", "steps=20"]) == 0, line
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


DESCRIBED = {
    "experiment": ["gallery"],
    "policy": ["catalogue", "changing-arms", "adversarial", "best-arm", "linear", "contextual"],
    "model": ["catalogue", "linear", "contextual"],
    "schedule": ["catalogue"],
    "env": ["environments"],
}


@pytest.mark.parametrize(("group", "pages"), DESCRIBED.items())
def test_every_shipped_config_is_described(group, pages):
    text = "".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    names = [path.stem for path in (SHIPPED / group).glob("*.yaml")]
    assert names
    assert [name for name in names if not re.search(rf"[`=]{name}[`\n]", text)] == []
