"""Take each policy through a log: train it, weigh the rows, estimate, and replay."""

from pathlib import Path
from typing import NamedTuple

import torch

from torchbandit import models
from torchbandit.core.errors import InputError
from torchbandit.core.model import Model
from torchbandit.core.policy import Policy
from torchbandit.offline.candidates import Frozen, learns
from torchbandit.offline.comparison import Entrant, standings
from torchbandit.offline.estimators import WITH_MODEL, Estimate, Mean, Sample
from torchbandit.offline.evaluation import Evaluation
from torchbandit.offline.findings import LOGGED, TARGET, Score, Support
from torchbandit.offline.log import Log
from torchbandit.offline.predictions import Predictions
from torchbandit.offline.replay import replay_fixed, replay_learner
from torchbandit.offline.sampling import weighed, weighed_by_target
from torchbandit.report.cells import counted


class Options(NamedTuple):
    """The checked arguments of `evaluate`."""

    estimators: tuple[str, ...]
    train: float
    reward_model: Model | None
    switch: float | None
    steps: int
    seed: int


class Scorer:
    """Scores `policies`, and the log's target if it has one. It holds one policy's rows at once."""

    def __init__(self, log: Log, policies: dict[str, Policy], options: Options) -> None:
        self.log, self.policies, self.options = log, policies, options
        for label in policies.keys() & {LOGGED, *[TARGET] * (log.target is not None)}:
            raise InputError(f"The label {label} is taken. Give that policy another.")
        for label, policy in policies.items():
            self._check(label, policy)
        self.learners = {label for label, policy in policies.items() if learns(policy)}
        self.cut = int(options.train * len(log)) if self.learners else 0
        self.model: Model | None = None
        self.predictions: Predictions | None = None
        if any(name in WITH_MODEL for name in options.estimators):
            default = models.Linear if log.contextual else models.Tabular
            self.model = default() if options.reward_model is None else options.reward_model
            self._check("The reward model", self.model)
            self.predictions = Predictions(self.model, log, options.seed, self.cut)
        self.entrants: list[Entrant] = []

    def evaluation(self) -> Evaluation:
        log = self.log
        candidates = self.policies if log.target is None else {TARGET: None, **self.policies}
        scores = {label: self._score(label, policy) for label, policy in candidates.items()}
        if self.entrants:
            self.entrants.append(Entrant.logged(LOGGED, log.reward[self.cut :], log.bounds))
        sizes = [(len(log), "row"), (log.arms, "arm"), (log.features + log.arm_features, "feature")]
        counts = (counted(size, noun) for size, noun in sizes if size)
        return Evaluation(
            ", ".join([Path(log.name).name, *counts]),
            log.labels,
            float(log.reward.mean()),
            scores,
            standings(self.entrants, log.bounds) if self.entrants else [],
            range(self.cut, len(log)),
            log.notes,
        )

    def _check(self, label: str, module: Policy | Model) -> None:
        """Refuse what cannot serve this log, before any work is done."""
        try:
            self.log.fresh(module)
        except InputError as error:
            advice = {
                "bound": " On a log, state the rewards' bounds: bounds=[LOW,HIGH].",
                "needs a context": " On a log, name its columns: columns.context=[A,B].",
            }
            hint = "".join(text for sign, text in advice.items() if sign in str(error))
            raise InputError(f"{label} cannot be used on {self.log.name}. {error}{hint}") from None

    def _score(self, label: str, policy: Policy | None) -> Score:
        log, options, learner = self.log, self.options, label in self.learners
        torch.manual_seed(options.seed)
        start, replays = self.cut * learner, "replay" in options.estimators
        replay, estimates = None, {}
        if replays and policy is not None and learner:
            replay = replay_learner(policy, log, options.steps, options.seed)
        # Replay alone needs no training, which for some policies takes a step for each row.
        sample = (
            None
            if replay and len(options.estimators) == 1
            else self._sample(policy, start, learner)
        )
        if replays and sample and not learner:
            replay = replay_fixed(sample, log, options.steps, options.seed)
        for name in options.estimators:
            if name == "replay" and replay and (mean := replay.mean):
                estimates[name] = Estimate(label, name, mean.value, *mean.interval, replay.kept)
            elif name != "replay" and sample and (mean := self._mean(name, sample)):
                rows = sample.overlap.effective_rows
                estimates[name] = Estimate(label, name, mean.value, *mean.interval, rows)
        if sample is None:
            return Score(estimates, range(len(log)), learner, replay, None)
        if self.model is not None:
            self.entrants.append(Entrant.of(label, sample.last(len(log) - self.cut)))
        return Score(estimates, range(start, len(log)), learner, replay, Support.of(sample))

    def _sample(self, policy: Policy | None, start: int, learner: bool) -> Sample:
        log, seed, target = self.log, self.options.seed, self.log.target
        if policy is not None:
            return weighed(log, Frozen(policy, log, start, learner, seed), start, self.predictions)
        assert target is not None
        if target.ndim == 2:
            return weighed(log, target.__getitem__, 0, self.predictions)
        return weighed_by_target(log, target, self.model, seed)

    def _mean(self, name: str, sample: Sample) -> Mean | None:
        if name == "switch_dr":
            return sample.switch_dr(self.options.switch)
        return getattr(sample, name)()
