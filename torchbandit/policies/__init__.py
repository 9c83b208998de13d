"""Policies. Classes hold the algorithms; the lower-case functions are presets of them."""

from torchbandit.policies.bayes_ucb import BayesUCB
from torchbandit.policies.best_arm.elimination import SuccessiveElimination
from torchbandit.policies.best_arm.even_split import EvenSplit
from torchbandit.policies.best_arm.halving import SequentialHalving
from torchbandit.policies.best_arm.lucb import LUCB
from torchbandit.policies.best_arm.top_two import TopTwoThompson
from torchbandit.policies.best_arm.track_and_stop import TrackAndStop
from torchbandit.policies.comparison import Comparison, DampedComparison
from torchbandit.policies.contextual import lin_ts, lin_ucb, logistic_ts, logistic_ucb
from torchbandit.policies.epsilon_greedy import EpsilonGreedy, greedy, optimistic
from torchbandit.policies.exp3 import Exp3, Exp3IX, Exp3S
from torchbandit.policies.explore_then_commit import ExploreThenCommit
from torchbandit.policies.gradient import Gradient
from torchbandit.policies.ids import IDS
from torchbandit.policies.imed import IMED
from torchbandit.policies.kl_ucb import KLUCB, kl_ucb_plus
from torchbandit.policies.moss import MOSS, moss_anytime
from torchbandit.policies.neural import ensemble, neural_linear, neural_ts, neural_ucb
from torchbandit.policies.policy_gradient import PolicyGradient
from torchbandit.policies.pursuit import PreferencePursuit, Pursuit
from torchbandit.policies.restarts import Restarts, glr_kl_ucb
from torchbandit.policies.softmax import Softmax
from torchbandit.policies.square_cb import SquareCB
from torchbandit.policies.thompson import Thompson
from torchbandit.policies.tsallis_inf import TsallisINF
from torchbandit.policies.ucb import UCB
from torchbandit.policies.uniform import Uniform
from torchbandit.policies.variance_ucb import UCBV, UCBTuned

__all__ = [
    "IDS",
    "IMED",
    "KLUCB",
    "LUCB",
    "MOSS",
    "UCB",
    "UCBV",
    "BayesUCB",
    "Comparison",
    "DampedComparison",
    "EpsilonGreedy",
    "EvenSplit",
    "Exp3",
    "Exp3IX",
    "Exp3S",
    "ExploreThenCommit",
    "Gradient",
    "PolicyGradient",
    "PreferencePursuit",
    "Pursuit",
    "Restarts",
    "SequentialHalving",
    "Softmax",
    "SquareCB",
    "SuccessiveElimination",
    "Thompson",
    "TopTwoThompson",
    "TrackAndStop",
    "TsallisINF",
    "UCBTuned",
    "Uniform",
    "ensemble",
    "glr_kl_ucb",
    "greedy",
    "kl_ucb_plus",
    "lin_ts",
    "lin_ucb",
    "logistic_ts",
    "logistic_ucb",
    "moss_anytime",
    "neural_linear",
    "neural_ts",
    "neural_ucb",
    "optimistic",
]
