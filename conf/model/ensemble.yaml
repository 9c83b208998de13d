# Several networks for each run, each on its own resample of the rewards.
_target_: torchbandit.models.Ensemble
