"""The tables and their migration. No name is one of Optuna's, so both can share a database."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text
from sqlalchemy.schema import CreateColumn

VERSION = 2

metadata = MetaData()

formats = Table("upswing_format", metadata, Column("version", Integer, nullable=False))

studies = Table(
    "upswing_studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # A writer locks this counter, so positions become visible in order and without gaps.
    Column("length", BigInteger, nullable=False),
    # The newest format in the study's log.
    Column("format", Integer, nullable=False, server_default=sa.text("1")),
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
    # A worker of format 1 fills in only this time, and deletes every row in which it has passed.
    Column("expires", Double, nullable=False),
    Column("due", Double),
    Column("probation", Double),
)

_NOTICE = '["A newer Upswing has written to this study. Upgrade Upswing to go on with it.",'


def stored_version(connection: sa.Connection) -> object:
    """What the database gives as its format: 0 if it has no tables, and None if it is blank."""
    if not sa.inspect(connection).has_table(formats.name):
        return 0
    return connection.scalar(sa.select(formats.c.version)) or None


def migrate(connection: sa.Connection, version: int) -> None:
    """Bring the tables from this format to the current one. The caller holds the schema lock.

    Columns are only added, so that the statements of a worker that is still attached stay valid.
    """
    if version == 0:
        metadata.create_all(connection)
        connection.execute(formats.insert().values(version=VERSION))
    elif version == 1:
        for column in (studies.c.format, leases.c.due, leases.c.probation):
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
        connection.execute(formats.update().values(version=VERSION))


def with_notice(body: str) -> str:
    """Wrap the first event of format 2 in a log of format 1.

    A worker of format 1 stops at a tag that it does not know, and shows the tag as its error.
    """
    return f"{_NOTICE}{body}]"


def without_notice(body: str) -> str:
    """The event itself, whether or not `with_notice` wrapped it."""
    return body[len(_NOTICE) : -1] if body.startswith(_NOTICE) else body
