"""Score policies on a log of decisions that another policy made."""

from torchbandit.offline.api import evaluate
from torchbandit.offline.estimators import ESTIMATORS, Estimate
from torchbandit.offline.evaluation import Evaluation

__all__ = ["ESTIMATORS", "Estimate", "Evaluation", "evaluate"]
