"""What a trial reports as it runs."""

import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any

from upswing.history.objective import Metric


class LearningCurve(dict[int, Any]):
    """A trial's reports by step: each a float or, for several objectives, a tuple of them.

    Its summaries catch up with new reports when they are read, so a pruner that looks at every
    step takes no longer as the curve grows.
    """

    __slots__ = ("_components", "_extremes", "_steps")

    def __init__(self, *reports: Any) -> None:
        super().__init__(*reports)
        self._steps: list[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return LearningCurve, (dict(self),)

    @property
    def steps(self) -> list[int]:
        """The steps in rising order."""
        if self._steps is not None and len(self) >= len(self._steps):
            new = sorted(itertools.islice(reversed(self), len(self) - len(self._steps)))
            # Reports that came in order only extend the summaries. Others make them start again.
            if not new or not self._steps or new[0] > self._steps[-1]:
                self._steps += new
                return self._steps
        self._steps = sorted(self)
        self._extremes: list[tuple[float, float]] = [(math.nan, math.nan)]
        self._components: dict[Hashable, LearningCurve] = {}
        return self._steps

    def extremes(self, count: int) -> tuple[float, float]:
        """The lowest and highest of the first so many reports that are not NaN, if any."""
        for step in self.steps[len(self._extremes) - 1 : count]:
            low, high = self._extremes[-1]
            value = self[step]
            if math.isnan(low):
                self._extremes.append((value, value))
            else:
                self._extremes.append((min(low, value), max(high, value)))
        return self._extremes[count]

    def component(self, objective: int) -> "LearningCurve":
        """The curve of one of several objectives."""
        return self._derived(objective, lambda report: report[objective])

    def best_score(self, objective: Metric, count: int) -> float:
        """The best score among the first so many reports that are not NaN, or NaN."""
        if objective.target is not None:
            return self._derived(objective, objective.score).extremes(count)[1]
        return max(map(objective.score, self.extremes(count)))

    def _derived(self, key: Hashable, function: Callable[[Any], float]) -> "LearningCurve":
        """This function of each report, as a curve that is kept under the key."""
        steps = self.steps
        curve = self._components.setdefault(key, LearningCurve())
        curve.update((step, function(self[step])) for step in steps[len(curve) :])
        return curve
