"""Stand-in."""

Digits = None
