"""Stand-in."""

Dataset = None
