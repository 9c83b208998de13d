"""Time one library's live decisions, each with its update, and print its seconds per decision.

`live` runs this file with the Python that has that library. Arguments: the library, how many
decisions are made before their rewards come, and the policies. Each library is given its input in
the form that it likes best, and looking up the rewards is not timed.
"""

import contextlib
import os
import sys
import tempfile
import time

import numpy as np

ARMS, FEATURES, ROWS = 10, 20, 1000
SECONDS = 0.6
_rng = np.random.default_rng(0)
CONTEXTS = _rng.normal(size=(ROWS, FEATURES))
REWARDS = (_rng.random((ROWS, ARMS)) < np.linspace(0.05, 0.9, ARMS)).astype(int).tolist()

# Each function below returns `choose(rows)`, which gives a list of arms and whatever else is
# needed later, and `update(rows, arms, that, rewards)`. `rows` is a range of the ROWS.


def torchbandit(policy, batch, log=None):
    import torchbandit as tb

    made = {
        "epsilon": tb.policies.EpsilonGreedy(),
        "ucb": tb.policies.UCB(),
        "thompson": tb.policies.Thompson(),
        "linucb": tb.policies.lin_ucb(model=tb.models.Linear(ridge=1, intercept=False)),
        "default_linucb": tb.policies.lin_ucb(),
    }[policy]
    features = FEATURES if policy.endswith("linucb") else 0
    agent = tb.Agent(made, ARMS, "binary", 0, features=features, log=log)
    contexts = list(CONTEXTS) if features else [None] * ROWS

    def choose_one(rows):
        decision = agent.choose(contexts[rows.start])
        return [decision.arm], decision.id

    def choose_many(rows):
        decisions = agent.choose_many(len(rows), CONTEXTS[: len(rows)] if features else None)
        return decisions.arms, decisions.ids

    if batch == 1:
        return choose_one, lambda rows, arms, id_, rewards: agent.update(id_, rewards[0])
    return choose_many, lambda rows, arms, ids, rewards: agent.update_many(ids, rewards)


def logged(policy, batch):
    return torchbandit(policy, batch, "decisions.jsonl")


def pymab(policy, batch):
    from pymab import policies

    rng = np.random.default_rng(0)
    if policy == "linucb":
        learner = policies.LinUCBPolicy(n_arms=ARMS, n_features=FEATURES)
        contexts = [np.tile(context, (ARMS, 1)) for context in CONTEXTS]
    else:
        names = {"epsilon": "EpsilonGreedy", "ucb": "UCB", "thompson": "BernoulliThompsonSampling"}
        learner, contexts = getattr(policies, f"{names[policy]}Policy")(n_arms=ARMS), [None] * ROWS

    def choose(rows):
        return [learner.select_action(rng=rng, context=contexts[row]) for row in rows], None

    def update(rows, arms, _, rewards):
        for row, arm, reward in zip(rows, arms, rewards, strict=True):
            learner.update(action=arm, reward=float(reward), context=contexts[row])

    return choose, update


def river(policy, batch):
    from river import bandit, proba

    learner = {
        "epsilon": lambda: bandit.EpsilonGreedy(0.1),
        "ucb": lambda: bandit.UCB(1),
        "thompson": lambda: bandit.ThompsonSampling(proba.Beta()),
        "linucb": bandit.LinUCBDisjoint,
    }[policy]()
    labels, contexts = list(range(ARMS)), [dict(enumerate(x)) for x in CONTEXTS.tolist()]

    def choose(rows):
        if policy == "linucb":
            return [learner.pull(labels, contexts[row]) for row in rows], None
        return [learner.pull(labels) for _ in rows], None

    def update(rows, arms, _, rewards):
        if policy == "linucb":
            for row, arm, reward in zip(rows, arms, rewards, strict=True):
                learner.update(arm, contexts[row], reward)
        else:
            for arm, reward in zip(arms, rewards, strict=True):
                learner.update(arm, reward)

    return choose, update


def mabwiser(policy, batch):
    """It has batches too. Without a context, the rows of a dummy one say how many."""
    from mabwiser.mab import MAB, LearningPolicy

    names = {"epsilon": "EpsilonGreedy", "ucb": "UCB1", "thompson": "ThompsonSampling"}
    learner = MAB(list(range(ARMS)), getattr(LearningPolicy, names.get(policy, "LinUCB"))())
    contextual = policy == "linucb"
    learner.fit(list(range(ARMS)), [0] * ARMS, CONTEXTS[:ARMS] if contextual else None)

    def choose(rows):
        contexts = CONTEXTS[rows.start : rows.stop] if contextual or batch > 1 else None
        arms = learner.predict(contexts)
        return [arms] if batch == 1 else arms, contexts if contextual else None

    return choose, lambda rows, arms, x, rewards: learner.partial_fit(arms, rewards, x)


def vowpalwabbit(policy, batch):
    """It has no LinUCB. Its ε-greedy stands in, over a linear model that follows the gradient."""
    import random

    from vowpalwabbit import Workspace

    learner, labels = Workspace(f"--cb_explore {ARMS} --epsilon 0.1 --quiet"), range(ARMS)
    lines = ["| " + " ".join(f"x{i}:{x:.6g}" for i, x in enumerate(row)) for row in CONTEXTS]
    lines = lines if policy == "linucb" else ["| x"] * ROWS

    def choose(rows):
        chances = [learner.predict(lines[row]) for row in rows]
        return [random.choices(labels, each)[0] for each in chances], chances

    def update(rows, arms, chances, rewards):
        for row, arm, each, reward in zip(rows, arms, chances, rewards, strict=True):
            learner.learn(f"{arm + 1}:{-reward}:{each[arm]} {lines[row]}")

    return choose, update


def lap(choose, update, batch):
    """Return the seconds that ROWS decisions and their updates take."""
    seconds = 0.0
    for start in range(0, ROWS, batch):
        rows = range(start, start + batch)
        began = time.perf_counter()
        arms, kept = choose(rows)
        seconds += time.perf_counter() - began
        rewards = [REWARDS[row][arm] for row, arm in zip(rows, arms, strict=True)]
        began = time.perf_counter()
        update(rows, arms, kept, rewards)
        seconds += time.perf_counter() - began
    return seconds


def seconds_per_decision(calls, batch):
    """Return the least of three averages, which include work that is done only now and then."""
    averages = []
    for _ in range(3):
        times = []
        while sum(times) < SECONDS / 3:
            times.append(lap(*calls, batch))
        averages.append(sum(times) / len(times) / ROWS)
    return min(averages)


if __name__ == "__main__":
    library, batch, policies = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for policy in policies:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print(seconds_per_decision(globals()[library](policy, batch), batch))
