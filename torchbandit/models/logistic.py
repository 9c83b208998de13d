"""Stand-in."""

Logistic = None
