defaults:
  - override /env: digits

title: Linear and neural policies learn to read handwritten digits from right or wrong alone
runs: 16
compare: [lin_ucb, lin_ts, neural_ucb, neural_ts, epsilon_greedy]
figure: mean_reward
