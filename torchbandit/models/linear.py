"""Stand-in."""

Linear = None
