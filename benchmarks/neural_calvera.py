"""Run calvera's NeuralUCB through the digits, and print its seconds per decision and reward.

`neural` runs this file with the Python that has calvera. Each argument is the seed of one pass.
Like ours, the network has 100 hidden units and takes one Adam step on 32 replayed rows per
decision. This loop takes that step itself, which spares calvera the start of a Lightning trainer.
"""

import sys
import time

import torch
from calvera.bandits import NeuralUCBBandit
from sklearn.datasets import load_digits
from torch import nn

ARMS, HIDDEN, BATCH = 10, 100, 32
SETTINGS = {"learning_rate": 0.003, "weight_decay": 1e-4, "exploration_rate": 0.1}


def one_pass(seed):
    torch.manual_seed(seed)
    pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(digits))
    pixels, digits, size = pixels[order].float() / 16, digits[order], ARMS * pixels.shape[1]
    # Each arm sees the pixels in a block of its own, as in the paper.
    contexts = torch.einsum("ab,tf->tabf", torch.eye(ARMS), pixels).flatten(2)
    network = nn.Sequential(nn.Linear(size, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
    bandit = NeuralUCBBandit(size, network, **SETTINGS)
    optimizer = bandit.configure_optimizers()["optimizer"]
    pulled, rewards = torch.zeros(len(digits), size), torch.zeros(len(digits), 1)

    began = time.perf_counter()
    for step, context in enumerate(contexts):
        arm = bandit(context[None])[0].argmax()
        pulled[step], rewards[step] = context[arm], float(arm == digits[step])
        rows = torch.randint(step + 1, (BATCH,))
        rows[0] = step
        optimizer.zero_grad()
        nn.functional.mse_loss(network(pulled[rows]), rewards[rows]).backward()
        optimizer.step()
    return (time.perf_counter() - began) / len(digits), rewards.mean().item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for seed in sys.argv[1:]:
        print(*one_pass(int(seed)))
