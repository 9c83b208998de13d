# Thompson sampling around a neural network's estimates.
_target_: torchbandit.policies.neural_ts
