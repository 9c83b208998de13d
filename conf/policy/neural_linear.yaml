# Linear Thompson sampling on the features that a network learns.
_target_: torchbandit.policies.neural_linear
