"""Stand-in."""

Table = None
