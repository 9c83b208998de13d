"""`python -m torchbandit.offline`: read the command, score policies on a log, and report."""

import argparse
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hydra
import torch
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from torchbandit.cli import building, configs, console, overrides
from torchbandit.cli.overrides import Word
from torchbandit.cli.resolving import Config, check_keys, resolved
from torchbandit.cli.targets import shipped_options
from torchbandit.core.errors import InputError
from torchbandit.core.model import Model
from torchbandit.experiments.folder import CONFIG, check_unused
from torchbandit.experiments.provenance import version
from torchbandit.offline import evaluate
from torchbandit.report.names import folder_name

SETTINGS = configs.SHIPPED / "offline.yaml"
# These mean what they do in a simulation, whose config resolves them.
LINEUP = ("policy", "compare", "sweep", "label")
# These take any text, without Hydra's grammar.
TEXTS = re.compile(r"\+*(log|decimal|columns\.\w+)=(?!\[|null$)(.*)", re.S)
EXAMPLES = """Estimate what policies would have earned, from a log of another policy's decisions.

usage: python -m torchbandit.offline [-m] [--config-dir FOLDER] log=FILE [key=value ...]

Examples of what may follow log=FILE (quote words with brackets in zsh):
  +policy=ucb policy.c=2                         a policy, with an option
  compare=[uniform,thompson,ucb]                 several, side by side
  columns.arm=item columns.reward=click          other names of columns
  columns.context=[age,country] +policy=lin_ucb  features
  columns.target=new_probability                 given probabilities, in place of a policy
  propensities=uniform                           the log of an A/B test
  reward_model=linear reward_model.ridge=10      another reward model
  -m train=0.2,0.5,0.8                           one job for each

For the policies and their options: python -m torchbandit --help

Settings, with their defaults:"""


class Job(NamedTuple):
    """The arguments of `evaluate`, and the config that they were built from."""

    arguments: Config
    config: Config


def main(argv: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return console.guarded(lambda: _dispatch(argv))


def _dispatch(argv: Sequence[str]) -> None:
    args, unknown = _parser().parse_known_intermixed_args(argv)
    if unknown:
        raise InputError(
            f"There is no flag {unknown[0]}. Settings are written key=value; see --help."
        )
    if args.help or args.version:
        manual = f"{EXAMPLES}\n{textwrap.indent(SETTINGS.read_text(encoding='utf-8'), '  ')}"
        console.say(manual.rstrip() if args.help else f"torchbandit {version()}")
        return
    configs.use_folders(args.config_dir)
    ConfigStore.instance().store("torchbandit_offline", OmegaConf.load(SETTINGS))
    words = _read(args.words, args.multirun)
    with hydra.initialize(None, version_base="1.3"):
        place = configs.compose([str(word) for word in words if word.key == "folder"])
        folder = Path(str(place.folder or place.hydra.run.dir)).expanduser()
        jobs = {
            _name(n, words, job): _job(words, job) for n, job in enumerate(overrides.jobs(words))
        }
    check_unused(folder)
    for name, job in jobs.items():
        own = folder / name if args.multirun else folder
        evaluation = evaluate(**job.arguments)
        console.say(f"[{name}]\n" * args.multirun + f"{evaluation}\n")
        evaluation.save(own)
        (own / CONFIG).write_text(OmegaConf.to_yaml(overrides.escaped(job.config)), "utf-8")
    console.say(f"estimates.csv and the figures are in {folder}")


def _read(texts: Sequence[str], multirun: bool) -> list[Word]:
    """Return the words of the command in Hydra's terms, and refuse those that nothing reads."""
    known, plain = tuple(map(str, OmegaConf.load(SETTINGS))), []
    for text in texts:
        key = text.lstrip("+").partition("=")[0]
        if "=" in text and (first := key.partition(".")[0]) not in (*known, *configs.PARTS):
            _refuse(first, known)
        match = TEXTS.fullmatch(text)
        if match and not (multirun and "," in match[2] and match[1] != "decimal"):
            if "," in match[2] and match[1] in ("columns.context", "columns.categories"):
                raise InputError(f"Write a list in brackets: {match[1]}=[{match[2]}].")
            unquoted = match[2][1:-1] if re.fullmatch(r"'.*'|\".*\"", match[2]) else match[2]
            text = f"{match[1]}={overrides.quoted(unquoted)}"
        # As a name among its options, the model can be given before or after them.
        plain.append(re.sub(r"^\+*reward_model=(?!\{|null$)", "reward_model.name=", text))
    return overrides.read(plain, multirun)


def _refuse(key: str, known: tuple[str, ...]) -> None:
    if key in OmegaConf.load(SETTINGS).columns:
        raise InputError(f"There is no setting {key}. Did you mean columns.{key}?")
    if any(key in options for options in shipped_options("policy").values()):
        raise InputError(f"There is no setting {key}. Did you mean policy.{key}?")
    check_keys([key], known)


def _name(number: int, words: Sequence[Word], job: Sequence[str]) -> str:
    swept = (
        overrides.typed(text) for word, text in zip(words, job, strict=True) if word.values[1:]
    )
    return f"{number}_{folder_name(','.join(map('='.join, swept)) or 'job')}"


def _job(words: Sequence[Word], job: Sequence[str]) -> Job:
    given = {word.key: text for word, text in zip(words, job, strict=True)}
    lineup = [text for key, text in given.items() if key.partition(".")[0] in LINEUP]
    own = hydra.compose("torchbandit_offline", [text for text in job if text not in lineup])
    settings: Any = OmegaConf.to_container(own, resolve=True)
    config = {key: value for key, value in settings.items() if key not in (*LINEUP, "folder")}
    if config["log"] is None:
        raise InputError("Name the log: python -m torchbandit.offline log=FILE. See --help.")
    arguments = config | {"log": str(config["log"])}
    with torch.random.fork_rng(devices=[]):
        if config["reward_model"] is not None:
            config["reward_model"] = _model(config["reward_model"])
            arguments["reward_model"] = building.seeded(
                config["seed"], config["reward_model"], Model
            )
        if lineup or not OmegaConf.select(own, "columns.target"):
            if "policy" not in given and given.get("compare", "=null").endswith("=null"):
                lineup.insert(0, f"policy={settings['policy']}")
            simulation = configs.compose(lineup)
            config["compare"] = entries = resolved(simulation, simulation.hydra)["compare"]
            arguments["policies"] = building.contenders(entries, config["seed"])
    return Job(arguments, config)


def _model(node: Any) -> Config:
    if not (isinstance(node, dict) and node.keys() & {"name", "_target_"}):
        raise InputError("Name the reward model too, as in reward_model=linear.")
    return configs.with_parts({"model": node})["model"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("torchbandit.offline", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    return parser
