"""The table of leases, which tells live workers from dead ones.

An overdue lease proves nothing by itself: the database may have been away, locked or full, or the
machine asleep. So whoever finds one watches it through a probation, longer than its heartbeat's
interval, in which the database is seen to take connections and writes. Only then is it dead.
"""

import time
from collections.abc import Collection
from functools import partial

import sqlalchemy as sa

from upswing.logging import get_logger
from upswing.storages.sql.database import Database
from upswing.storages.sql.schema import leases

_logger = get_logger(__name__)

_PROBES = 20
"""How often the database is tried during a probation."""


def renew(connection: sa.Connection, now: str, token: str, grace: float, interval: float) -> None:
    """Make a lease live for ``grace`` seconds from ``now``, which is the clock in SQL."""
    due = _clock(now) + grace
    probation = interval + min(grace / 2, 5)
    if not connection.execute(leases.update().filter_by(token=token).values(due=due)).rowcount:
        new = leases.insert().values(token=token, due=due, probation=probation)
        connection.execute(new)


def release(connection: sa.Connection, token: str) -> None:
    """End a lease at once."""
    connection.execute(leases.delete().filter_by(token=token))


def silent(database: Database, tokens: Collection[str]) -> set[str]:
    """Those of the leases that have been released, or are overdue by more than their probation."""
    query = sa.select(leases.c.token).where(
        leases.c.due + leases.c.probation >= _clock(database.dialect.now)
    )
    return set(tokens) - database.run(lambda connection: set(connection.scalars(query)))


def dead(database: Database, tokens: Collection[str]) -> set[str]:
    """Those of the leases that have been released, or stay overdue through their probation."""
    is_overdue = leases.c.due < _clock(database.dialect.now)
    probation = leases.c.probation

    def look(connection: sa.Connection, watched: float | None = None) -> dict[str, float]:
        """For each lease that is left, its probation if it is overdue, and 0 otherwise."""
        if watched is not None:
            served = leases.c.token.in_(suspects) & (probation <= watched)
            connection.execute(leases.delete().where(served, is_overdue))
        rows = connection.execute(sa.select(leases.c.token, sa.case((is_overdue, probation))))
        return {token: seconds or 0.0 for token, seconds in rows if token in tokens}

    left = database.run(look)
    watched = 0.0
    suspects = [token for token in left if left[token]]
    while suspects and database.takes_connections():
        longest = max(left[token] for token in suspects)
        if not watched:
            _logger.info("A worker has gone silent. It has %.3g s to answer.", longest)
        # Only these pauses count, and not the time spent waiting for the database.
        time.sleep(longest / _PROBES)
        watched += longest / _PROBES
        left = database.run(partial(look, watched=watched), write=True)
        suspects = [token for token in suspects if left.get(token)]
    return set(tokens) - left.keys()


def _clock(now: str) -> sa.ColumnElement[float]:
    return sa.literal_column(now, sa.Double)
