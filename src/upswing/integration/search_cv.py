"""A search over scikit-learn estimators."""

import itertools
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid, RandomizedSearchCV
from sklearn.utils import check_random_state

from upswing.distributions import BaseDistribution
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

    def _run_search(
        self, evaluate_candidates: Callable[..., Any], callback_ctx: Any = None
    ) -> None:
        spaces = self.param_distributions
        spaces = [spaces] if isinstance(spaces, Mapping) else list(spaces)
        count = self._count(spaces)
        # Without a splitter of the user's own, scikit-learn's folds are always the same.
        options: dict[str, Any] = {
            "cv": _SameSplits(self.cv) if hasattr(self.cv, "split") else None
        }
        with ExitStack() as stack:
            if not self.verbose:
                stack.enter_context(quiet())
            if callback_ctx is not None:  # Callbacks came with scikit-learn 1.9.
                task = callback_ctx.subcontext(
                    "search", max_subtasks=count * self.n_splits_, sequential_subtasks=False
                )
                task.call_on_fit_task_begin(estimator=self)
                stack.callback(task.call_on_fit_task_end, estimator=self)
                options["callback_ctx"] = _NumberedOn(task)
            self._search(partial(evaluate_candidates, **options), spaces, count)

    def _search(
        self, evaluate: Callable[..., Any], spaces: list[Mapping[str, Any]], count: int
    ) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.study_ = create_study(direction="maximize", seed=seed)
        tried: list[dict[str, Any]] = []
        failed: dict[int, float] = {}  # Seconds, by trial.
        while len(tried) < count:
            size = 1 if tried else min(count, _FIRST_BATCH)
            trials = [self.study_.ask() for _ in range(size)]
            tried += [_candidate(trial, spaces) for trial in trials]
            began = time.monotonic()
            try:
                results = evaluate(tried[-size:])
                scores = self._scores(results)[-size:]
            except ValueError as error:
                # scikit-learn raises, and records nothing, if every fit of one call fails.
                if "fits failed" not in str(error):
                    raise
                failure = error
                scores = [np.nan] * size
                failed |= {trial.number: (time.monotonic() - began) / size for trial in trials}
            for trial, score in zip(trials, scores, strict=True):
                self.study_.tell(trial, score)
        if len(failed) == count:
            raise failure
        if failed:
            _insert_failures(results, tried, failed, self.error_score)
            message = f"Every fit of {len(failed)} settings failed. The last time: {failure}"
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
    """Repeats a splitter's first folds, so that shuffling cannot favour one setting."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] = []

    def split(self, *data: Any, **options: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*data, **options))
        return self._splits


class _NumberedOn:
    """A callback context whose fits are numbered on, though each evaluation counts from 0."""

    def __init__(self, task: Any) -> None:
        self._task = task
        self._numbers = itertools.count()

    def subcontext(self, task_name: str, task_id: int) -> Any:
        return self._task.subcontext(task_name, next(self._numbers))


def _insert_failures(
    results: dict[str, Any], tried: list[dict[str, Any]], failed: dict[int, float], score: float
) -> None:
    """Give the settings that failed their rows in ``results``, which becomes ``cv_results_``."""
    places = np.array(list(failed)) - np.arange(len(failed))
    n_splits = len({key.partition("_")[0] for key in results if key.startswith("split")})
    times = {"mean_fit_time": np.array(list(failed.values())) / n_splits, "mean_score_time": 0}
    times |= {"std_fit_time": 0, "std_score_time": 0}
    for key in results:
        if key.startswith(("split", "mean_", "std_")):
            cell = times.get(key, score * 0 if key.startswith("std_") else score)
            results[key] = np.insert(results[key], places, cell)
    for key in results:
        if key.startswith("rank_"):
            means = results[key.replace("rank_", "mean_", 1)]
            worst_first = np.where(np.isnan(means), -np.inf, means)
            results[key] = rankdata(-worst_first, method="min").astype(np.int32)
    for name in dict.fromkeys(name for setting in tried for name in setting):
        cells = {row: setting[name] for row, setting in enumerate(tried) if name in setting}
        is_numeric = all(isinstance(cell, Real) for cell in cells.values())
        kind = np.array(list(cells.values())).dtype if is_numeric else np.dtype(object)
        column = np.ma.MaskedArray(np.empty(len(tried), kind), mask=True)
        for row, value in cells.items():
            column[row] = value
        results[f"param_{name}"] = column
    results["params"] = tried


def _candidate(trial: Trial, spaces: list[Mapping[str, Any]]) -> dict[str, Any]:
    if len(spaces) == 1:
        return {name: _value(trial, name, values) for name, values in spaces[0].items()}
    k = trial.suggest_categorical("space", range(len(spaces)))
    return {name: _value(trial, f"{k}: {name}", values) for name, values in spaces[k].items()}


def _value(trial: Trial, name: str, values: Any) -> Any:
    if isinstance(values, BaseDistribution):
        return trial.suggest(name, values)
    if hasattr(values, "ppf"):
        return _from_scipy(trial, name, values)
    if hasattr(values, "rvs") or isinstance(values, str):
        raise TypeError(f"Parameter {name!r} needs a list, or a distribution with ppf: {values!r}")
    options = list(values)
    if all(isinstance(each, Real) and not isinstance(each, bool) for each in options):
        return sorted(options)[trial.suggest_int(f"{name} (rank)", 0, len(options) - 1)]
    return options[trial.suggest_categorical(f"{name} (index)", range(len(options)))]


def _from_scipy(trial: Trial, name: str, values: Any) -> Any:
    """A value that the distribution could have drawn."""
    low, high = values.support()
    family = getattr(values, "dist", values)
    is_discrete = hasattr(values, "pmf")
    if hasattr(family, "xk"):  # rv_discrete(values=...), which `loc` may have shifted.
        levels = family.xk[family.pk > 0]
        shift = low - family.xk.min()
        return _value(trial, name, (levels + shift if shift else levels).tolist())
    if is_discrete and (
        getattr(family, "name", None) == "randint"
        or (high - low < 1000 and values.pmf(np.arange(low, high + 1)).all())
    ):
        return trial.suggest_int(name, low, high)
    least = _TAIL if np.isinf(low) else 0
    most = 1 - _TAIL if np.isinf(high) else 1
    share = trial.suggest_float(f"{name} (quantile)", least, most)
    return (int if is_discrete else float)(values.ppf(np.clip(share, 1e-12, 1 - 1e-12)))
