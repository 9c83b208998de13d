"""Stand-in."""

Neural = None
NeuralLinear = None
Ensemble = None
