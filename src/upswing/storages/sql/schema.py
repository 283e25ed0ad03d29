"""The tables. Their names keep clear of Optuna's, so both can share a database."""

from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text

VERSION = 1

metadata = MetaData()

formats = Table("upswing_format", metadata, Column("version", Integer, nullable=False))

studies = Table(
    "upswing_studies",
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
    Column("expires", Double, nullable=False),
)
