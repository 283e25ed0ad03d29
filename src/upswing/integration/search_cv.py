"""A search over scikit-learn estimators."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid, RandomizedSearchCV
from sklearn.utils import check_random_state

from upswing.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from upswing.logging import quiet
from upswing.study import create_study
from upswing.trial import Trial

_FIRST_BATCH = 10
_TAIL = 1e-3
"""How much of an unbounded distribution is left out at each end."""


class UpswingSearchCV(RandomizedSearchCV):  # type: ignore[misc]
    """``RandomizedSearchCV``, with each setting chosen in view of the earlier ones' scores.

    It has the same arguments and attributes, and ``study_`` too. A parameter takes a list, a SciPy
    distribution or one of Upswing's. With several metrics, the one that ``refit`` names is raised,
    or else the first.
    """

    def _run_search(self, evaluate_candidates: Callable[..., Any]) -> None:
        with nullcontext() if self.verbose else quiet():
            self._search(evaluate_candidates)

    def _search(self, evaluate_candidates: Callable[..., Any]) -> None:
        spaces = self.param_distributions
        spaces = [spaces] if isinstance(spaces, Mapping) else list(spaces)
        seed = int(check_random_state(self.random_state).randint(2**31))
        study = self.study_ = create_study(direction="maximize", seed=seed)
        splits, count = _SameSplits(self._checked_cv_orig), self._count(spaces)
        failed: list[dict[str, Any]] = []
        failure: ValueError | None = None
        for size in [min(count, _FIRST_BATCH), *[1] * (count - _FIRST_BATCH)]:
            trials = [study.ask() for _ in range(size)]
            candidates = [_candidate(trial, spaces) for trial in trials]
            # scikit-learn records failures only beside a success, so they wait for the next.
            try:
                scores = self._scores(evaluate_candidates(failed + candidates, splits))[-size:]
                failed = []
            except ValueError as error:
                if "fits failed" not in str(error):
                    raise
                failure, scores, failed = error, [np.nan] * size, failed + candidates
            for trial, score in zip(trials, scores, strict=True):
                study.tell(trial, score)
        if failure is not None and len(failed) == count:
            raise failure
        if failed:
            message = (
                f"The last {len(failed)} settings failed, and are not in cv_results_. {failure}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=2)

    def _count(self, spaces: list[Mapping[str, Any]]) -> int:
        """``n_iter``, unless there are only lists and they give fewer settings."""
        values = [each for space in spaces for each in space.values()]
        if any(hasattr(each, "rvs") or isinstance(each, BaseDistribution) for each in values):
            return int(self.n_iter)
        return min(int(self.n_iter), len(ParameterGrid(spaces)))

    def _scores(self, results: Mapping[str, Any]) -> Any:
        keys = [key for key in results if key.startswith("mean_test_")]
        return results.get(f"mean_test_{self.refit}", results[keys[0]])


class _SameSplits:
    """A splitter that shuffles afresh would judge each setting on other folds."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] = []

    def split(self, *data: Any, **options: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*data, **options))
        return self._splits


def _candidate(trial: Trial, spaces: list[Mapping[str, Any]]) -> dict[str, Any]:
    if len(spaces) == 1:
        return {name: _value(trial, name, values) for name, values in spaces[0].items()}
    k = trial.suggest_categorical("space", range(len(spaces)))
    return {name: _value(trial, f"{k}: {name}", values) for name, values in spaces[k].items()}


def _value(trial: Trial, name: str, values: Any) -> Any:
    if isinstance(values, BaseDistribution):
        return trial._suggest(name, values)
    if hasattr(values, "ppf"):
        low, high = values.support()
        if hasattr(values, "pmf") and np.isfinite(high - low):
            return trial._suggest(name, IntDistribution(low, high))
        share = trial.suggest_float(
            f"{name} (quantile)", _TAIL * np.isinf(low), 1 - _TAIL * np.isinf(high)
        )
        return (int if hasattr(values, "pmf") else float)(values.ppf(max(share, 1e-12)))
    if hasattr(values, "rvs") or isinstance(values, str):
        raise TypeError(f"Parameter {name!r} needs a list, or a distribution with ppf: {values!r}")
    options = list(values)
    if all(isinstance(each, Real) and not isinstance(each, bool) for each in options):
        return sorted(options)[trial.suggest_int(f"{name} (rank)", 0, len(options) - 1)]
    return options[trial._suggest(f"{name} (index)", CategoricalDistribution(range(len(options))))]
