"""Agents, policies of a user's own, and ways to use and compare them."""

import collections
import random

import numpy as np
import torch

import torchbandit as tb

ARMS = ["a", "b", "c"]


def make(policy=None, arms=ARMS, rewards="binary", seed=0, **options):
    return tb.Agent(policy or tb.policies.Thompson(), arms, rewards, seed, **options)


def play(agent, rounds, seed=0):
    """Make one decision and then three, and reward them backwards. Only "b" pays well."""
    rng, features, made = np.random.default_rng(seed), agent.policy.problem.features, []
    for _ in range(rounds):
        contexts = rng.normal(size=(4, features))
        one = agent.choose(contexts[0] if features else None)
        three = list(agent.choose_many(3, contexts[1:] if features else None))[::-1]
        rewards = [int(rng.random() < (0.9 if d.arm == "b" else 0.1)) for d in [*three, one]]
        agent.update_many([d.id for d in three], rewards[:3])
        agent.update(one.id, rewards[3])
        made += [(d.arm, d.propensity) for d in [one, *three[::-1]]]
    return made


def state(agent):
    """Return all that a call could have changed, for comparing with ==."""
    tensors = {name: values.tolist() for name, values in agent.policy.state_dict().items()}
    return tensors, agent.arms, agent.open


def counts(agent):
    """Return the pulls and mean reward that a tabular model has of each arm."""
    model = agent.policy.model
    pairs = zip(model.count[0].tolist(), model.value[0].tolist(), strict=True)
    return dict(zip(agent.arms, pairs, strict=True))


class Declared(tb.Policy):
    """As the guide to one's own policy has it."""

    def __init__(self, scale=2.0):
        super().__init__()
        self.scale = tb.hyperparameter(scale, low=0)
        self.total = tb.state(0.0, "runs", "arms")
        self.count = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        epsilon = (self.scale / observation.step).clamp(max=1)
        return tb.choices.Greedy(self.total / self.count.clamp(min=1), epsilon)

    def update(self, feedback):
        pulled = feedback.pulled(self.problem.arms) * feedback.weight
        self.count += pulled
        self.total += pulled * feedback.reward


class Pythonic(tb.Policy):
    """Keeps what it learns in Python values, an array and generators of its own."""

    def reset(self, problem):
        super().reset(problem)
        self.updates, self.recent = 0, collections.deque(maxlen=5)
        self.wins, self.noise = collections.defaultdict(float), np.zeros(problem.arms)
        self.rng, self.coin = np.random.default_rng(0), random.Random(0)

    def forward(self, observation):
        wins = [self.wins.get(arm, 0.0) + self.recent.count(arm) for arm in range(len(self.noise))]
        return tb.choices.Softmax(torch.tensor(wins + self.noise)[None] / (1 + self.updates))

    def update(self, feedback):
        self.updates += 1
        self.recent.append(arm := int(feedback.arm))
        self.wins[arm] += float(feedback.reward)
        self.noise += self.rng.random(len(self.noise)) * self.coin.random()


class Trained(tb.Policy):
    """REINFORCE with one of torch's optimisers."""

    def __init__(self):
        super().__init__()
        self.preferences = tb.state(0.0, "runs", "arms", parameter=True)

    def reset(self, problem):
        super().reset(problem)
        self.optimiser = torch.optim.Adam(self.parameters(), lr=0.1)

    def forward(self, observation):
        return tb.choices.Softmax(self.preferences)

    def update(self, feedback):
        self.optimiser.zero_grad()
        chosen = self(feedback.observation).log_probability(feedback.arm)
        (chosen * (0.5 - feedback.reward)).sum().backward()
        self.optimiser.step()


class Spy(tb.Policy):
    """Chooses with fixed probabilities, and notes the feedback that it gets."""

    needs_propensities = True

    def __init__(self, chances=None):
        super().__init__()
        self.chances, self.seen = chances, []

    def forward(self, observation):
        if self.chances is None:
            return tb.choices.Uniform()
        return tb.choices.Categorical(torch.tensor(self.chances, dtype=torch.float64))

    def update(self, feedback):
        seen = {name: getattr(feedback, name).item() for name in ("arm", "reward", "propensity")}
        parts = {name: part[0].tolist() for name, part in feedback.observation.parts().items()}
        self.seen.append(seen | parts | {"step": feedback.observation.step.item()})
