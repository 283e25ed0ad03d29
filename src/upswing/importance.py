"""How much each parameter matters."""

from collections.abc import Callable, Iterable

from upswing.history import FrozenTrial, TrialState
from upswing.samplers.gp.landscape import Landscape
from upswing.study import Study

Target = Callable[[FrozenTrial], float]


def get_param_importances(
    study: Study,
    *,
    evaluator: None = None,
    params: Iterable[str] | None = None,
    target: Target | None = None,
    normalize: bool = True,
) -> dict[str, float]:
    """Each parameter's share of the variance of a GP's estimate over the space, largest first.

    The share includes what the parameter does together with others (Sobol's total index). A
    conditional parameter counts only where it is in play.

    Args:
        params: Only these.
        target: The quantity to explain; by default the objective, or the mean over several.
        normalize: Scale the shares to add up to 1. Interactions make them add up to more.
    """
    if evaluator is not None:
        raise ValueError("evaluator is not supported: importances always come from a GP.")
    if len(study.get_trials(False, [TrialState.COMPLETE])) < 2:
        raise ValueError("Importances need at least two complete trials.")
    names = checked_names(study, params)
    objectives = range(len(study.directions) if target is None else 1)
    models = (landscape(study, target, k) for k in objectives)
    effects = [model.total_effects() for model in models if model is not None]
    shares = {n: sum(each.get(n, 0.0) for each in effects) / len(objectives) for n in names}
    if normalize:
        total = sum(shares.values())
        shares = {
            name: share / total if total else 1 / len(shares) for name, share in shares.items()
        }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def landscape(study: Study, target: Target | None, objective: int = 0) -> Landscape | None:
    """A model of the target, or else of this objective."""
    with study._journal.reading() as history:
        complete = study.get_trials(False, [TrialState.COMPLETE])
        value_of = target or objective_target(objective)
        values = {trial.number: float(value_of(trial)) for trial in complete}
        return Landscape.of(history, values, history.directions[objective].sign)


def objective_target(index: int) -> Target:
    return lambda trial: (trial.values or [])[index]


def checked_names(study: Study, params: Iterable[str] | None) -> list[str]:
    """These parameters, or else all that a complete trial has."""
    known = {
        name: None for t in study.get_trials(False, [TrialState.COMPLETE]) for name in t.params
    }
    names = list(known if params is None else dict.fromkeys(params))
    if known and (unknown := [name for name in names if name not in known]):
        raise ValueError(f"No complete trial has {unknown}; they have {list(known)}.")
    return names if known else []
