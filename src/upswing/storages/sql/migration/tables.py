"""The tables of formats 1 and 2: reading them, and rewriting them in one transaction."""

import math
from collections.abc import Callable

import sqlalchemy as sa

from upswing.exceptions import StorageInternalError
from upswing.history.events import Event
from upswing.logging import get_logger
from upswing.storages.base import deleted
from upswing.storages.sql import codec, schema
from upswing.storages.sql.database import Database, Result
from upswing.storages.sql.migration.format_2 import converted

_logger = get_logger(__name__)

_STUDIES = sa.table("upswing_studies", sa.column("id"), sa.column("name"), sa.column("length"))


class OlderFormats:
    """A database that may still be of an older format. Only `migrate` changes it.

    Another process may migrate it at any moment. From then on, the methods that read return None.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._version = 0
        self._logs: dict[int, tuple[int, list[Event]]] = {}
        """By study, the stored length of its log and what that was converted to."""

    def study_ids(self) -> dict[str, int] | None:
        """Every study by name. A database that has no tables yet has none."""

        def listed(connection: sa.Connection) -> dict[str, int]:
            query = sa.select(_STUDIES.c.name, _STUDIES.c.id).order_by(_STUDIES.c.id)
            return dict(connection.execute(query).all()) if self._version else {}

        return self._while_older(listed)

    def log(self, study: int) -> list[Event] | None:
        """A study's whole log, as the migration would write it."""
        known_length, log = self._logs.get(study, (None, []))

        def fetch(connection: sa.Connection) -> list[str]:
            length = connection.scalar(sa.select(_STUDIES.c.length).filter_by(id=study))
            if length is None:
                raise deleted()
            return [] if length == known_length else self._bodies(connection, study, length)

        bodies = self._while_older(fetch)
        if bodies is None:
            return None
        if bodies:
            log = converted(bodies)
            self._logs[study] = len(bodies), log
        return log

    def migrate(self, at_most: float = math.inf) -> None:
        """Create the tables, or bring them and every log to the current format."""

        def migrate(connection: sa.Connection) -> None:
            self._database.dialect.lock_schema(connection)
            version = schema.version(connection, self._database)
            if version == 0:
                schema.create(connection)
            elif version < schema.VERSION:
                _change_tables(connection, version)
                self._rewrite_logs(connection)
                connection.execute(schema.formats.update().values(version=schema.VERSION))

        # Reading first leaves a database that is refused just as it was.
        if self._is_older(at_most):
            self._database.run(migrate, write=True, at_most=at_most)
            self._version = schema.VERSION
            self._logs.clear()

    def _is_older(self, at_most: float = math.inf) -> bool:
        if self._version < schema.VERSION:
            self._version = self._database.run(
                lambda connection: schema.version(connection, self._database), at_most=at_most
            )
        return self._version < schema.VERSION

    def _while_older(self, work: Callable[[sa.Connection], Result]) -> Result | None:
        """The result of some reading, unless the database is migrated before that ends."""
        if not self._is_older():
            return None
        try:
            result = self._database.run(work)
        except StorageInternalError:
            if self._is_older():
                raise
            return None
        return result if self._is_older() else None

    def _bodies(self, connection: sa.Connection, study: int, length: int) -> list[str]:
        bodies = schema.sound_bodies(connection, study, 0, length)
        if len(bodies) < length:
            raise schema.damaged(self._database, 0, length, len(bodies))
        return bodies

    def _rewrite_logs(self, connection: sa.Connection) -> None:
        logs = schema.logs
        for study, name, length in connection.execute(
            sa.select(logs.c.id, logs.c.name, logs.c.length)
        ).all():
            try:
                log = converted(self._bodies(connection, study, length))
            except StorageInternalError as error:
                # It must not lock users out of their other studies.
                _logger.warning("The study %r is left as it is. %s", name, error)
                continue
            connection.execute(schema.events.delete().filter_by(study=study))
            schema.insert(connection, study, 0, codec.encode(log, {}), write=0)
            connection.execute(logs.update().filter_by(id=study).values(length=len(log)))


def _change_tables(connection: sa.Connection, version: int) -> None:
    """Give the tables their present form, in which every call of an older worker fails.

    Such a worker starts each read and write of a log at the table that is renamed here, and each
    new lease names the column that is dropped. Renaming waits for the writes that are under way.
    """
    run = connection.exec_driver_sql
    run(f"ALTER TABLE {_STUDIES.name} RENAME TO {schema.logs.name}")
    if connection.dialect.name == "sqlite":  # An old SQLite cannot drop a column.
        schema.leases.drop(connection)
        schema.leases.create(connection)
        return
    # Converting a long log takes a while. The tables are kept, along with who may use them.
    run("SET LOCAL idle_in_transaction_session_timeout = 0")
    run(f"ALTER TABLE {schema.logs.name} DROP COLUMN IF EXISTS format")
    run(f"ALTER TABLE {schema.leases.name} DROP COLUMN expires")
    connection.execute(schema.leases.delete())
    if version == 1:
        run(f"ALTER TABLE {schema.leases.name} ADD due float8, ADD probation float8")
