# Normal rewards whose means are linear in a context, or in each arm's features.
_target_: torchbandit.envs.Linear
