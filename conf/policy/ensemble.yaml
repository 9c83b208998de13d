# The favourite of one of several bootstrapped networks.
_target_: torchbandit.policies.ensemble
