"""The loop behind `Study.optimize`."""

import gc
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from upswing.exceptions import TrialPruned
from upswing.history import FrozenTrial, TrialState
from upswing.study import results
from upswing.study.progress import progress_bar
from upswing.trial import Trial

if TYPE_CHECKING:
    from upswing.study.study import Study

Objective = Callable[[Trial], float | Sequence[float]]
Callback = Callable[["Study", FrozenTrial], None]


@dataclass(frozen=True)
class Budget:
    """When to stop: whichever limit comes first."""

    n_trials: int | None
    timeout: float | None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, Real) and float(limit) >= 0):
                raise ValueError(f"{name} must be None or a number from 0 up, not {limit!r}.")

    def spent(self, trials: int, seconds: float) -> float:
        """The share of the budget that has gone: 1 or more when it is time to stop."""
        limits = ((trials, self.n_trials), (seconds, self.timeout))
        shares = (
            used / limit if limit else math.inf for used, limit in limits if limit is not None
        )
        return max(shares, default=0.0)


class Loop:
    """Runs trials one after another. However a trial ends, it is not left RUNNING."""

    def __init__(
        self,
        study: "Study",
        objective: Objective,
        budget: Budget,
        catch: Iterable[type[Exception]] | type[Exception],
        callbacks: Sequence[Callback],
    ) -> None:
        self.stopped = False
        self._study = study
        self._objective = objective
        self._budget = budget
        self._catch = tuple(catch) if isinstance(catch, Iterable) else (catch,)
        self._callbacks = callbacks
        if not callable(objective):
            raise TypeError(f"func must be a function that takes a trial, not {objective!r}.")
        if not all(isinstance(c, type) and issubclass(c, BaseException) for c in self._catch):
            raise TypeError(f"catch must hold exception classes, not {catch!r}.")

    def run(self, show_progress_bar: bool) -> None:
        count, started = 0, time.monotonic()
        n_trials, timeout = self._budget.n_trials, self._budget.timeout
        bar = progress_bar(self._study, n_trials, timeout) if show_progress_bar else nullcontext()
        with bar as show:
            while not self.stopped and self._budget.spent(count, time.monotonic() - started) < 1:
                trial = self._run_trial()
                count += 1
                for callback in self._callbacks:
                    callback(self._study, trial)
                if show is not None:
                    show(count, self._budget.spent(count, time.monotonic() - started))

    def _run_trial(self) -> FrozenTrial:
        study = self._study
        trial = study.ask()
        try:
            return study.tell(trial, self._objective(trial), skip_if_finished=True)
        except TrialPruned:
            return study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)
        except BaseException as error:
            record = trial._record()
            if not record.state.is_finished():
                interrupted = not isinstance(error, Exception)
                record = study._finish(results.failed(trial.number, repr(error), interrupted))
            if isinstance(error, self._catch):
                return record
            raise


def collect_garbage(study: "Study", trial: FrozenTrial) -> None:
    gc.collect()
