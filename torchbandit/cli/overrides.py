"""Restate the words of a command so that Hydra takes them as they were meant.

Whether a word needs a `+` is Hydra's business, not the user's. Each is made to work with or
without one, and misspelt keys are caught when the config is read.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from torchbandit.cli import configs
from torchbandit.core.errors import InputError

# What a user types, with its folder in conf/ and Hydra's key. An experiment is merged at the top
# whether or not its file says so.
GROUPS = {
    "env": ("env", "env"),
    "env.base": ("env", "+env@env.base"),
    "policy": ("policy", "policy"),
    "experiment": ("experiment", "experiment@_global_"),
}
# These take any text, without Hydra's grammar.
PLACES = ("folder", "resume", "hydra.run.dir", "hydra.sweep.dir")
NAMES = ("path", "label", "test", "arm", "impressions", "clicks", "only")
TEXTS = ("label", "title", *(f"{env}.{n}" for env in ("env", "env.base") for n in NAMES), *PLACES)
MAX_JOBS = 10_000


class Word(NamedTuple):
    """One `key=value` of the command, with each of its values as Hydra should see it."""

    key: str
    hydra_key: str
    values: list[str]

    def __str__(self) -> str:
        return f"{self.hydra_key}={','.join(self.values)}"


def read(words: Sequence[str], multirun: bool) -> list[Word]:
    """Return `words` in Hydra's terms."""
    found: dict[str, Word] = {}
    for text in words:
        if text.lstrip("+") == "experiment=null":  # the default, which Hydra cannot be given
            continue
        word = _read(text, multirun)
        if _group(word.key) and word.key in found:
            hint = " To run several, use compare=[a,b]." * (word.key == "policy")
            raise InputError(f"{word.key} is given twice.{hint}")
        if len(word.values) > 1 and not multirun:
            raise InputError(f"{text} has several values. {_for_several(word)}")
        if len(word.values) > 1 and word.key in PLACES:
            raise InputError(f"{word.key} takes one value. Each job gets a folder within it.")
        found[word.key] = word
    if math.prod(len(word.values) for word in found.values()) > MAX_JOBS:
        raise InputError(f"A multirun has at most {MAX_JOBS:,} jobs. A sweep runs as one.")
    return list(found.values())


def jobs(words: Sequence[Word]) -> Iterator[list[str]]:
    """Yield the overrides of each job."""
    for values in itertools.product(*(word.values for word in words)):
        yield [f"{word.hydra_key}={value}" for word, value in zip(words, values, strict=True)]


def typed(override: str) -> tuple[str, str]:
    """Return the key and value that a user would type for one of Hydra's overrides."""
    hydra_key, _, value = override.partition("=")
    for key in (*GROUPS, hydra_key.partition("@")[2]):
        if (group := _group(key)) and hydra_key == group[1]:
            return key, unquote(value.strip("'"))
    key = hydra_key.lstrip("+")
    return key, str(_parse(override).value()).replace("\\${", "${") if key in TEXTS else value


def quoted(text: str) -> str:
    """Return `text` as a value in which Hydra interprets nothing."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def escaped(config: Any) -> Any:
    """Return a plain `config` whose text OmegaConf will not take for interpolations."""
    if isinstance(config, dict):
        return {key: escaped(value) for key, value in config.items()}
    if isinstance(config, list):
        return list(map(escaped, config))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", config) if isinstance(config, str) else config


def _group(key: str) -> tuple[str, str] | None:
    """Return the folder in conf/ and Hydra's key, if `key` takes the name of a config."""
    first, *parts = key.split(".")
    if first == "policy" and parts and all(part in configs.PARTS for part in parts):
        folder = configs.PARTS[parts[-1]]
        return folder, f"+{folder}@{key}"
    return GROUPS.get(key)


def _for_several(word: Word) -> str:
    listed = ",".join(unquote(value.strip("'")) for value in word.values)
    if word.key in ("policy", "compare"):
        return f"Use compare=[{listed}] for one table, or add -m to run a job for each."
    if word.key.startswith("sweep."):
        return f"Write {word.key}=[{listed}]."
    if _group(word.key):
        return "Add -m to run a job for each."
    return "Write numbers as 0.5 or 1000 and a list as [a,b], or add -m to run a job for each."


def _read(text: str, multirun: bool) -> Word:
    head, equals, value = text.partition("=")
    key = head.lstrip("+")
    if key.partition(".")[0] in configs.PARTS:
        key = f"policy.{key}"
    if not equals or not re.fullmatch(r"\w[\w./@-]*", key):
        raise InputError(f"Cannot read {text!r}: write key=value, with no spaces. See --help.")
    if key in PLACES and not value:
        raise InputError(f"{key} needs the name of a folder.")
    if key in TEXTS and not (multirun and "," in value) and value != "null":
        if key.startswith("hydra") and "${" in value:
            return Word(key, key, [value])
        plain = value[1:-1] if re.fullmatch(r"'.*'|\".*\"", value) else value
        return Word(key, f"++{key}" if key.startswith("env.") else key, [quoted(plain)])
    named = _group(key) if key in GROUPS or value != "null" else None
    if named and not value.startswith(("{", "[")):
        group, hydra_key = named
        choices = _choices(text, group) if re.search(r"[,('\"]", value) else [value]
        return Word(key, hydra_key, [f"'{configs.find(group, choice)}'" for choice in choices])
    if named and value.startswith("["):
        several = f"compare={value}" if key == "policy" else f"-m {key}={value.strip('[]')}"
        raise InputError(f"{key} takes one name. To run several, use {several}.")
    override = _parse(text)
    if override.is_sweep_override() and override.is_discrete_sweep():
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    else:
        values = [value]
    return Word(key, head if key.startswith("hydra") else f"++{key}", values)


def _choices(text: str, group: str) -> list[str]:
    override = _parse(text)
    if isinstance(pattern := override.value(), Glob):
        if not (matches := pattern.filter(configs.names(group))):
            raise InputError(f"{text} matches no {group}.")
        return matches
    if not override.is_sweep_override():
        return [str(override.value())]
    return [choice.strip("'\"") for choice in override.sweep_string_iterator()]


def _parse(text: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except HydraException as error:
        raise InputError(
            f"Cannot read {text!r}. Write a list as [a,b], with no spaces, and put text with "
            """unusual signs in two pairs of quotes: "compare=[{policy:ucb,label:'c=1'}]"."""
        ) from error
