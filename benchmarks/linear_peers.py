"""Time one library's LinUCB or LinTS on digits, and print its seconds per decision.

`linear` runs this file with the Python that has that library and scikit-learn. Arguments: the
library and the policy. Each library is given its input in the form that it likes best.
"""

import os
import sys
import time

import numpy as np
from sklearn.datasets import load_digits

ARMS, FEATURES = 10, 64
# A lap ends early after so long. No library's cost per decision depends on the step.
SECONDS = 1.0

# Each function below returns `choose(row)` and `update(row, arm, reward)`.


def banditlab(policy, contexts):
    from mab_framework import LinUCBAlgorithm, OnlineRidgeRegression, ThompsonSampling

    kind = LinUCBAlgorithm if policy == "lin_ucb" else ThompsonSampling
    learner = kind(ARMS, [OnlineRidgeRegression(FEATURES) for _ in range(ARMS)])

    def update(row, arm, reward):
        learner.update([{"action": arm, "reward": reward, "context": contexts[row]}])

    return lambda row: learner.select_arm(contexts[row]), update


def pymab(policy, contexts):
    from pymab.policies import LinearThompsonSamplingPolicy, LinUCBPolicy

    kind = LinUCBPolicy if policy == "lin_ucb" else LinearThompsonSamplingPolicy
    learner, rng = kind(n_arms=ARMS, n_features=FEATURES), np.random.default_rng(0)
    tiled = [np.tile(context, (ARMS, 1)) for context in contexts]

    def update(row, arm, reward):
        learner.update(action=arm, reward=reward, context=tiled[row])

    return lambda row: learner.select_action(rng=rng, context=tiled[row]), update


def mabwiser(policy, contexts):
    from mabwiser.mab import MAB, LearningPolicy

    kind = LearningPolicy.LinUCB if policy == "lin_ucb" else LearningPolicy.LinTS
    learner, rows = MAB(list(range(ARMS)), kind()), list(contexts[:, None])
    learner.fit([0], [0], np.zeros((1, FEATURES)))

    def update(row, arm, reward):
        learner.partial_fit([arm], [reward], rows[row])

    return lambda row: learner.predict(rows[row]), update


def vowpalwabbit(policy, contexts):
    """It has neither policy. Its SquareCB stands in, over a model that follows the gradient."""
    import random

    from vowpalwabbit import Workspace

    learner, arms = Workspace("--cb_explore_adf --squarecb -q xa --quiet"), range(ARMS)
    shared = [" ".join(f"{i}:{x}" for i, x in enumerate(row) if x) for row in contexts]
    lines, chances = [[f"shared |x {x}", *(f"|a {arm}" for arm in arms)] for x in shared], []

    def choose(row):
        chances[:] = learner.predict(lines[row])
        return random.choices(arms, chances)[0]

    def update(row, arm, reward):
        lines[row][arm + 1] = f"0:{-reward}:{chances[arm]} |a {arm}"
        learner.learn(lines[row])

    return choose, update


def lap(choose, update, labels):
    began = time.perf_counter()
    for row, label in enumerate(labels):
        arm = choose(row)
        update(row, arm, float(arm == label))
        if (seconds := time.perf_counter() - began) > SECONDS:
            break
    return seconds / (row + 1)


if __name__ == "__main__":
    library, policy = sys.argv[1:]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    pixels, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    contexts, labels = pixels[order] / 16, labels[order].tolist()
    print(min(lap(*globals()[library](policy, contexts), labels) for _ in range(3)))
