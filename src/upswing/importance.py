"""Hyperparameter importance: how much each parameter matters."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from upswing.analysis.sensitivity import total_effects
from upswing.history import FrozenTrial, TrialState
from upswing.missing import refusing
from upswing.study import Snapshot, Study

Target = Callable[[FrozenTrial], float]

if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)


def get_param_importances(
    study: Study | Snapshot,
    *,
    evaluator: None = None,
    params: Iterable[str] | None = None,
    target: Target | None = None,
    normalize: bool = True,
) -> dict[str, float]:
    """Each parameter's share of the variance of a GP's estimate over the space, largest first.

    The share includes what the parameter does together with others (Sobol's total index, by the
    estimator of Jansen 1999). A conditional parameter counts only where it is active.

    Args:
        params: Only these.
        target: The quantity to explain; by default the objective, or the mean over several.
            If there are only limits to meet, it is the mean over those.
        normalize: Scale the shares to add up to 1. Interactions make them add up to more.
    """
    if evaluator is not None:
        raise ValueError("evaluator is not supported: importances always come from a GP.")
    study = study.snapshot()
    if len(study.get_trials(False, [TrialState.COMPLETE])) < 2:
        raise ValueError("Importances need at least two complete trials.")
    names = checked_names(study, params)
    index = None if target is None else objective_index(study, target)
    effects = []
    model = study.model(target if index is None else None)
    if model:
        metrics = model.goals if index is None else [study.objective_names[index]]
        effects = [total_effects(model, metric) for metric in metrics]
    shares = {n: sum(each.get(n, 0.0) / len(effects) for each in effects) for n in names}
    return ordered_shares(shares, normalize)


def ordered_shares(effects: dict[str, float], normalize: bool = True) -> dict[str, float]:
    """The effects, largest first, and perhaps scaled to add up to 1."""
    total = sum(effects.values()) if normalize else 1.0
    shares = {
        name: effect / total if total else 1 / len(effects) for name, effect in effects.items()
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def objective_target(index: int) -> Target:
    return lambda trial: (trial.values or [])[index]


def objective_index(study: Snapshot, target: Target) -> int | None:
    """The objective that a target picks out, if any. Its direction and its model then apply."""
    trials = study.get_trials(False, [TrialState.COMPLETE])
    values = [target(trial) for trial in trials]
    objectives = range(len(study.objectives))
    return next((k for k in objectives if list(map(objective_target(k), trials)) == values), None)


def checked_names(study: Snapshot, params: Iterable[str] | None) -> list[str]:
    """These parameters, or else all that a complete trial has."""
    known = {
        name: None for t in study.get_trials(False, [TrialState.COMPLETE]) for name in t.params
    }
    names = list(known if params is None else dict.fromkeys(params))
    unknown = [name for name in names if name not in known]
    if known and unknown:
        raise ValueError(f"No complete trial has {unknown}; they have {list(known)}.")
    return names if known else []
