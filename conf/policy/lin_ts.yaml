# The highest draw from the posterior of a linear model.
_target_: torchbandit.policies.lin_ts
