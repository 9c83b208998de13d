"""Models in which an arm's reward, or its log-odds, is a weighted sum of features."""

from torchbandit.models.linear.least_squares import Linear
from torchbandit.models.linear.logistic import Logistic

__all__ = ["Linear", "Logistic"]
