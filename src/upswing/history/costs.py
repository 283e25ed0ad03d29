"""What a study's trials have cost, and what is left of its budget."""

import math
from dataclasses import dataclass, field

from upswing.history.columns import Column
from upswing.history.trial import FrozenTrial
from upswing.numerics import Array


@dataclass
class Costs:
    """The cost of each trial that has one, running trials included."""

    is_time: bool = False
    """Whether a trial that names no cost of its own costs its duration, in seconds."""
    limit: float | None = None
    """The ``max_cost`` of the latest call of `Study.optimize`."""
    spent: float = 0.0
    count: int = 0
    """How many trials have a cost."""
    _column: Column = field(default_factory=Column)

    @property
    def left(self) -> float:
        """What remains of the budget. With none, or one that is used up, there is no end."""
        return self.limit - self.spent if self.limit and self.limit > self.spent else math.inf

    def head(self, count: int) -> Array:
        """The costs of the first trials, NaN where there is none."""
        return self._column.head(count)

    def note(self, trial: FrozenTrial) -> None:
        """Count a trial's cost, in place of what it had before."""
        if trial.cost is not None:
            before = float(self.head(trial.number + 1)[-1])
            if math.isnan(before):
                self.count += 1
                before = 0.0
            self.spent += trial.cost - before
            self._column[trial.number] = trial.cost
