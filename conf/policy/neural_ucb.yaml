# The highest upper confidence bound of a neural network.
_target_: torchbandit.policies.neural_ucb
