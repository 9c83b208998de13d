"""Where compiled loops are kept between jobs."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

import platformdirs
import torch

from torchbandit.core.errors import CompileError
from torchbandit.engine.compiler.program import Program

DIGITS = 32


def folder() -> Path:
    """Return the cache folder. Its files are run, so nobody else may be able to write there."""
    path = Path(os.environ.get("TORCHBANDIT_CACHE") or platformdirs.user_cache_dir("torchbandit"))
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError as error:
        raise CompileError(f"the cache folder {path} is not usable: {error.strerror}") from error
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise CompileError(
            f"other users can write to the cache folder {path}; "
            "make it private, or set TORCHBANDIT_CACHE"
        )
    return path.absolute()


def key(program: Program) -> str:
    """Name the code for `program`: a hash of all that goes into it."""
    return _digest(f"{_toolchain()} {torch.get_default_dtype()} {program!r}".encode())


def store(name: str, code: bytes) -> None:
    """Keep `code`, behind a digest that vouches for its bytes."""
    with contextlib.suppress(OSError):  # A full disk costs only the next job's time.
        (folder() / name).write_bytes(_digest(code).encode() + code)


def find(name: str) -> bytes | None:
    """Return the code that was stored as `name`, if it is there and intact.

    Running damaged code raises no error: it ends the process.
    """
    try:
        content = (folder() / name).read_bytes()
    except OSError:
        return None
    digest, code = content[:DIGITS], content[DIGITS:]
    return code if digest == _digest(code).encode() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]


@functools.cache
def _toolchain() -> str:
    from llvmlite import binding

    here = Path(__file__).parent
    used = (here.parent / "metrics.py", here.parents[1] / "core" / "arithmetic.py")
    sources = [path.read_bytes() for path in (*sorted(here.rglob("*.py")), *used)]
    # Code for one processor can crash on another, as in a home folder that a cluster shares.
    processor = binding.get_host_cpu_features().flatten(), torch.backends.cpu.get_cpu_capability()
    return f"{_digest(b''.join(sources))} {torch.__version__} {processor}"
