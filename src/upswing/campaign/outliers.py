"""Results that the model finds wild, such as 690 typed for 69."""

from collections.abc import Callable, Sequence

import numpy as np

from upswing.history import FrozenTrial
from upswing.numerics import Array
from upswing.study import Study

_ROWS_EACH = 5
"""The fewest rows among which one can stand out."""
_MOST = 3
_MOST_MODELLED = 300
"""The models take the latest rows only, so that they cost little beside the suggestion itself."""
_WILD = 4.0
"""How far out a wild result is: in half-widths of its interval, or in spreads of the others."""
_SLIPS = (1e-3, 1e-2, 0.1, 10, 100, 1e3)


def find_outliers(
    trials: Sequence[FrozenTrial], new_study: Callable[[], Study], has_target: bool
) -> dict[int, float]:
    """The places of the wild results, each with the value that the other trials predict for it.

    One wild value makes the model take everything for noise, and so hides itself. Hence each
    suspect is judged by a model that was fitted without the suspects.

    Args:
        trials: Complete, with one value each.
        new_study: Gives an empty study that takes them.
        has_target: Whether the settings were chosen to give one value. Such rows agree however
            steep the function is, so a value is wild only if a slipped decimal point explains it.
    """
    if not (most := min(len(trials) // _ROWS_EACH, _MOST)):
        return {}
    values = np.array([trial.value for trial in trials])
    extremes = np.argsort(-abs(values - np.median(values))).tolist()
    groups = (extremes[:count] for count in range(most, 0, -1))
    # These include any that the model sets aside, and for which it has no prediction.
    suspects: list[int] = next((group for group in groups if _beyond(values, group).min() > 1), [])
    latest = range(len(trials))[-_MOST_MODELLED:]
    if not suspects:
        (study := new_study()).add_trials(trials[k] for k in latest)
        surprises = _leave_one_out(study)
        if not surprises or surprises[worst := max(surprises, key=surprises.__getitem__)] < 1:
            return {}
        suspects = [latest[worst]]
    (study := new_study()).add_trials(trials[k] for k in latest if k not in suspects)
    try:
        predictions = study.predict([trials[k].params for k in suspects])
    except ValueError:  # The others are all equal.
        return {}
    seen, (estimate, low, high) = values[suspects], np.transpose([p.value for p in predictions])
    is_large = abs(seen - estimate) > np.ptp(np.delete(values, suspects)) / 2
    is_wild = is_large & (_surprise(seen, estimate, low, high) > _WILD)
    is_wild |= _beyond(values, suspects) > _WILD
    if has_target:
        mended = np.outer(_SLIPS, seen)
        is_wild &= (low * high > 0) & (_surprise(mended, estimate, low, high) < 2).any(axis=0)
    return {k: float(estimate[i]) for i, k in enumerate(suspects) if is_wild[i]}


def _leave_one_out(study: Study) -> dict[int, float]:
    """By trial number, the `_surprise` of its value given the trials with other settings.

    If the model has set a few values aside, it has no prediction for them, and they come first.
    """
    from upswing.analysis.cross_validation import leave_one_out

    if (model := study.snapshot().model()) is None:
        return {}
    if 0 < len(aside := model.data.outliers.numbers.tolist()) <= _MOST:
        return dict.fromkeys(aside, np.inf)
    found = leave_one_out(model)
    surprises = _surprise(found.observed, *found.predicted)
    return dict(zip(found.numbers.tolist(), surprises.tolist(), strict=True))


def _surprise(seen: Array, estimate: Array, low: Array, high: Array) -> Array:
    """The miss of each prediction, as a multiple of its interval's reach on that side."""
    with np.errstate(all="ignore"):
        return np.nan_to_num((seen - estimate) / (np.where(seen > estimate, high, low) - estimate))


def _beyond(values: Array, places: Sequence[int]) -> Array:
    """How far these values lie outside the range of the others, as multiples of that range."""
    own, others = values[list(places)], np.delete(values, places)
    return np.array(np.maximum(own - others.max(), others.min() - own) / (np.ptp(others) or np.inf))
