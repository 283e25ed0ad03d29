"""Asynchronous successive halving (Li et al. 2020), and Hyperband (Li et al. 2018)."""

import bisect
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import Literal

from upswing.history import FrozenTrial, Objective
from upswing.pruners.base import COMPLETE, BasePruner, StudyView, at_least, comparable


class SuccessiveHalvingPruner(BasePruner):
    """Asynchronous successive halving (ASHA; Li et al. 2020).

    At each rung, only the best ``1 / reduction_factor`` of the trials that reach it go on.

    Args:
        min_resource: Rung k is at step ``min_resource * reduction_factor ** (rate + k)``. With
            ``"auto"``, it is a hundredth of the last step of the first complete trial.
        reduction_factor: From 2 up.
        min_early_stopping_rate: The rate in that formula.
        bootstrap_count: How many trials must reach a rung before any passes it.
    """

    def __init__(
        self,
        min_resource: Literal["auto"] | int = "auto",
        reduction_factor: int = 4,
        min_early_stopping_rate: int = 0,
        bootstrap_count: int = 0,
    ) -> None:
        self._min_resource = _resource("min_resource", min_resource, bootstrap_count)
        at_least(2, reduction_factor=reduction_factor)
        at_least(0, min_early_stopping_rate=min_early_stopping_rate)
        self._factor = reduction_factor
        self._rate = min_early_stopping_rate
        self._bootstrap_count = bootstrap_count

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        unit = self._min_resource
        if unit is None:
            length = _first_length(study)
            if not length:
                return False
            unit = max((length - 1) // 100, 1)
        return self._falls(study, trial, comparable(study, trial), unit * self._factor**self._rate)

    def _falls(
        self, study: StudyView, trial: FrozenTrial, rivals: Sequence[FrozenTrial], first_rung: int
    ) -> bool:
        """Whether the trial fails at a rung that it has newly reached. Its value there is noted."""
        step = trial.last_step
        if step is None:
            return False
        value = trial.intermediate_values[step]
        score = Objective(study.direction).score
        for rung in itertools.count():
            key = f"completed_rung_{rung}"
            if step < first_rung * self._factor**rung:
                break
            if key in trial.system_attrs:
                continue
            if math.isnan(value):
                return True
            others = [t.system_attrs[key] for t in rivals if key in t.system_attrs]
            trial.system_attrs[key] = value
            field = len(others) + 1
            ahead = sum(score(other) > score(value) for other in others)
            if field <= self._bootstrap_count or ahead >= max(field // self._factor, 1):
                return True
        return False


class HyperbandPruner(SuccessiveHalvingPruner):
    """Hyperband: brackets of successive halving, each starting a rung later (Li et al. 2018).

    Args:
        min_resource: The step of the first rung of the first bracket.
        max_resource: The number of steps in a whole trial; with ``"auto"``, in the first complete.
        reduction_factor: From 2 up.
        bootstrap_count: How many trials must reach a rung before any passes it.
    """

    def __init__(
        self,
        min_resource: int = 1,
        max_resource: Literal["auto"] | int = "auto",
        reduction_factor: int = 3,
        bootstrap_count: int = 0,
    ) -> None:
        at_least(1, min_resource=min_resource)
        super().__init__(min_resource, reduction_factor, 0, bootstrap_count)
        self._unit = min_resource
        self._max_resource = _resource("max_resource", max_resource, bootstrap_count)

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        most = self._max_resource or _first_length(study)
        if most < self._unit:
            return False
        count = math.floor(math.log(most / self._unit, self._factor)) + 1
        shares = (math.ceil(count * self._factor**s / (s + 1)) for s in reversed(range(count)))
        edges = list(itertools.accumulate(shares))
        # A name that was made up would keep a seeded study from repeating itself.
        name = "" if study.study_name.startswith("no-name-") else study.study_name

        def bracket(number: int) -> int:
            return bisect.bisect(edges, zlib.crc32(f"{name}_{number}".encode()) % edges[-1])

        own = bracket(trial.number)
        rivals = [t for t in comparable(study, trial) if bracket(t.number) == own]
        return self._falls(study, trial, rivals, self._unit * self._factor**own)


def _resource(name: str, value: str | int, bootstrap_count: int) -> int | None:
    """A checked number of steps, or None for "auto"."""
    at_least(0, bootstrap_count=bootstrap_count)
    if not isinstance(value, str):
        at_least(1, **{name: value})
        return value
    if value != "auto":
        raise ValueError(f"{name} is an integer or 'auto', not {value!r}.")
    if bootstrap_count:
        raise ValueError(f"With bootstrap_count no trial would complete, so give {name} a number.")
    return None


def _first_length(study: StudyView) -> int:
    """One more than the last step of the first trial that completed with reports, or else 0."""
    reported = [t for t in study.get_trials(False, COMPLETE) if t.intermediate_values]
    if not reported:
        return 0
    first = min(reported, key=lambda t: t.finished.timestamp() if t.finished else 0)
    return first.learning_curve.steps[-1] + 1
