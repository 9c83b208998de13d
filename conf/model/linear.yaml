# Ridge regression of the reward on the features.
_target_: torchbandit.models.Linear
