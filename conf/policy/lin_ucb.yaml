# The highest upper confidence bound of a linear model.
_target_: torchbandit.policies.lin_ucb
