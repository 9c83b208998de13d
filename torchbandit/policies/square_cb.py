"""Stand-in."""

SquareCB = None
