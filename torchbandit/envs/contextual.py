"""Stand-in."""

Linear = None
Logistic = None
Nonlinear = None
