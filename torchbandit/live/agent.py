"""Stand-in."""

Agent = None
