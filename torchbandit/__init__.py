"""Multi-armed bandits on PyTorch.

>>> import torchbandit as tb
>>> result = tb.simulate(tb.envs.Gaussian(arms=10), tb.policies.UCB(c=1.0), runs=200, steps=100)
>>> result.reward.shape
(100,)
"""

from torchbandit import data, detectors, envs, live, models, offline, policies, schedules
from torchbandit.checks.api import check_environment, check_policy
from torchbandit.checks.report import CheckError
from torchbandit.core import arms, choices
from torchbandit.core.declarations import hyperparameter, state
from torchbandit.core.environment import Environment
from torchbandit.core.errors import BanditError, CompileError, InputError
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.model import Model
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.core.random import Random, Stream
from torchbandit.experiments.api import compare, simulate, sweep
from torchbandit.experiments.result import Result
from torchbandit.experiments.sweeps import Sweep, log_range
from torchbandit.live.agent import Agent

__all__ = [
    "Agent",
    "BanditError",
    "CheckError",
    "CompileError",
    "Environment",
    "Feedback",
    "InputError",
    "Model",
    "Observation",
    "Policy",
    "Problem",
    "Random",
    "Result",
    "Stream",
    "Sweep",
    "arms",
    "check_environment",
    "check_policy",
    "choices",
    "compare",
    "data",
    "detectors",
    "envs",
    "hyperparameter",
    "live",
    "log_range",
    "models",
    "offline",
    "policies",
    "schedules",
    "simulate",
    "state",
    "sweep",
]
