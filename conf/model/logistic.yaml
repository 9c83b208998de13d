# Logistic regression on the features, for bounded rewards.
_target_: torchbandit.models.Logistic
