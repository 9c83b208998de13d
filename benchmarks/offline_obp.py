"""Time Open Bandit Pipeline on a saved log. This runs in its own Python, without torchbandit.

Arguments: the log as .npz, and the number of bootstrap samples. Prints the seconds and its IPS.
"""

import sys
import time

import numpy as np
from obp import ope
from sklearn.linear_model import Ridge

log, samples = dict(np.load(sys.argv[1])), int(sys.argv[2])
rows, arms = len(log["arm"]), int(log["arm"].max()) + 1
context = log.get("context", np.ones((rows, 1)))


def estimate():
    # Ridge regression is what torchbandit fits, and one fold is the quickest.
    model = ope.RegressionModel(Ridge(), n_actions=arms)
    predicted = model.fit_predict(context, log["arm"], log["reward"], n_folds=1)
    feedback = {"action": log["arm"], "reward": log["reward"], "pscore": log["propensity"]}
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DirectMethod(),
        ope.DoublyRobust(),
    ]
    evaluation = ope.OffPolicyEvaluation(
        feedback | {"context": context, "position": None}, estimators
    )
    uniform = np.full((rows, arms, 1), 1 / arms)
    evaluation.estimate_intervals(uniform, predicted, n_bootstrap_samples=samples, random_state=0)
    return evaluation.estimate_policy_values(uniform, predicted)["ipw"]


times = []
for _ in range(3 if samples < 10_000 else 1):
    began = time.process_time()
    value = estimate()
    times.append(time.process_time() - began)
print(min(times), value)
