# Bernoulli arms from the impressions and clicks of finished A/B tests: env.path=FILE.
_target_: torchbandit.envs.Table
