"""Callbacks that end `Study.optimize`."""

from collections.abc import Container
from dataclasses import dataclass

from upswing.history import FrozenTrial, TrialState
from upswing.logging import get_logger
from upswing.study.study import Study

_logger = get_logger(__name__)


@dataclass(frozen=True)
class MaxTrialsCallback:
    """Stops once the study, over all workers and runs, has this many trials in these states.

    Trials that are running then still finish. With ``states=None``, every trial counts.
    """

    n_trials: int
    states: Container[TrialState] | None = (TrialState.COMPLETE,)

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        if study.count_trials(self.states) >= self.n_trials:
            study.stop()


@dataclass(frozen=True)
class ConvergenceCallback:
    """A stopping criterion, met once further trials are unlikely to help. For one objective.

    That is when the last ``patience`` complete trials have gained no more than ``tolerance``
    together, and the model gives no setting as much as this ``chance`` of gaining more.

    Args:
        tolerance: A gain too small to matter, in the objective's units. By default, a hundredth
            of the gain so far over the median of the first ten trials.
    """

    tolerance: float | None = None
    patience: int = 20
    chance: float = 0.01

    def __post_init__(self) -> None:
        if self.patience < 1 or not 0 < self.chance < 1 or not (self.tolerance or 0) >= 0:
            raise ValueError(f"patience starts at 1, tolerance at 0, and chance is a share: {self}")

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        from upswing.analysis.stopping import has_converged
        from upswing.surrogate import ModelOptions

        snapshot = study.snapshot()
        if len(snapshot.directions) != 1:
            raise ValueError("ConvergenceCallback needs a study with one objective.")
        options = ModelOptions(**snapshot.model_options)
        history = snapshot.history
        given = snapshot.latest_conditions
        if has_converged(history, options, given, self.tolerance, self.patience, self.chance):
            _logger.info("Stopping, because further trials are unlikely to help.")
            study.stop()
