"""Each form of the command gives what the matching Python call gives."""

import html
import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import torchbandit as tb
from tests.checks.shipped import SAMPLES
from tests.cli.running import SMALL, assert_same, finish, rows, run, small
from torchbandit.cli.configs import SHIPPED
from torchbandit.cli.main import main
from torchbandit.detectors import GLR
from torchbandit.envs import Bernoulli, Gaussian
from torchbandit.models import Normal, Tabular
from torchbandit.policies import UCB, EpsilonGreedy, Gradient, Restarts, Thompson
from torchbandit.schedules import Inverse, Linear

FORMS = {
    "": {},
    "+policy=ucb": {"policies": {"ucb": UCB()}},
    "policy=ucb": {"policies": {"ucb": UCB()}},
    "+policy=ucb policy.c=2": {"policies": {"ucb": UCB(c=2)}},
    "+policy.c=2 policy=ucb label=mine": {"policies": {"mine": UCB(c=2)}},
    "policy.epsilon=0.2": {"policies": [EpsilonGreedy(0.2)]},
    "env=bernoulli": {"env": Bernoulli()},
    "+env=bernoulli": {"env": Bernoulli()},
    "env.arms=50": {"env": Gaussian(arms=50)},
    "env.means=[0.1,0.9]": {"env": Gaussian(means=[0.1, 0.9])},
    "policy.model.step_size=0.1": {"policies": [EpsilonGreedy(model=Tabular(step_size=0.1))]},
    "model=tabular model.initial=2": {"policies": [EpsilonGreedy(model=Tabular(initial=2))]},
    "policy=optimistic policy.model.step_size=0.1": {
        "policies": {"optimistic": EpsilonGreedy(0, Tabular(initial=5, step_size=0.1))}
    },
    "policy.schedule=inverse policy.schedule.hold=5 policy.epsilon=1": {
        "policies": [EpsilonGreedy(1, schedule=Inverse(hold=5))]
    },
    "compare=[{policy:epsilon_greedy,schedule:{name:inverse,hold:5}}]": {
        "policies": [EpsilonGreedy(schedule=Inverse(hold=5))]
    },
    "schedule=inverse policy.epsilon=1 sweep.schedule.hold=[1,9]": {
        "policies": {
            f"epsilon_greedy schedule.hold={hold}": EpsilonGreedy(1, schedule=Inverse(hold=hold))
            for hold in (1, 9)
        }
    },
    "policy.epsilon=1 sweep.schedule=[null,linear]": {
        "policies": {
            "epsilon_greedy schedule=None": EpsilonGreedy(1),
            "epsilon_greedy schedule=linear": EpsilonGreedy(1, schedule=Linear()),
        }
    },
    "policy.schedule=null": {},
    "policy=restarts policy.exploration=0 wrapped=ucb wrapped.c=3 wrapped.model.window=12": {
        "policies": [Restarts(UCB(3, Tabular(window=12)), exploration=0)]
    },
    "policy=restarts policy.exploration=0 policy.wrapped.model=normal wrapped.model.noise=3": {
        "policies": [Restarts(Thompson(Normal(noise=3)), exploration=0)]
    },
    "compare=[{policy:restarts,wrapped:ucb,exploration:0,detector:{noise:0.1}}]": {
        "policies": [Restarts(UCB(), exploration=0, detector=GLR(noise=0.1))]
    },
    "steps=1e2 runs=1e1 seed=3": {"steps": 100, "runs": 10, "seed": 3},
    "delay=3 update_every=4": {"delay": 3, "update_every": 4},
    "experiment=null": {},
    "compare=[ucb,gradient,epsilon_greedy]": {"policies": [UCB(), Gradient(), EpsilonGreedy()]},
    "compare=[{policy:ucb,c:2},ucb]": {"policies": {"ucb c=2": UCB(c=2), "ucb c=1": UCB()}},
    "compare=[{policy:ucb,model:tabular,label:a}]": {"policies": {"a": UCB()}},
    "+policy=ucb +sweep.c=[0.25,2]": {"policies": {"ucb c=0.25": UCB(0.25), "ucb c=2": UCB(2)}},
    "+policy=ucb +sweep.c=log:0.1:10:5": {
        "policies": {f"ucb c={c:g}": UCB(c) for c in 10 ** np.linspace(-1, 1, 5)}
    },
    "policy=ucb sweep.policy.c=[1,2] sweep.model.step_size=[null,0.5]": {
        "policies": {
            f"ucb c={c} model.step_size={size}": UCB(c, Tabular(step_size=size))
            for c in (1, 2)
            for size in (None, 0.5)
        }
    },
    "+experiment=epsilon env=bernoulli": {
        "env": Bernoulli(),
        "policies": {"greedy": EpsilonGreedy(0)}
        | {f"eps_{epsilon}": EpsilonGreedy(epsilon) for epsilon in (0.01, 0.1)},
    },
}


@pytest.mark.parametrize("command", FORMS)
def test_a_command_does_what_it_looks_like(command):
    arguments = {"env": Gaussian(), "policies": [EpsilonGreedy()]} | SMALL | FORMS[command]
    expected, result = tb.compare(**arguments), run(command)
    assert result.labels == expected.labels
    assert_same(result, expected)
    (summary,) = Path("outputs").glob("*/*/summary.csv")
    regret = [float(row["regret"]) for row in rows(summary)]
    assert regret == pytest.approx(np.atleast_2d(expected.totals["regret"]).mean(1))


def test_the_bare_command_writes_every_file_and_says_where():
    status, output = finish("-m", "torchbandit")
    assert status == 0, output
    assert "2,000 runs of 1,000 steps" in output
    assert "Warning" not in output
    folder = Path(re.search(r"^tensorboard --logdir (\S+)$", output, re.M)[1])
    figures = ("reward", "optimal_rate", "regret", "ranks")
    assert {path.name for path in folder.iterdir()} == {
        *("config.yaml", "summary.csv", "curves.csv", "runs.csv", "report.html", "result.npz"),
        *(f"{figure}.{ending}" for figure in figures for ending in ("png", "pdf")),
        "epsilon_greedy",
    }


def test_the_defaults_are_those_of_python():
    config = yaml.safe_load((SHIPPED / "config.yaml").read_text())
    defaults = {n: p.default for n, p in inspect.signature(tb.compare).parameters.items()}
    for name in defaults.keys() - {"env", "policies", "progress"}:
        assert config[name] == defaults[name], name


def test_a_sweeps_winner_is_scored_on_other_runs():
    run("env.means=[0,1] sweep.epsilon=[1,0.1] folder=job")
    (best,) = rows("job/best.csv")
    fresh = tb.simulate(Gaussian(means=[0, 1]), EpsilonGreedy(0.1), seed=1, **SMALL)
    assert best["epsilon"] == "0.1"
    assert float(best["regret"]) == pytest.approx(fresh.regret[-1])


def test_a_multirun_has_a_folder_and_a_table_for_each_job(capsys):
    assert main(small("-m +policy=ucb,gradient folder=all")) == 0
    output = capsys.readouterr().out
    for name, policy in (("0_policy=ucb", UCB()), ("1_policy=gradient", Gradient())):
        expected = tb.simulate(Gaussian(), policy, **SMALL)
        assert_same(tb.Result.load(f"all/{name}"), expected)
        assert f"[{name}]\n{expected}" in output
    assert output.endswith("tensorboard --logdir all\n")


@pytest.mark.parametrize(
    "command", ["'folder=a b/${c}'", "'hydra.run.dir=a b'", "'folder=a b' hydra.job.chdir=true"]
)
def test_the_output_goes_where_it_is_sent(command, capsys):
    folder = shlex.split(command)[0].partition("=")[2]
    run(command)
    assert Path(folder, "summary.csv").is_file()
    assert not Path("outputs").exists()
    assert shlex.split(capsys.readouterr().out.splitlines()[-1])[-1] == folder


def test_jobs_never_share_a_folder():
    run("")
    run("")
    assert len(list(Path("outputs").glob("*/*"))) == 2


def test_cfg_shows_the_config_and_runs_nothing(capsys):
    assert main(["+policy=ucb", "policy.c=2", "--cfg", "job"]) == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert shown["policy"] == {"_target_": "torchbandit.policies.UCB", "c": 2}
    assert not Path("outputs").exists()


def test_the_examples_of_the_help_run(capsys):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    assert main(["--help"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"^  ucb +c=1.0", text, re.M)
    examples = [line.split("  ")[0] for line in re.findall(r"  python -m torchbandit ?(.*)", text)]
    assert len(examples) >= 8
    for example in examples:
        if example.startswith("resume="):
            words = [f"resume={min(Path('outputs').glob('*/*'))}"]
        else:
            words = small(example.replace("1e4", "1e2"))
        assert main(words) == 0, example


@pytest.mark.parametrize(
    "command",
    [
        "policy=ucb policy.c=2 env=bernoulli 'label=it$ ${a} \"b\"' seed=4",
        "\"compare=[{policy:ucb,label:'c=1'},my_module.MyPolicy]\"",
        "experiment=./my%20study.yaml",
        "--config-dir elsewhere policy=mine sweep.c=log:1:4:3",
        "-m seed=5",
    ],
)
def test_the_reports_command_repeats_the_job(command, write):
    write("my%20study.yaml", "compare: [ucb, greedy]")
    write("elsewhere/policy/mine.yaml", "_target_: torchbandit.policies.UCB")
    first = run(f"{command} folder=first")
    (page,) = Path("first").rglob("report.html")
    printed = html.unescape(re.search("<pre>(.*?)</pre>", page.read_text("utf-8"))[1])
    assert printed.startswith("python -m torchbandit ")
    again = run(printed.removeprefix("python -m torchbandit "))
    assert again.labels == first.labels
    assert_same(again, first)


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("real_figures")
@pytest.mark.parametrize(
    "command",
    [
        "env.arms=1 policy=ucb sweep.c=[0]",
        "runs=1",
        "runs=1 steps=1 env.arms=1",
        "steps=1 compare=[ucb,gradient]",
        "env.center=1e15 env.noise=1e12 compare=[ucb,gradient,softmax]",
        "compare=[{policy:ucb,c:0},{policy:softmax,temperature:1e-30},"
        "{policy:softmax,temperature:1e30},{policy:gradient,lr:1e9},{policy:gradient,lr:1e-30}]",
    ],
)
def test_edge_cases_just_work(command, capsys):
    result = run(f"{command} folder=job")
    out, err = capsys.readouterr()
    assert err == ""
    assert not re.search(r"\b(nan|inf)\b", out + Path("job/curves.csv").read_text(), re.I)
    assert np.isfinite([result.reward, result.optimal_rate, result.regret]).all()
    assert ("One run has no interval." in out) == ("runs=1" in command)
    for name in ("reward", "optimal_rate", "regret", "ranks"):
        assert Path(f"job/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"job/{name}.pdf").read_bytes().startswith(b"%PDF")
