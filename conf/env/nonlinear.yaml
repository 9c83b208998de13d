# Normal rewards whose means no linear model of the context can learn.
_target_: torchbandit.envs.Nonlinear
