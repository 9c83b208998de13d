"""Models in which each run trains neural networks of its own."""

from torchbandit.models.neural.ensemble import Ensemble
from torchbandit.models.neural.last_layer import NeuralLinear
from torchbandit.models.neural.tangent import Neural

__all__ = ["Ensemble", "Neural", "NeuralLinear"]
