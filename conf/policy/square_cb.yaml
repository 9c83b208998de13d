# Mostly the highest estimate; other arms less, the further they trail it.
_target_: torchbandit.policies.SquareCB
