"""Stand-in."""

neural_ucb = None
neural_ts = None
neural_linear = None
ensemble = None
