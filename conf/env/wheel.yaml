# A safe arm, and large rewards that hide at the rim of a disc of contexts.
_target_: torchbandit.envs.Wheel
