"""How long a trial will run, and so how far it has come. The complete trials show that."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.history import FrozenTrial, History, LearningCurve

_SAME_LENGTH = 1.12
"""Runs are of one length if the longest is within this factor of the shortest."""


def whole_curve(history: History, trial: FrozenTrial) -> LearningCurve:
    """A trial's reports, after those of the earlier trials from whose checkpoint it went on."""
    own = trial.learning_curve
    earlier = history.roster.reruns.get(trial.number)
    if earlier is None or not own:
        return own
    curves = history.scratch.setdefault("whole curves", {})
    if trial.number not in curves:
        before = whole_curve(history, history.trials[earlier])
        kept = LearningCurve({step: before[step] for step in before.steps if step < own.steps[0]})
        curves[trial.number] = kept, len(kept)
    curve: LearningCurve
    curve, inherited = curves[trial.number]
    curve.update((step, own[step]) for step in own.steps[len(curve) - inherited :])
    return curve


@dataclass(frozen=True)
class Horizon:
    """The length of a run in steps: a constant, times whatever it is in proportion to.

    That may be a parameter such as the epochs, one over a parameter such as the batch size, or the
    stride between two reports.
    """

    history: History
    first_step: int
    """Whether steps count from 0 or from 1."""
    longest: float
    """The length of the longest complete run."""
    constant: float
    times: str | None = None
    over: str | None = None
    by_stride: bool = False
    is_known: bool = True
    """False if no rule gives the lengths, as with early stopping. A trial may then end any time."""

    @classmethod
    def of(cls, history: History, complete: list[FrozenTrial]) -> Self:
        """The simplest rule that gives the lengths of these trials, or else the longest of them."""
        curves = [whole_curve(history, trial) for trial in complete]
        first_step = min(1, *(curve.steps[0] for curve in curves))
        lengths = [curve.steps[-1] + 1 - first_step for curve in curves]
        longest = max(lengths)
        for rule in _rules(complete[-1], lengths[-1]):
            unscaled = cls(history, first_step, longest, 1.0, *rule)
            pairs = zip(complete, lengths, strict=True)
            constants = [length / unscaled._factor(trial) for trial, length in pairs]
            if np.max(constants) <= _SAME_LENGTH * np.min(constants):
                return cls(history, first_step, longest, max(constants), *rule)
        return cls(history, first_step, longest, longest, is_known=False)

    def step_at(self, trial: FrozenTrial, share: float) -> int:
        """The last step that lies within this share of the trial."""
        return math.floor(share * self._length(trial) + 1e-9) - 1 + self.first_step

    def share(self, trial: FrozenTrial, step: int | None = None) -> float:
        """How much of a trial is done after this step, or else after its last report."""
        steps = (trial.learning_curve.steps[-1] if step is None else step) + 1 - self.first_step
        return min(max(steps, 1) / self._length(trial), 1.0)

    def _length(self, trial: FrozenTrial) -> float:
        length = self.constant * self._factor(trial)
        return self.longest if math.isnan(length) else max(round(length), 1)

    def _factor(self, trial: FrozenTrial) -> float:
        """What the trial's length is in proportion to, or NaN if it lacks a parameter for that."""
        factor = _count(trial, self.times) / _count(trial, self.over)
        if not self.by_stride:
            return factor
        steps = whole_curve(self.history, trial).steps
        return factor * max(steps[1] - steps[0] if len(steps) > 1 else steps[0], 1)


def _rules(trial: FrozenTrial, length: int) -> Iterator[tuple[str | None, str | None, bool]]:
    """The last three fields of each `Horizon` that might fit, with the likeliest first."""
    names = [name for name in trial.params if _count(trial, name) > 0]
    yield from ((name, None, False) for name in names if trial.params[name] == length)
    yield None, None, True
    yield None, None, False
    for name in names:
        yield from [(name, None, True), (name, None, False), (None, name, False)]
    yield from ((times, over, False) for times, over in itertools.permutations(names[:16], 2))


def _count(trial: FrozenTrial, name: str | None) -> float:
    """A parameter's value if that is a whole number from 1 up, and else NaN. No name gives 1."""
    value = 1 if name is None else trial.params.get(name)
    return value if type(value) is int and value > 0 else math.nan
