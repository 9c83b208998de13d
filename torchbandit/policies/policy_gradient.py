"""Stand-in."""

PolicyGradient = None
