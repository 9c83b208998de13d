# The highest draw from the posterior of a logistic model.
_target_: torchbandit.policies.logistic_ts
