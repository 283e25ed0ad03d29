"""Running the leaders and the baseline again, in rounds, so that they can be told apart."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Protocol

from upswing.history import FrozenTrial, TrialState
from upswing.study.snapshot import Snapshot
from upswing.trial.trial import CONFIRMATION

_ROUND = 4
"""The leaders are ranked anew after so many trials, or after as many as run at once."""


class _Study(Protocol):
    def snapshot(self) -> Snapshot: ...

    def add_trials(self, trials: list[FrozenTrial]) -> None: ...


def confirm(
    study: _Study,
    run: Callable[[int], None],
    count: int,
    workers: int,
    given: Mapping[str, Any] | None,
) -> None:
    """Queue so many trials, and have ``run`` run them. Any that were interrupted count too."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"n_trials must be a whole number from 1 up, not {count!r}.")
    while count:
        snapshot = study.snapshot()
        history = snapshot.history
        roster = history.roster
        waiting = [history.trials[roster.origin(n)] for n in (*roster.retries, *roster.queue)]
        if any(CONFIRMATION not in trial.system_attrs for trial in waiting):
            raise ValueError(
                "Other trials are queued or were cut short. Run those by optimize first."
            )
        size = min(count, max(_ROUND, workers))
        settings = snapshot.confirmations(max(size - len(waiting), 0), given)
        attrs = [{"fixed_params": params, CONFIRMATION: True} for params in settings]
        study.add_trials([FrozenTrial(-1, TrialState.WAITING, system_attrs=each) for each in attrs])
        run(size)
        if study.snapshot().history.roster.queue:  # The user has stopped it.
            return
        count -= size
