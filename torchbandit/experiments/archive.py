"""The file format of results, checkpoints and agents: an `.npz` with a JSON header, and no pickle.

The entry `header` holds UTF-8 JSON: `{"kind": ..., "version": ..., "content": ...}`. Within the
content, `{"$array": name}` stands for the entry of that name. The zip's checksums reveal damage.
"""

import contextlib
import functools
import glob
import json
import os
import secrets
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

from torchbandit.core.errors import InputError

VERSIONS = {"result": 1, "checkpoint": 1, "saved agent": 1}
# A scratch file that has not been written to for so many seconds was left by a killed process.
ABANDONED = 600


def write(path: Path, kind: str, content: Any) -> None:
    """Replace `path` in one move, so that it is whole whenever the process is killed."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def set_aside(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return value.item() if isinstance(value, np.generic) else str(value)
        arrays[name := names.setdefault(id(value), str(len(arrays)))] = value
        return {"$array": name}

    header = {"kind": kind, "version": VERSIONS[kind], "content": content}
    text = json.dumps(header, default=set_aside)
    # Under a name of its own, it meets neither another writer nor a file of the user's.
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with scratch.open("xb") as file:
            if path.exists():
                shutil.copymode(path, scratch)
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    for left in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        with contextlib.suppress(OSError):
            if left.stat().st_mtime < time.time() - ABANDONED:
                left.unlink()


def read(path: Path, kind: str) -> Any:
    """Return the content of `path`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as entries:
            # NumPy stops short of the checksum if damage has made an array's shape smaller.
            if entries.zip and (name := entries.zip.testzip()):
                raise ValueError(f"the checksum of {name} is wrong")
            array = functools.cache(entries.__getitem__)
            header = json.loads(
                entries["header"].tobytes(),
                object_hook=lambda part: array(part["$array"]) if "$array" in part else part,
            )
        found, version, content = header["kind"], int(header["version"]), header["content"]
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # A changed byte can upset the zip, NumPy or JSON in many ways.
        raise InputError(f"{path} is damaged, or is not a {kind} ({error}).") from None
    if found != kind:
        raise InputError(f"{path} holds a {found}, not a {kind}.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{path} has format {version}, from a newer torchbandit. Upgrade to read it."
        )
    return content
