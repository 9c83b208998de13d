# Rewards of 0 or 1 whose log-odds are linear in a context, or in each arm's features.
_target_: torchbandit.envs.Logistic
