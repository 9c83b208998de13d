# The highest upper confidence bound of a logistic model.
_target_: torchbandit.policies.logistic_ucb
