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
        if self._steps is not None and (count := len(self) - len(self._steps)) >= 0:
            new = sorted(itertools.islice(reversed(self), count))
            if not (new and self._steps) or new[0] > self._steps[-1]:
                self._steps += new
                return self._steps
        self._steps = sorted(self)
        self._extremes: list[tuple[float, float]] = [(math.nan, math.nan)]
        self._components: dict[Hashable, LearningCurve] = {}
        return self._steps

    def extremes(self, count: int) -> tuple[float, float]:
        """The lowest and highest of the first so many reports that are not NaN, if any."""
        for step in self.steps[len(self._extremes) - 1 : count]:
            (low, high), value = self._extremes[-1], self[step]
            is_first = math.isnan(low)
            self._extremes.append(
                (value, value) if is_first else (min(low, value), max(high, value))
            )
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
        steps, curve = self.steps, self._components.setdefault(key, LearningCurve())
        curve.update((step, function(self[step])) for step in steps[len(curve) :])
        return curve
