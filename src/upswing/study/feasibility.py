"""Whether a batch can meet the known constraints, which is checked before its trials start."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upswing.constraints import Constraint
from upswing.history import History

Values = Mapping[str, Any]


def check_batch(
    history: History, size: int, given: Values, held: Values, queued: Sequence[Values]
) -> None:
    """Raise ``ValueError`` if no batch of this size meets the known constraints.

    Args:
        given: The measured conditions.
        held: Those, and the shared values that the queued trials bring.
        queued: The values of the members that come from the queue. They may break a constraint
            by themselves, but must leave room for what the sampler has to choose.
    """
    constraints = history.known_constraints
    single = [c for c in constraints if not c.sums]
    _check_beside(history, single, held if size > len(queued) else given)
    if size == 1 and queued:
        return  # A refusal would keep it in the queue for ever, ahead of every other trial.
    members = [{**own, **held} for own in queued]
    for values in members:
        _check_beside(history, [c for c in single if not c.names <= values.keys()], values)
    if summed := summed_names(history):
        settled = [values for values in members if summed <= values.keys()]
        if size > len(settled):
            _find_batch(history, constraints, held, size - len(settled), settled)


def summed_names(history: History) -> set[str]:
    """The parameters of the constraints that run over a whole batch."""
    return {name for c in history.known_constraints if c.sums for name in c.names}


def _check_beside(history: History, constraints: Sequence[Constraint], values: Values) -> None:
    if any(not c.names.isdisjoint(values) for c in constraints):
        _find_batch(history, constraints, values, 1, ())


def _find_batch(
    history: History,
    constraints: Sequence[Constraint],
    values: Values,
    size: int,
    companions: Sequence[Values],
) -> None:
    """Look for so many members with these values, and raise ``ValueError`` if none are found."""
    from upswing.acquisition import Search, greedily
    from upswing.search_space.encoder import Encoder
    from upswing.search_space.known_constraints import KnownConstraints

    space, rng = history.space, np.random.default_rng(0)
    pinned = {name: each for name, each in history.foreseen(values).items() if name in space}
    encoder = Encoder(history, space, space, pinned)
    # A companion counts only towards sums, so any value will do for what else it lacks.
    filler = {name: each.value for name, each in encoder.decode(encoder.domain.bounds[0]).items()}
    known = KnownConstraints(constraints, encoder, [filler | dict(own) for own in companions])
    if size == 1:
        known.region(encoder.domain, 1, encoder.x[:0]).sample(32, rng)
    else:  # It first finds some batch that meets the sums, so what is then picked does not matter.
        greedily(Search(encoder.domain, rng), size, lambda *_: encoder.domain.bounds[0], known)
