"""What policies and models share: learning from feedback."""

from torchbandit.core.messages import Feedback
from torchbandit.core.stateful import Stateful, nearest_below


class Learner(Stateful):
    """A module that learns. By default it passes feedback on to the learners that it holds."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # An inherited shortcut for batches would bypass a newer rule, its own or a mixin's.
        newest = next(base for base in cls.__mro__ if {"update", "update_many"} & vars(base).keys())
        if "update_many" not in vars(newest):
            cls.update_many = Learner.update_in_turn  # type: ignore[method-assign]

    def update(self, feedback: Feedback) -> None:
        """Learn from one decision of each run."""
        for learner in self._learners():
            learner.update(feedback)

    def update_many(self, feedback: Feedback) -> None:
        """Learn from several decisions of each run, given on a leading axis.

        A class that defines `update` takes them in turn, unless it defines this method too.
        """
        for learner in self._learners():
            learner.update_many(feedback)

    def update_in_turn(self, feedback: Feedback) -> None:
        """Learn from several decisions of each run, one after the other."""
        for decision in feedback.decisions():
            self.update(decision)

    def _learners(self) -> list[Learner]:
        return list(dict.fromkeys(nearest_below(self, Learner)))
