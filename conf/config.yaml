defaults:
  - _self_
  - env: gaussian
  - policy: epsilon_greedy
  - experiment@_global_: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: null        # independent problems, each with its own learner: 2000, or the env's own number
steps: null       # pulls in each run: 1000, or as many as the env's data has
seed: 0
device: auto      # auto, cpu, cuda or cuda:N
compile: auto     # auto, true or false
delay: 0          # decisions that are made before a reward is known
update_every: 1   # policies learn only after every so many steps

compare: null     # policies to run in place of `policy`: names, or {policy: NAME, label: ..., ...}
sweep: {}         # values to try for options of the policy, such as c: [0.5, 1, 2]
label: null       # the name of `policy` in tables and figures
title: null       # the heading of the report
figure: []        # the main figures, which come first in the report

folder: null      # where the output goes; by default a new folder in outputs/
resume: null      # the folder of an unfinished job

hydra:
  output_subdir: null
  job:
    name: torchbandit
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
    subdir: ${hydra.job.num}_${swept:${hydra.overrides.task}}
