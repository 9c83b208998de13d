"""The one reader for users' tables: files, data frames and dicts of arrays."""

from torchbandit.data.reading import read
from torchbandit.data.table import MissingError, SpellingError, Table

__all__ = ["MissingError", "SpellingError", "Table", "read"]
