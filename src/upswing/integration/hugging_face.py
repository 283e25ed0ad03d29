"""Hugging Face's ``Trainer.hyperparameter_search`` on an Upswing study."""

from typing import Any

import optuna
from accelerate.utils import release_memory
from transformers.hyperparameter_search import ALL_HYPERPARAMETER_SEARCH_BACKENDS, OptunaBackend
from transformers.trainer_utils import BestRun, HPSearchBackend

from upswing.study import Study
from upswing.trial import Trial


def register_with_transformers() -> None:
    """Let ``Trainer.hyperparameter_search`` take ``study=``, an Upswing study to run.

    Its other keywords then go to `Study.optimize`. A search without ``study`` is Optuna's still.
    """
    optuna.trial.BaseTrial.register(Trial)  # The trainer refuses any other kind.
    ALL_HYPERPARAMETER_SEARCH_BACKENDS[HPSearchBackend.OPTUNA] = _Backend


class _Backend(OptunaBackend):  # type: ignore[misc]
    def run(self, trainer: Any, n_trials: int, direction: Any, **options: Any) -> Any:
        if (study := options.pop("study", None)) is None:
            return super().run(trainer, n_trials, direction, **options)
        _check(trainer, study, direction, options)

        def objective(trial: Trial) -> Any:
            trainer.objective = None
            try:
                trainer.train(trial=trial)
                if trainer.objective is None:  # It was never evaluated on the way.
                    return trainer.compute_objective(trainer.evaluate())
                return trainer.objective
            finally:  # Most trials are pruned, and the next needs the device's memory.
                trainer.model_wrapped, trainer.model = release_memory(
                    trainer.model_wrapped, trainer.model
                )
                trainer.accelerator.clear()

        study.optimize(objective, n_trials, **options)
        if len(study.directions) > 1:
            return [BestRun(str(t.number), t.values, t.params) for t in study.best_trials]
        best = study.best_trial
        return BestRun(str(best.number), best.value, best.params)


def _check(trainer: Any, study: Study, direction: Any, options: dict[str, Any]) -> None:
    if not isinstance(study, Study):
        raise TypeError(f"study must come from upswing.create_study, not be {study!r}.")
    # "minimize" is the trainer's default, so it may not have been given.
    if direction != "minimize" and study.directions not in (direction, [direction]):
        ways = ", ".join(map(str, study.directions))
        raise ValueError(f"The study's direction is {ways}. Leave out direction={direction!r}.")
    if options.get("n_jobs") not in (None, 1) or {"executor", "trial_timeout"} & options.keys():
        raise ValueError(
            "A trainer runs one trial at a time, in this process. For more, start the script "
            "several times on one database."
        )
    if trainer.args.world_size > 1:
        raise ValueError(
            "A trainer that is spread over several processes needs an Optuna study. Pass "
            "sampler=upswing.integration.OptunaSampler() in place of study."
        )
