"""A user's own classes. The tests copy this file into the folder where the command runs."""

import time
from pathlib import Path

import torch

import torchbandit as tb


class MyPolicy(tb.Policy):
    """Always pulls one arm."""

    def __init__(self, arm: int = 0):
        super().__init__()
        self.arm = arm
        self.scores = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        wanted = torch.arange(self.scores.shape[-1]) == self.arm
        return tb.choices.Greedy(self.scores + wanted)

    def update(self, feedback):
        pass


class MyEnv(tb.envs.Bernoulli):
    def __init__(self):
        super().__init__(means=[0.0, 1.0])


class Narrow(torch.nn.Sequential):
    def __init__(self, inputs):
        super().__init__(torch.nn.Linear(inputs, 3), torch.nn.Tanh())


def wide(inputs) -> torch.nn.Module:
    return torch.nn.Linear(inputs, 7)


class Buggy(tb.policies.UCB):
    def forward(self, observation):
        return 1 / 0


class Held(tb.policies.EpsilonGreedy):
    """While a file named hold exists, this crawls, and never gets past step 900."""

    def forward(self, observation):
        while Path("hold").exists():
            time.sleep(0.02)
            if observation.step.max() < 900:
                break
        return super().forward(observation)
