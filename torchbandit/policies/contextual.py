"""Stand-in."""

lin_ucb = None
lin_ts = None
logistic_ucb = None
logistic_ts = None
