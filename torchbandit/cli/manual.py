"""The text of --help."""

import inspect
import textwrap
from collections.abc import Iterator

from torchbandit.cli import configs
from torchbandit.cli.targets import PREFIXES, shipped_options

WIDTH = 100
EXAMPLES = """Multi-armed bandits on PyTorch.

usage: python -m torchbandit [-m] [--config-dir FOLDER] [key=value ...]

Examples (quote words with brackets in zsh):
  python -m torchbandit                                      epsilon-greedy on 10 Gaussian arms
  python -m torchbandit +policy=ucb policy.c=2               another policy, with an option
  python -m torchbandit env=bernoulli env.means=[0.1,0.9]    another environment
  python -m torchbandit policy.model.step_size=0.1 steps=1e4
  python -m torchbandit policy.epsilon=1 policy.schedule=inverse policy.schedule.hold=50
  python -m torchbandit env=piecewise policy=restarts policy.wrapped=ucb policy.wrapped.c=0.5
  python -m torchbandit compare=[ucb,gradient,epsilon_greedy]
  python -m torchbandit +policy=ucb +sweep.c=[0.25,0.5,1,2]  a sweep; also log:0.01:10:7
  python -m torchbandit +experiment=ucb                      a classic; also my_experiment.yaml
  python -m torchbandit env=digits compare=[lin_ucb,neural_ts]
  python -m torchbandit env=dataset env.path=labelled.csv env.label=label policy=lin_ts
  python -m torchbandit env=table env.path=counts.csv        a bandit in your A/B tests
  python -m torchbandit policy=my_module.MyPolicy            your own class
  python -m torchbandit -m +policy=ucb,gradient              one job for each
  python -m torchbandit resume=outputs/DATE/TIME             go on after an interruption

To score policies on a log, see: python -m torchbandit.offline --help
"""


def manual() -> str:
    """Return examples, the settings, and the options of every shipped config."""
    primary = (configs.SHIPPED / "config.yaml").read_text(encoding="utf-8")
    settings = primary[primary.index("runs:") : primary.index("hydra:")].replace("\n\n", "\n")
    lines = [EXAMPLES, "Settings, with their defaults:", textwrap.indent(settings, "  ")]
    for group, prefix in PREFIXES.items():
        lines.append(f"{group}=NAME, with options as {prefix}.OPTION=VALUE:")
        lines += [*_listing(group), ""]
    experiments = textwrap.wrap(", ".join(configs.names("experiment")), WIDTH - 2)
    lines += ["experiment=NAME:", *(f"  {line}" for line in experiments), ""]
    lines.append("Configs in ./conf or FOLDER are found too. For Hydra's own flags: --hydra-help")
    return "\n".join(lines)


def _listing(group: str) -> Iterator[str]:
    shipped = shipped_options(group)
    for name in configs.names(group):
        path = next(p for f in configs.folders() if (p := f / group / f"{name}.yaml").exists())
        words = map(_word, shipped[name].values()) if configs.SHIPPED in path.parents else [path]
        text = "  ".join(map(str, words))
        yield textwrap.fill(
            f"  {name:19} {text}", WIDTH, subsequent_indent=" " * 22, break_long_words=False
        )


def _word(option: inspect.Parameter) -> str:
    if option.default is None or option.default is option.empty:
        return option.name
    value = str(option.default).lower().translate(str.maketrans("()", "[]", " "))
    return f"{option.name}={value}"
