"""Upswing's default pruner, inside a real Optuna study."""

import optuna

from upswing.integration.optuna_mirror import Mirrors
from upswing.integration.optuna_sampler import OptunaSampler
from upswing.pruners.verdict import verdict


class OptunaPruner(optuna.pruners.BasePruner):
    """`GPPruner`, for ``optuna.create_study``. Beside `OptunaSampler`, it shares its fits."""

    def __init__(self) -> None:
        self._mirrors = Mirrors()

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        sampler = study.sampler
        mirrors = sampler.mirrors if isinstance(sampler, OptunaSampler) else self._mirrors
        with mirrors.of(study, trial) as mirror:
            note = verdict(mirror.history, mirror.follow(study, trial))
        if note is not None:  # Optuna's own pruners have no other way to leave a note either.
            study._storage.set_trial_system_attr(trial._trial_id, "pruned", note)  # noqa: SLF001
        return note is not None
