"""The tables, and their rows of events. No name is Optuna's, so both can share a database."""

import zlib
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text

from upswing.exceptions import StorageInternalError
from upswing.storages.sql.database import Database

VERSION = 3

metadata = MetaData()

formats = Table("upswing_format", metadata, Column("version", Integer, nullable=False))

logs = Table(
    "upswing_logs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # A writer locks this counter, so positions become visible in order and without gaps.
    Column("length", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

events = Table(
    "upswing_events",
    metadata,
    Column("study", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    # By this random number, a writer that lost its connection can tell whether it had committed.
    Column("write", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

leases = Table(
    "upswing_leases",
    metadata,
    Column("token", Text, primary_key=True),
    Column("due", Double),
    Column("probation", Double),
)

_INSERT = events.insert()
_RANGE = (
    sa.select(events.c.body, events.c.checksum)
    .where(events.c.study == sa.bindparam("study"))
    .where(events.c.position >= sa.bindparam("start"), events.c.position < sa.bindparam("stop"))
    .order_by(events.c.position)
)


def create(connection: sa.Connection) -> None:
    metadata.create_all(connection)
    connection.execute(formats.insert().values(version=VERSION))


def version(connection: sa.Connection, database: Database) -> int:
    """The database's format, or 0 if it has no tables. Raises if this Upswing cannot read it."""
    if not sa.inspect(connection).has_table(formats.name):
        return 0
    stored = connection.scalar(sa.select(formats.c.version))
    if not isinstance(stored, int) or stored < 1:
        raise database.error("is damaged: it does not say which format it has.")
    if stored > VERSION:
        raise database.error(
            f"has format {stored}, and this Upswing reads up to {VERSION}. "
            "Upgrade Upswing to open it."
        )
    return stored


def insert(
    connection: sa.Connection, study: int, start: int, bodies: Sequence[str], write: int
) -> None:
    """Add events to a log, from this position on."""
    rows = [
        {"study": study, "position": k, "body": body, "checksum": _checksum(body), "write": write}
        for k, body in enumerate(bodies, start)
    ]
    connection.execute(_INSERT, rows)


def sound_bodies(connection: sa.Connection, study: int, start: int, stop: int) -> list[str]:
    """Those of the events between these positions that are there, and match their checksums."""
    rows = connection.execute(_RANGE, {"study": study, "start": start, "stop": stop})
    return [body for body, checksum in rows.all() if _checksum(body) == checksum]


def damaged(database: Database, start: int, stop: int, sound: int) -> StorageInternalError:
    return database.error(
        f"is damaged: of the study's events {start} to {stop - 1}, "
        f"{stop - start - sound} are missing or altered. Restore it from a backup."
    )


def _checksum(body: object) -> int:
    return zlib.crc32(str(body).encode())
