# Any labelled table: the arm that is a row's label pays 1. Give path and label.
_target_: torchbandit.envs.Dataset
