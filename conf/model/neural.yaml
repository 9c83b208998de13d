# A neural network for each run, trained from a replay buffer.
_target_: torchbandit.models.Neural
