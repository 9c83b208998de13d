"""A local file that may be gzipped."""

import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from torchbandit.core.errors import InputError


class File:
    """A file that exists and can be read.

    Attributes:
        name: The path as the user gave it.
        size: In bytes, once unpacked.
        pattern: The path for DuckDB. It is absolute, so no URL, and matches this file alone.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        if "://" in name:
            raise InputError(f"{name} is a URL. Download the file, and give its path.")
        if "\0" in name:
            raise InputError(f"Cannot read {name!r}: no path has a zero byte.")
        self.gzipped = name.lower().endswith(".gz")
        self.compression = "gzip" if self.gzipped else "uncompressed"
        with self._explained():
            self.path = Path(name).expanduser().resolve()
            self._opened = self.path.stat()
            if not self.path.is_file():
                raise InputError(f"Cannot read {name}: it is a folder or a stream, not a file.")
            self.size = self._unpacked_size() if self.gzipped else self._opened.st_size
        if not self.size:
            raise InputError(f"{name} is empty.")
        self.pattern = glob.escape(str(self.path))

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Open it as text, with line ends as they are."""
        opener = gzip.open if self.gzipped else open
        with self._explained(), opener(self.path, "rt", encoding="utf-8-sig", newline="") as lines:
            yield lines

    def check_unchanged(self, same_rows: bool) -> None:
        """Refuse a file that was written again since it was opened. A log may grow."""
        with self._explained():
            then, now = self._opened, self.path.stat()
        touched = now.st_mtime_ns != then.st_mtime_ns and now.st_size <= then.st_size
        if touched or now.st_ino != then.st_ino or not same_rows:
            raise InputError(f"{self.name} changed while it was being read. Try again.")

    def _unpacked_size(self) -> int:
        # This also checks the sum at the end, without which a cut-off download reads as fewer rows.
        with gzip.open(self.path) as file:
            return sum(map(len, iter(partial(file.read, 2**20), b"")))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is not a whole gzip file: {error}.") from None
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.name} is not UTF-8 text: it has the byte {error.object[error.start]:#x}. "
                "Save it with the encoding UTF-8 (in a spreadsheet, as CSV UTF-8)."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
