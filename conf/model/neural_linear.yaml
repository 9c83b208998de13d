# Linear regression on the last hidden layer of a network.
_target_: torchbandit.models.NeuralLinear
