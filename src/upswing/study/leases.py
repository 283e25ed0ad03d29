"""Failing the trials whose worker has gone, and queueing them to be run again."""

from collections.abc import Iterable
from contextlib import suppress

from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import History, now
from upswing.history.events import TrialLapsed
from upswing.logging import get_logger
from upswing.storages import BaseStorage
from upswing.storages.journal import Journal

_logger = get_logger(__name__)

MOST_ATTEMPTS = 4
"""Parameters that lose their worker this often are probably the cause, such as by memory."""
_DIED = "Its worker died or stopped answering."


def lapse(journal: Journal, numbers: Iterable[int], reason: str, blameless: bool) -> None:
    """Fail those of the trials that are still running. If ``blameless``, none is given up."""
    for number in numbers:
        # Its worker may just have finished it, or another may have noticed first.
        with journal.reading(fresh=False) as history, suppress(UpdateFinishedTrialError):
            rerun = blameless or history.roster.attempts.get(number, 1) < MOST_ATTEMPTS
            journal.record(TrialLapsed(number, now(), reason, rerun))
            fate = "will be run again" if rerun else f"is given up after {MOST_ATTEMPTS} attempts"
            _logger.warning("Trial %d %s. %s", number, fate, reason)


def lapse_own(journal: Journal, lease: str, reason: str, blameless: bool) -> None:
    """Fail the running trials of this lease."""
    with journal.reading() as history:
        numbers = [number for number, held in history.roster.leases.items() if held == lease]
        lapse(journal, numbers, reason, blameless)


def lapse_abandoned(journal: Journal, own: str) -> None:
    """Fail the running trials of every other lease that is dead."""
    # The trials are read first. A lease exists before its trials do, so none is missed.
    with journal.reading() as history:
        others = set(history.roster.leases.values()) - {own}
    # This may wait, so other threads are left free to use the journal.
    for lease in sorted(journal.storage.dead_leases(others)) if others else ():
        lapse_dead(journal, lease)


def lapse_dead(journal: Journal, lease: str) -> None:
    """Fail the running trials of a lease whose worker has gone."""
    lapse_own(journal, lease, _DIED, blameless=False)


def show_as_lapsed(copy: History, storage: BaseStorage) -> None:
    """In a copy of a history, fail the trials of silent workers. The log is left as it is."""
    held = dict(copy.roster.leases)
    silent = storage.silent_leases(set(held.values())) if held else set()
    cursor = copy.cursor
    for number, lease in held.items():
        if lease in silent:
            copy.apply(TrialLapsed(number, now(), _DIED, True))
    copy.cursor = cursor
