"""The tree-structured Parzen estimator."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from upswing.distributions import BaseDistribution
from upswing.history import History, Setting, TrialState
from upswing.numerics import Array
from upswing.samplers import selection
from upswing.samplers.base import (
    BaseSampler,
    ConstraintsFunc,
    Plan,
    Request,
    at_random,
    unsupported,
)
from upswing.search_space.intersection import intersection_space

_FRESH = 25
"""The latest trials, which have full weight. It is also the most that count as good."""
_Space = Mapping[str, BaseDistribution]


class TPESampler(BaseSampler):
    """The tree-structured Parzen estimator (Bergstra et al. 2011), for thousands of quick trials.

    It fits a density l to the good trials and g to the others, draws candidates from l, and takes
    the one with the largest ``l(x) / g(x)``.

    Args:
        n_startup_trials: How many complete or pruned trials are random.
        n_ei_candidates: How many candidates are drawn.
        multivariate: Model the parameters that all trials share together. By default, that is
            done for one objective and not for several.
        group: Also model together each set of conditional parameters that come and go as one.
        constant_liar: Count running trials as bad, which keeps workers apart.
        gamma: Maps the number of finished trials to the number of good ones; a tenth by default.
        weights: Maps a number of trials to their weights, oldest first.
        prior_weight: The weight of the whole range, beside 1 for a recent trial.
        consider_magic_clip: Keep the estimators' widths from getting very small.
        consider_endpoints: Widen the outermost trials' estimators to reach the bounds.
        warn_independent_sampling: Nothing here falls back to another sampler, so nothing warns.
    """

    def __init__(
        self,
        *,
        consider_prior: bool | None = None,
        prior_weight: float | None = None,
        consider_magic_clip: bool | None = None,
        consider_endpoints: bool | None = None,
        n_startup_trials: int = 10,
        n_ei_candidates: int = 24,
        gamma: Callable[[int], int] | None = None,
        weights: Callable[[int], Any] | None = None,
        seed: int | None = None,
        multivariate: bool | None = None,
        group: bool = False,
        warn_independent_sampling: bool | None = None,
        constant_liar: bool = True,
        constraints_func: ConstraintsFunc | None = None,
    ) -> None:
        super().__init__(seed, constraints_func=constraints_func)
        unsupported(self, consider_prior=consider_prior is False)
        if group and multivariate is False:
            raise ValueError("group=True needs multivariate=True.")
        prior_weight = 1.0 if prior_weight is None else prior_weight
        if not (prior_weight > 0 and n_ei_candidates >= 1 and n_startup_trials >= 0):
            raise ValueError(
                "prior_weight and n_ei_candidates must be above 0, and no count below."
            )
        self._smoothing = (
            float(prior_weight),
            consider_magic_clip is not False,
            bool(consider_endpoints),
        )
        self._n_startup_trials, self._n_ei_candidates = n_startup_trials, n_ei_candidates
        self._gamma, self._weights = gamma, weights
        self._multivariate, self._group, self._constant_liar = multivariate, group, constant_liar

    def plan(self, history: History, request: Request) -> Plan:
        # The estimators bring in Numba, which `import upswing` should not wait for.
        from upswing.samplers.tpe_step import Step

        rng, roster = self.rng(history, request), history.roster
        finished = roster.in_state(TrialState.COMPLETE) | roster.in_state(TrialState.PRUNED)
        if len(numbers := finished.nonzero()[0]) < max(self._n_startup_trials, 1):
            return Plan(at_random(request.wanted, rng))
        alone = len(history.directions) == 1
        count = min(math.ceil(0.1 * len(numbers)), _FRESH if alone else len(numbers))
        count = count if self._gamma is None else min(self._gamma(len(numbers)), len(numbers))
        good = np.sort(selection.best(history, numbers, count, selection.by_hypervolume))
        if self._constant_liar:
            finished |= roster.in_state(TrialState.RUNNING)
        finished[good] = finished[request.number] = False
        jointly = (alone or self._group) if self._multivariate is None else self._multivariate
        settings: dict[str, Setting] = {}
        for space in self._groups(history, request):
            step = Step(history, space, self._smoothing)
            sets = (
                step.mixture(good, self._weigh if alone else np.ones),
                step.mixture(finished.nonzero()[0], self._weigh),
            )
            settings |= step.choose(*sets, self._n_ei_candidates, rng, jointly)
        return Plan(settings)

    def _groups(self, history: History, request: Request) -> list[_Space]:
        """The sets of open parameters that are modelled together, and hold what is wanted."""
        shared = intersection_space(history, request.asked)
        groups: dict[frozenset[str], _Space] = {}
        for name, distribution in request.wanted.items():
            space = shared if name in shared else {name: distribution}
            having = self._group and [branch for branch in history.branches if name in branch]
            if having and name not in shared:
                lacking = history.branches.keys() - having
                names = frozenset.intersection(*having).difference(*lacking)
                known = {n: c.distribution for n, c in history.columns.items() if n in names}
                space = {n: request.wanted.get(n, d) for n, d in known.items()}
            groups[frozenset(space)] = {n: d for n, d in space.items() if n not in request.pinned}
        return list(groups.values())

    def _weigh(self, count: int) -> Array:
        if self._weights is None:
            if (old := count - _FRESH) <= 0:
                return np.ones(count)
            weights = np.arange(count) * ((1 - 1 / count) / max(old - 1, 1)) + 1 / count
            weights[old:] = 1
            return weights
        weights = np.asarray(self._weights(count), float)[:count]
        if weights.shape != (count,) or not np.all((weights >= 0) & np.isfinite(weights)):
            raise ValueError(
                f"weights({count}) must give {count} numbers from 0 up, not {weights}."
            )
        return weights


class MOTPESampler(TPESampler):
    """Multi-objective TPE, under the name that it had in older versions of Optuna."""
