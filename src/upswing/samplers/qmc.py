"""Quasi-random search."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

from upswing.history import History, Setting
from upswing.numerics.sequences import coordinate
from upswing.samplers.base import BaseSampler, Plan, Request, checked_seed, unsupported


@dataclass(kw_only=True, eq=False, repr=False)
class QMCSampler(BaseSampler):
    """Quasi-Monte Carlo search: trial i takes point i of a low-discrepancy sequence.

    Args:
        qmc_type: ``"sobol"``, which is most even after 2, 4, 8, ... trials, or ``"halton"``.
        scramble: Randomise the sequence. Without it, trial 0 is the lowest corner.
        seed: Seeds the scrambling, in place of the study's seed.

    Workers share the study's seed and every parameter follows the sequence, so Optuna's two
    warnings have no cause here.
    """

    qmc_type: str = "sobol"
    scramble: bool = False
    seed: int | None = None
    independent_sampler: None = None
    warn_asynchronous_seeding: bool = True
    warn_independent_sampling: bool = True

    def __post_init__(self) -> None:
        self.seed = checked_seed(self.seed)
        unsupported(self, independent_sampler=self.independent_sampler)
        if self.qmc_type not in ("sobol", "halton"):
            raise ValueError(f"qmc_type is 'sobol' or 'halton', not {self.qmc_type!r}.")

    def plan(self, history: History, request: Request) -> Plan:
        seed = self.seed_for(history) if self.scramble else None
        point = shares(history, request.wanted, self.qmc_type, seed, request.number)
        pairs = zip(request.wanted.items(), point, strict=True)
        return Plan({name: Setting(d.quantile(share), d) for (name, d), share in pairs})


def shares(
    history: History, names: Collection[str], kind: str, seed: int | None, index: int
) -> list[float]:
    """A point of a sequence whose dimensions are the study's parameters, in order of appearance."""
    columns = history.columns
    unseen = itertools.count(len(columns))
    dimensions = [columns[name].position if name in columns else next(unseen) for name in names]
    return [coordinate(kind, seed, index, dimension) for dimension in dimensions]
