"""Rungs: the shares of a whole run at which settings are tried, in steps or in a fidelity."""

import itertools
import math
from dataclasses import dataclass
from numbers import Real

from upswing.distributions import FloatDistribution, IntDistribution
from upswing.history.trial import FrozenTrial, TrialState

LOWER_RUNGS = (1 / 16, 1 / 4)
TOP = 1.0
RUNG = "rung"
"""The system attribute that holds a trial's rung, if the planner gave it one."""


def rung_of(trial: FrozenTrial) -> float | None:
    """The share of a whole run that the planner meant this trial to be, if it had a say."""
    rung: float | None = trial.system_attrs.get(RUNG)
    return rung


@dataclass(frozen=True)
class Fidelity:
    """A parameter whose highest value is the real thing, and whose lower ones are cheaper."""

    name: str
    distribution: FloatDistribution | IntDistribution

    @property
    def top(self) -> float:
        return self.distribution.high

    def value(self, rung: float) -> float:
        """The value that a rung stands for."""
        each = self.distribution
        wanted = max(self._zero + rung * (each.high - self._zero), each.low)
        if rung >= TOP:
            return each.high
        if each.step is None:
            return wanted
        level: float = each.cast(each.low + each.step * round((wanted - each.low) / each.step))
        return level

    def share(self, trial: FrozenTrial) -> float:
        """Which share of the top a trial's value is. One that never asked is the real thing."""
        value = trial.params.get(self.name)
        if value is None and trial.state is not TrialState.COMPLETE:
            value = trial.fixed_params.get(self.name)
        return self._share_of(float(value)) if isinstance(value, Real) else TOP

    def rung(self, trial: FrozenTrial) -> float:
        """The rung that is nearest to a trial's value. Only the top value is on the top rung."""
        share = self.share(trial)
        if share >= TOP:
            return TOP
        shares = {rung: self._share_of(self.value(rung)) for rung in LOWER_RUNGS[::-1]}
        return min(shares, key=lambda rung: abs(math.log(shares[rung] / share)))

    @property
    def rungs(self) -> list[float]:
        """The lower rungs that the range has room for, each with a value of its own."""
        pairs = itertools.pairwise((*LOWER_RUNGS, TOP))
        return [rung for rung, above in pairs if self.value(rung) < self.value(above)]

    def _share_of(self, value: float) -> float:
        if value >= self.top:
            return TOP
        return max((value - self._zero) / (self.top - self._zero), 1e-9)

    @property
    def _zero(self) -> float:
        """The value that would cost nothing. A range from 0 or below counts levels."""
        low = self.distribution.low
        return 0.0 if low > 0 else low - (self.distribution.high - low) * LOWER_RUNGS[0]
