log: null               # a table (CSV, TSV, JSON Lines, Parquet), or an agent's decision log
columns:
  arm: arm
  reward: reward
  propensity: propensity
  context: []           # features; text becomes one feature for each value
  categories: []        # features whose numbers are codes
  target: null          # probabilities to score: of the logged arm, or a list with each arm's
  available: []         # for each arm, a column of 0 or 1
  arm_context: []       # the features of the first arm, then those of the second, ...
propensities: logged    # logged; uniform, if all arms were equally likely; or estimate
arms: null              # all arms, or their number, if the log does not show each of them
bounds: null            # the lowest and highest possible reward; 0 and 1 need none
decimal: null           # the decimal mark, . or , for a table that leaves it open

policy: uniform         # what is scored, unless columns.target is
compare: null           # policies to score in place of `policy`: names, or {policy: NAME, ...}
sweep: {}               # values to try for options of the policy, such as c: [0.5, 1, 2]
label: null             # the name of `policy` in tables and figures

estimators: [ips, snips, dm, dr, switch_dr, replay]
train: 0.5              # the share of the rows on which a policy that learns is trained
reward_model: null      # for dm, dr and switch_dr: linear with a context, and otherwise tabular
switch: null            # the largest weight that switch_dr corrects for: the root of the rows
steps: 1000             # the most decisions that a learner makes in replay
seed: 0
device: cpu
folder: null            # where the output goes; by default a new folder in outputs/
