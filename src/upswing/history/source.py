"""What a study keeps of a related study."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from upswing.history.observation import Observation
from upswing.history.problem import Problem


@dataclass(frozen=True)
class Source:
    """A copy of the results of a related study. They teach the model, and are no trials."""

    name: str
    problem: Problem
    """Its metrics, and the last distribution of each parameter that its trials have."""
    settings: tuple[dict[str, Any], ...]
    """The parameters of each of its trials."""
    observations: tuple[Observation, ...]
    """What each measured. One that failed has no values."""

    def check_overlap(self, names: Collection[str]) -> None:
        """Raise ``ValueError`` unless it has one of these parameters."""
        space = self.problem.space
        if space.keys().isdisjoint(names):
            raise ValueError(
                f"The related study {self.name!r} has no parameter in common with this one: it has "
                f"{list(space)}, and this has {list(names)}. Study.set_related replaces it."
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
