defaults:
  - override /env: nonlinear

title: Rewards that no linear model can learn
runs: 32
steps: 2000
compare: [neural_ucb, neural_ts, lin_ucb, thompson]
figure: regret
