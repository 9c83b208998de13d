"""Where a result came from: the call, the code and the versions."""

import contextlib
import functools
import hashlib
import inspect
import json
import math
import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import nn

from torchbandit.core.stateful import Stateful
from torchbandit.engine.outcome import Entry
from torchbandit.envs import Dataset, Table
from torchbandit.experiments.rebuild import arguments
from torchbandit.experiments.sweeps import Sweep

# Longer lists in a call are left out.
MAX_WRITTEN = 2000


@functools.cache
def version() -> str:
    """Return the version of torchbandit."""
    try:
        return metadata.version("torchbandit")
    except metadata.PackageNotFoundError:
        return "not installed"


def versions(device: torch.device) -> dict[str, str]:
    """Return the versions of what decides a result."""
    return {
        "torchbandit": version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
    }


def identity(entries: Sequence[Entry], modules: Sequence[nn.Module]) -> dict[str, str]:
    """Return all that must stay the same for an experiment to be resumed, as text by name."""
    found = {"the list of policies": ", ".join(dict.fromkeys(each.family for each in entries))}
    for entry in entries:
        for name, value in entry.settings.items():
            found[f"{name} of {entry.label}" if name.startswith("policy") else name] = _text(value)
    parts = [part for root in modules for part in root.modules()]
    # Settings hold single values. These are the rest of what a constructor can be given.
    given = [
        value
        for part in parts
        if isinstance(part, Stateful)
        for value in (*part._arguments.args, *part._arguments.kwargs.values())
    ]
    kinds = list | tuple | dict | np.ndarray | torch.Tensor | FunctionType
    tables = [value for value in given if isinstance(value, kinds)]
    text = json.dumps(tables, default=_data, skipkeys=True)
    found["the data in the arguments"] = _digest(text)
    used = [*map(type, parts), *filter(inspect.isclass, given)]  # A network is given as a class.
    classes = {kind for each in used for kind in each.__mro__}
    for kind in sorted(classes, key=lambda kind: kind.__qualname__):
        if kind.__module__.partition(".")[0] not in ("builtins", "torch", "torchbandit"):
            with contextlib.suppress(OSError, TypeError):  # defined at a prompt
                found[f"the code of {kind.__qualname__}"] = _digest(inspect.getsource(kind))
    return found


def call(function: str, *args: Any, **options: Any) -> str:
    """Write out a call of `function`, with each module as the call that built it."""
    words = [*map(_source, args), *(f"{name}={_source(value)}" for name, value in options.items())]
    return f"{function}({', '.join(words)})"


def _source(value: Any) -> str:
    if isinstance(value, Dataset | Table):
        # A report gets passed on, so it names a user's data and holds none of it.
        given = arguments(value)
        for name in given.keys() & {"path", "label"}:
            named = isinstance(given[name], str | os.PathLike)
            given[name] = os.fspath(given[name]) if named else ...
        return call(_source(type(value)), **given)
    if value is ...:
        return "..."
    if isinstance(value, Stateful):
        return call(_source(type(value)), *value._arguments.args, **value._arguments.kwargs)
    if isinstance(value, Sweep):
        return call("tb.Sweep", value.policy, value.grid)
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return _source(value.tolist()) if math.prod(value.shape) <= MAX_WRITTEN else "..."
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_source, value))}]" if len(value) <= MAX_WRITTEN else "..."
    if inspect.isclass(value) or inspect.isfunction(value):
        package, *rest = value.__module__.split(".")
        return f"tb.{rest[0]}.{value.__name__}" if package == "torchbandit" else value.__name__
    return repr(str(value) if isinstance(value, torch.device) else value)


def _data(value: Any) -> Any:
    # The source of a lambda is its whole line, where folder= has to change into resume=.
    if isinstance(value, FunctionType):
        return value.__code__
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, value.co_consts]
    if isinstance(value, torch.Tensor):
        digest = hashlib.sha256()
        for part in value.detach().reshape(-1).split(2**20):  # A data set is not copied whole.
            digest.update(part.cpu().double().numpy().tobytes())
        return digest.hexdigest()
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return hashlib.sha256(np.ravel(value).view(np.uint8).data).hexdigest()
    return type(value).__name__


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= 80 else _digest(text)


def _digest(text: str) -> str:
    return f"#{hashlib.sha256(text.encode()).hexdigest()[:12]}"
