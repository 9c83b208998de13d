"""Every policy, model and environment in conf/, and which of them should refuse each other."""

from functools import partial
from pathlib import Path

import yaml

import torchbandit as tb
from torchbandit.cli.building import build
from torchbandit.cli.configs import SHIPPED

SAMPLES = Path(__file__).with_name("samples")
# What a config cannot do without, and small sizes where the default ones compile slowly.
OPTIONS = {
    "env/dataset": {"path": str(SAMPLES / "labelled.csv"), "label": "label"},
    "env/table": {"path": str(SAMPLES / "counts.csv")},
    "env/linear": {"arms": 3, "features": 2, "arm_features": 4, "drift": 0.01},
    "policy/neural_linear": {"model": {"hidden": 8}},
    "env/logistic": {"arms": 4, "features": 3},
    "env/nonlinear": {"arms": 3, "features": 2},
}


def _make(path, kind, /, **options):
    return build(yaml.safe_load(path.read_text(encoding="utf-8")) | options, kind)


def _configs(group, kind):
    """Return, by name, a function that builds each config. It takes options as a config does."""
    paths = sorted((SHIPPED / group).glob("*.yaml"))
    return {
        path.stem: partial(_make, path, kind, **OPTIONS.get(f"{group}/{path.stem}", {}))
        for path in paths
    }


# These train networks, and always run eagerly.
NEED_CONTEXT = {"ensemble", "neural_linear", "neural_ts", "neural_ucb", "policy_gradient"}
LOGISTIC = {"logistic_ts", "logistic_ucb"}
CONTEXTUAL = NEED_CONTEXT | LOGISTIC | {"lin_ts", "lin_ucb", "square_cb"}

EVERY_POLICY = _configs("policy", tb.Policy)
# Those that work without a context.
POLICIES = {name: make for name, make in EVERY_POLICY.items() if name not in NEED_CONTEXT}
# Those that count each arm's pulls.
MODELS = {
    name: make
    for name, make in _configs("model", tb.Model).items()
    if name in ("beta", "conjugate", "normal", "tabular")
}
ENVS = _configs("env", tb.Environment)

FIXED_CONFIDENCE = {
    "even_split", "lucb", "successive_elimination", "top_two_thompson", "track_and_stop",
}  # fmt: skip
SEARCHES = FIXED_CONFIDENCE | {"sequential_halving"}
ADVERSARIAL = {"exp3", "exp3_ix", "exp3_s", "tsallis_inf"}
NEED_BOUNDS = ADVERSARIAL | LOGISTIC | {"ucb_tuned", "ucb_v"}
NEED_LIGHT_TAILS = FIXED_CONFIDENCE | {
    "glr_kl_ucb", "imed", "kl_ucb", "kl_ucb_plus", "moss", "moss_anytime", "restarts",
}  # fmt: skip


def reasons_to_refuse(policy, problem):
    """Return words from each reason that the config named `policy` has to refuse `problem`."""
    real = problem.rewards == "real"
    reasons = {
        "between known bounds": policy in NEED_BOUNDS and real,
        "normal or lighter": policy in NEED_LIGHT_TAILS and real and problem.noise is None,
        "means never change|these tests differ": policy in SEARCHES and not problem.stationary,
        "needs a context": policy in NEED_CONTEXT and not problem.features,
    }
    return [words for words, applies in reasons.items() if applies]


def _pairs(policies):
    """Give each policy the environment that has had the fewest, of those that it accepts."""
    problems = {name: env().describe(1) for name, env in ENVS.items()}
    uses = dict.fromkeys(ENVS, 0)
    for policy in policies:
        accepted = [env for env in ENVS if not reasons_to_refuse(policy, problems[env])]
        if policy in CONTEXTUAL:
            accepted = [env for env in accepted if problems[env].features]
        env = min(accepted, key=uses.get)
        uses[env] += 1
        yield f"{policy} on {env}", (ENVS[env], EVERY_POLICY[policy])


# Every policy that can be compiled once, and every environment at least once.
PAIRS = dict(_pairs(POLICIES))
assert {name.split()[-1] for name in PAIRS} == ENVS.keys()
EAGER_PAIRS = dict(_pairs(name for name in EVERY_POLICY if name in NEED_CONTEXT))
