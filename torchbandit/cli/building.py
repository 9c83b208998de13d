"""From a plain config to an experiment."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

import torch
from omegaconf import OmegaConf
from torch import nn

from torchbandit.cli.configs import PARTS, with_parts
from torchbandit.cli.overrides import escaped
from torchbandit.cli.resolving import OPTIONS, Config, check_keys
from torchbandit.cli.targets import hints, shipped_options, target
from torchbandit.core.environment import Environment
from torchbandit.core.errors import InputError, whole_number
from torchbandit.core.policy import Policy
from torchbandit.core.stateful import Stateful
from torchbandit.engine.setup import sizes
from torchbandit.envs.ab_tests import Table
from torchbandit.experiments.experiment import Experiment
from torchbandit.experiments.lineup import check_distinct, distinct_labels
from torchbandit.experiments.rebuild import check_arguments, options, rebuilt
from torchbandit.experiments.sweeps import Sweep, log_range
from torchbandit.report.kinds import ARMS

# Options that hold a module, whether or not an annotation says so.
MODULES = (*PARTS, "baseline", "detector")


def experiment(
    config: Config, command: str, known: dict[str, Environment] | None = None
) -> Experiment:
    """Check `config` through and through, and return what it describes.

    `known` keeps the latest environment for the next call, which then need not read its data again.
    """
    keys = (*OPTIONS, "env", "compare", "figure")
    check_keys(config, keys)
    if missing := [key for key in keys if key not in config]:
        raise InputError(f"The config has no {missing[0]}.")
    entries = config["compare"]
    with torch.random.fork_rng(devices=[]):
        known, key = {} if known is None else known, repr((config["env"], config["seed"]))
        if key not in known:
            known.clear()
            known[key] = seeded(config["seed"], config["env"], Environment)
        env = known[key]
        runs, steps = sizes(env, config["runs"], config["steps"])
        config = config | {"runs": runs, "steps": steps}
        policies = contenders(entries, config["seed"])
        labelled = [
            {"label": label} | {k: v for k, v in entry.items() if k not in ("label", "name")}
            for label, entry in zip(policies, entries, strict=True)
        ]
        figure = config["figure"] or []
        figures = figure if isinstance(figure, list) else [figure]
        _check_figures(figures, env, list(policies.values()), runs)
        return Experiment(
            env,
            policies,
            command=command,
            config=OmegaConf.to_yaml(escaped(config | {"compare": labelled})),
            figures=figures,
            **{name: config[name] for name in OPTIONS},
        )


def contenders(entries: Sequence[Config], seed: Any) -> dict[str, Policy | Sweep]:
    """Return the policy or sweep of each entry of `compare`, by its label."""
    members = [_member(entry, seed) for entry in entries]
    names = [str(entry.get("label", entry.get("name"))) for entry in entries]
    made_up = distinct_labels(names, members)
    labels = [n if "label" in e else m for e, n, m in zip(entries, names, made_up, strict=True)]
    check_distinct(labels)
    return dict(zip(labels, members, strict=True))


def seeded[Module: Stateful](seed: Any, node: Any, kind: type[Module]) -> Module:
    """Do as `build`. A constructor may draw weights, which `seed` decides too."""
    torch.default_generator.manual_seed(whole_number("seed", seed, low=0))
    return build(node, kind)


def build[Module: Stateful](node: Any, kind: type[Module]) -> Module:
    """Return the `kind` of module that `node` describes by its `_target_` and options.

    Options within an option, without a `_target_` of their own, change the default one's.
    """
    if not (isinstance(node, dict) and "_target_" in node):
        raise InputError(
            f"A {kind.__name__.lower()} needs a _target_ that names its class: {node!r}."
        )
    maker = target(str(node["_target_"]), kind)
    given: Config = {}
    changes: Config = {}
    for name, value in node.items():
        if isinstance(value, dict) and "_target_" in value:
            given[name] = build(value, Stateful)
        elif isinstance(value, dict) and _holds_module(maker, name):
            changes |= _changes(name, value)
        elif name != "_target_":
            given[name] = _plain(name, value)
    try:
        check_arguments(maker, given)
    except InputError as error:
        raise InputError(f"{error}{_elsewhere(maker, given, kind)}") from None
    module = maker(**given)
    if not isinstance(module, kind):
        raise InputError(f"{node['_target_']} returned {module!r}, not a {kind.__name__}.")
    return rebuilt(module, changes)


def _changes(path: str, given: Config) -> Config:
    """Return the `given` options of the part at `path`, and of its own parts, by dotted name."""
    changes: Config = {}
    for name, value in given.items():
        if isinstance(value, dict) and "_target_" in value:
            changes[f"{path}.{name}"] = build(value, Stateful)
        elif isinstance(value, dict) and name in MODULES:
            changes |= _changes(f"{path}.{name}", value)
        else:
            changes[f"{path}.{name}"] = _plain(name, value)
    return changes


def _plain(name: str, value: Any) -> Any:
    """Return the value of an option. A network is given as the name of what makes it."""
    named = name.rpartition(".")[2] == "network" and isinstance(value, str)
    return target(value, nn.Module) if named else value


def _elsewhere(maker: Callable[..., Any], given: Config, kind: type[Stateful]) -> str:
    """Say where an option belongs that `maker` does not take."""
    unknown = next((name for name in given if name not in options(maker)), None)
    group = "env" if kind is Environment else "model" * ("model" in options(maker))
    owners = (
        [name for name, own in shipped_options(group).items() if unknown in own] if group else []
    )
    if owners and group == "model":
        return f" A model has it: policy.model.{unknown}."
    return f" It is an option of env={' or '.join(sorted(owners))}." * (0 < len(owners) <= 3)


def _check_figures(
    figures: list[Any], env: Environment, members: list[Policy | Sweep], runs: int
) -> None:
    swept = any(isinstance(member, Sweep) for member in members)
    if "sweep" in figures and not swept:
        raise InputError("The figure sweep needs a sweep. Add one, or set figure=[].")
    if "gain" in figures and not isinstance(env, Table):
        raise InputError("The figure gain is for A/B tests, as env=table plays them.")
    for kind in ARMS:
        if kind in figures and (runs != 1 or len(members) > 1 or swept):
            raise InputError(f"The figure {kind} needs runs=1 and one policy.")


def _holds_module(maker: Callable[..., Any], name: str) -> bool:
    """Say whether the option `name` is a module, rather than a dict that is meant as it is."""
    hint = hints(maker.__init__ if inspect.isclass(maker) else maker).get(name)
    kinds = typing.get_args(hint) or (hint,)
    modules = (inspect.isclass(kind) and issubclass(kind, Stateful) for kind in kinds)
    return name in MODULES or any(modules)


def _member(entry: Config, seed: Any) -> Policy | Sweep:
    node = {key: value for key, value in entry.items() if key not in ("label", "name", "sweep")}
    if not entry.get("sweep"):
        return seeded(seed, node, Policy)
    grid = {key: _values(key, values) for key, values in entry["sweep"].items()}
    return _Sweep(lambda **setting: seeded(seed, node | with_parts(setting), Policy), grid)


class _Sweep(Sweep):
    """Its grid, and so its labels, hold networks by name."""

    def _built(self, setting: Config) -> Policy:
        return super()._built({key: _plain(key, value) for key, value in setting.items()})


def _values(key: str, values: Any) -> Any:
    if key.partition(".")[0] in (*OPTIONS, "env"):
        raise InputError(f"A sweep varies options of the policy. For {key}, use -m {key}=a,b.")
    if isinstance(values, list):
        return values
    if not (isinstance(values, str) and values.startswith("log:")):
        raise InputError(
            f"The sweep over {key} needs a list like [0.5,1,2] or a range like log:0.1:10:5, "
            f"not {values!r}."
        )
    try:
        low, high, count = map(float, values.split(":")[1:])
    except ValueError:
        raise InputError(f"Write a log range as log:LOW:HIGH:COUNT, not {values}.") from None
    return log_range(low, high, typing.cast(int, count))
