"""Stand-in."""

Wheel = None
