"""Round the loop: simulate, go live, log, and evaluate a challenger. docs/loop.md explains it.

Run it with `python examples/loop.py`. It works in a new temporary folder, and names that.
"""

import os
import tempfile

import numpy as np

import torchbandit as tb

folder = tempfile.mkdtemp(prefix="torchbandit-loop-")
os.chdir(folder)

# 1. Simulate: which policy suits click rates like those that we expect?
env = tb.envs.Bernoulli(means=[0.05, 0.10, 0.15])
candidates = {"thompson": tb.policies.Thompson(), "even split": tb.policies.Uniform()}
print(tb.compare(env, candidates, runs=100, steps=500, seed=0))

# 2. Go live. The readers stand in for an application: click rates on a desktop and on a phone.
RATES = {"plain": (0.08, 0.08), "long": (0.20, 0.04), "short": (0.04, 0.16)}
readers = np.random.default_rng(0)


def serve(agent, batches):
    for _ in range(batches):
        phones = readers.integers(2, size=200)
        decisions = agent.choose_many(contexts=phones[:, None])
        rates = [RATES[arm][phone] for arm, phone in zip(decisions.arms, phones, strict=True)]
        agent.update_many(decisions.ids, readers.random(200) < rates)


agent = tb.Agent(
    tb.policies.Thompson(), list(RATES), "binary", seed=0, features=1, log="decisions.jsonl"
)
agent.save("agent.npz")
serve(agent, 100)
print(agent.probabilities([1]))

# 3. The log also brings a restarted application up to date.
waiting = agent.choose(context=[1])
agent.close()
agent = tb.Agent.load("agent.npz")
agent.update(waiting.id, reward=0)
serve(agent, 100)
agent.close()

# 4. Evaluate a challenger that uses the context.
challenger = tb.policies.lin_ucb()
policies = {"thompson": tb.policies.Thompson(), "lin_ucb": challenger}
evaluation = tb.offline.evaluate("decisions.jsonl", policies, estimators=["ips", "dr"])
print(evaluation)

# 5. Let the challenger take over, with all that the log can teach it.
log = tb.live.read_decisions("decisions.jsonl")
known = ~log["open"]
arms = [log["labels"][arm] for arm in log["arm"][known]]
with tb.Agent(challenger, list(RATES), "binary", 1, features=1, log="decisions.jsonl") as successor:
    successor.fit(arms, log["reward"][known], log["context"][known], log["propensity"][known])
    successor.save("agent.npz")
    print("desktop:", successor.choose([0]), "phone:", successor.choose([1]))

print("The log and the agent are in", folder)
