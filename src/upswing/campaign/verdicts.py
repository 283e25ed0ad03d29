"""What there is to say beside the recommendation, in sentences."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from upswing.study import Prediction, Snapshot

FORESIGHT = "foresight"
"""The system attribute in which a table's study keeps the sentences on its last round."""


def sentences(study: Snapshot, given: Mapping[str, Any]) -> list[str]:
    """The comparison with the baseline, the best untried setting, the last round, and advice."""
    found: list[str] = []
    with suppress(ValueError):  # There may be no baseline, or too few results.
        if study.problem.baseline or (study.history.trials and study.history.own_values(0)):
            comparisons = study.compare(given=given)
            found += map(str, comparisons if isinstance(comparisons, list) else [comparisons])
    untried = study.best_untried(given=given)
    if untried is not None:
        found.append(_on_the_untried(study, untried))
    found += study.history.system_attrs.get(FORESIGHT, [])
    return [*found, *map(str, study.advice(given))]


def _on_the_untried(study: Snapshot, prediction: Prediction) -> str:
    setting = ", ".join(f"{name} = {_shown(value)}" for name, value in prediction.params.items())
    results = []
    for name, estimate in prediction.metrics.items():
        middle, low, high = estimate.written()
        if not study.problem.metric(name).optional:
            results.append(f"{name} = {middle}" + (f" ({low} to {high})" if low != high else ""))
    if study.problem.limited:
        results.append(f"a chance of {prediction.chance_feasible:.0%} to be feasible")
    return f"Untried: the model's best new setting is {setting}. It predicts {', '.join(results)}."


def _shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
