# The gradient bandit with a network for its preferences.
_target_: torchbandit.policies.PolicyGradient
