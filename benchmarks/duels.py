"""How runs compare with a peer's runs of the same problems and seeds. All are minimised."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmarks.markdown import Row, mean_and_error

Curve = Sequence[tuple[float, float]]
"""How much had been spent when each new best was found, and its value."""


def best_within(curve: Curve, budget: float) -> float:
    return next((value for spent, value in reversed(curve) if spent <= budget), math.inf)


@dataclass(frozen=True)
class Duels:
    """Pairs of runs, by problem.

    A pair has two figures. One is 1 for a win, 1/2 for a tie and 0 for a loss. The other is the
    share of the budget after which we are as good as the peer's end, or infinite if we never are.
    """

    by_problem: dict[str, list[tuple[float, float]]]

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Curve, Curve, float]]) -> Self:
        """Each pair is a problem's name, our curve, theirs, and the budget."""
        by_problem = {}
        for name, ours, theirs, budget in pairs:
            end, target = best_within(ours, budget), best_within(theirs, budget)
            if math.isclose(end, target):  # Libraries round the same point differently.
                target = end
            reached = next((spent for spent, value in ours if value <= target), math.inf)
            won = 0.5 if end == target else float(end < target)
            by_problem.setdefault(name, []).append((won, reached / budget))
        return cls(by_problem)

    def __len__(self) -> int:
        return sum(map(len, self.by_problem.values()))

    @property
    def shares(self) -> dict[str, float]:
        """The share won on each problem."""
        return {name: float(np.mean(runs, axis=0)[0]) for name, runs in self.by_problem.items()}

    @property
    def share(self) -> float:
        """The mean of the problems' shares."""
        return float(np.mean(list(self.shares.values())))

    @property
    def won(self) -> str:
        """The mean share, and its standard error over problems; for one problem, over seeds."""
        if not self:
            return ""
        [first, *others] = self.by_problem.values()
        return mean_and_error(list(self.shares.values()) if others else [won for won, _ in first])

    @property
    def budget(self) -> str:
        """The median share of the budget that draws level."""
        if not self:
            return ""
        needed = [share for runs in self.by_problem.values() for _, share in runs]
        median = np.quantile(needed, 0.5, method="higher")
        return f"{median:.2f}" if median <= 1 else "never"


def shares_won(columns: Mapping[str, Duels | None]) -> Row:
    """The number of problems, then each share that has runs. One with fewer problems says so."""
    filled = {head: duels for head, duels in columns.items() if duels}
    if not filled:
        return {}
    most = max(len(duels.shares) for duels in filled.values())
    row: Row = {"Problems": most}
    for head, duels in filled.items():
        count = len(duels.shares)
        row[head] = duels.won if count == most else f"{duels.won}, on {count}"
    return row
