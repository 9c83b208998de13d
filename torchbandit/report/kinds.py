"""The kinds of figure, and which of them a result has."""

from collections.abc import Sequence

from torchbandit.engine.outcome import Outcome
from torchbandit.report.gains import even_split

CURVES = {
    "reward": "Average reward",
    "optimal_rate": "Optimal actions",
    "regret": "Cumulative regret",
    "total_reward": "Total reward",
    "mean_reward": "Mean reward so far",
}
ARMS = {"estimates": "estimate", "probabilities": "probability"}
SEARCHES = ("stopped", "answers")
KINDS = (*CURVES, "ranks", "sweep", "gain", *ARMS, *SEARCHES)


def possible_kinds(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the kinds that can be drawn from `outcomes`."""
    kinds = ["sweep"] * any(outcome.swept for outcome in outcomes)
    split = even_split(outcomes)
    kinds += ["gain"] * bool(split and len(outcomes) > 1 and split.summary["mean_reward"] > 0)
    searching = [outcome.is_search for outcome in outcomes]
    if all(searching):
        kinds += [*SEARCHES, *CURVES, "ranks"]
    else:
        kinds += [*CURVES, "ranks", *SEARCHES * any(searching)]
    if sum(not outcome.reference for outcome in outcomes) == 1:
        kinds += [kind for kind, name in ARMS.items() if name in outcomes[0].arms]
    return kinds


def usual_kinds(outcomes: Sequence[Outcome], main: Sequence[str]) -> list[str]:
    """Return the kinds that a job draws: the `main` ones first, then the standard ones."""
    possible = possible_kinds(outcomes)
    left_out = ["total_reward", "mean_reward"]
    if all(outcome.fixed_budget for outcome in outcomes if outcome.is_search):
        left_out.append("stopped")  # All runs stop at once.
    settings = outcomes[0].settings
    if settings.get("env.features") or settings.get("env.arm_features"):
        # Single steps of a few runs are mostly noise, and the best arm changes with the features.
        left_out = ["total_reward", *ARMS]
        main = [*main, *({"sweep"} & {*possible}), "regret", "mean_reward"]
    standard = [kind for kind in possible if kind not in left_out]
    return [kind for kind in dict.fromkeys([*main, *standard]) if kind in possible]
