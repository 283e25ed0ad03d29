"""The events that add trials from elsewhere, whose chains stay linked under their new numbers."""

from collections.abc import Iterable, Sequence

from upswing.history import FrozenTrial
from upswing.history.events import TrialAdded
from upswing.trial.create import checked_copy


def additions(
    trials: Iterable[FrozenTrial], present: Sequence[FrozenTrial] = ()
) -> list[TrialAdded]:
    """An event for each trial. One that it continues may be among these, or ``present`` already."""
    added: list[TrialAdded] = []
    places: dict[int, int] = {}
    for place, trial in enumerate(map(checked_copy, trials)):
        former_number = trial.system_attrs.pop("rerun_of", None)
        earlier = trial.chain[-1] if trial.chain else None
        found = places.get(former_number)
        if found is not None and (earlier is None or _is_same(earlier, added[found].trial)):
            continues: int | None = found - place
        elif earlier is not None:
            continues = next((t.number for t in reversed(present) if _is_same(earlier, t)), None)
        else:
            continues = None
        trial.chain = ()
        places[trial.number] = place
        added.append(TrialAdded(trial, continues))
    return added


def _is_same(first: FrozenTrial, second: FrozenTrial) -> bool:
    return first.started == second.started and first.params == second.params
