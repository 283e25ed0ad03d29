"""`RDBStorage`, which keeps event logs in SQLite or PostgreSQL."""

import math
import secrets
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from upswing.exceptions import StorageInternalError
from upswing.history.events import Event, TrialAdded, TrialCorrected, TrialFinished
from upswing.storages.base import BaseStorage, deleted, duplicate
from upswing.storages.sql import codec, distributions, heartbeat, leases, schema
from upswing.storages.sql.database import Database, Result
from upswing.storages.sql.dialects import dialect_of
from upswing.storages.sql.schema import events as rows
from upswing.storages.sql.schema import studies

_PAGE = 2000
"""Events read at once, which bounds the memory."""
_BETWEEN_CHECKPOINTS = 0.25
"""Seconds."""
_BRIEFLY = 2.0
"""Seconds to wait for what does not matter much."""
_RESULTS = (TrialFinished, TrialAdded, TrialCorrected)

_THE_STUDY = studies.c.id == sa.bindparam("study")
_LENGTH = sa.select(studies.c.length).where(_THE_STUDY)
_LENGTH_AND_FORMAT = _LENGTH.add_columns(studies.c.format)
_GROW = studies.update().where(_THE_STUDY).values(length=studies.c.length + sa.bindparam("by"))
_SET_FORMAT = studies.update().where(_THE_STUDY).values(format=schema.VERSION)
_INSERT = rows.insert()
_FROM = (rows.c.study == sa.bindparam("study")) & (rows.c.position >= sa.bindparam("start"))
_RANGE = (
    sa.select(rows.c.body, rows.c.checksum)
    .where(_FROM, rows.c.position < sa.bindparam("stop"))
    .order_by(rows.c.position)
)
_END_OF_WRITE = sa.select(sa.func.max(rows.c.position) + 1).where(
    _FROM, rows.c.write == sa.bindparam("write")
)


class RDBStorage(BaseStorage):
    """Keeps studies in SQLite or PostgreSQL. Every write is on disk before its call returns.

    Args:
        url: Such as ``"sqlite:///study.db"`` or ``"postgresql://user:password@host/database"``.
        engine_kwargs: For SQLAlchemy's ``create_engine``.
        heartbeat_interval: Seconds between renewals of a worker's lease.
        grace_period: Seconds without a renewal until a lease is overdue; four intervals by default.
        patience: Seconds to wait for a database that is locked or has gone away.
    """

    def __init__(
        self,
        url: str | sa.URL,
        engine_kwargs: Mapping[str, Any] | None = None,
        *,
        heartbeat_interval: float | None = None,
        grace_period: float | None = None,
        patience: float = 24 * 3600,
    ) -> None:
        self._interval = 10.0 if heartbeat_interval is None else heartbeat_interval
        self._grace = 4 * self._interval if grace_period is None else grace_period
        if not 0 < self._interval < self._grace:
            raise ValueError("heartbeat_interval must be above 0, and grace_period above that.")
        self._options = dict(engine_kwargs or {}), patience
        self._database = Database(dialect_of(url), *self._options)
        self._version = 0
        self._held: set[str] = set()
        self._checkpointed = -math.inf
        self._definitions: dict[int, distributions.Definitions] = {}
        """What has been read from each log, and so need not be written to it again."""

    def __repr__(self) -> str:
        return f"RDBStorage({self._database.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._database.dialect.in_memory:
            raise TypeError("A SQLite database in memory cannot be copied to another process.")
        options, patience = self._options
        copy = partial(
            RDBStorage,
            heartbeat_interval=self._interval,
            grace_period=self._grace,
            patience=patience,
        )
        return copy, (self._database.dialect.url, options)

    def create(self, study_name: str, events: Sequence[Event]) -> int:
        bodies, write = _encoded(events, {}), secrets.randbits(63)
        named = sa.select(studies.c.id).where(studies.c.name == study_name)

        def start_log(connection: sa.Connection) -> int:
            self._database.dialect.lock_schema(connection)
            study = connection.scalar(named)
            if study is None:
                new = {"name": study_name, "length": len(bodies), "format": schema.VERSION}
                connection.execute(studies.insert(), new)
                study = connection.execute(named).scalar_one()
                _insert(connection, study, 0, bodies, write)
            elif not connection.scalar(_END_OF_WRITE, {"study": study, "start": 0, "write": write}):
                raise duplicate(study_name)
            return int(study)

        return self._write(start_log, checkpoint=True)

    def study_ids(self) -> dict[str, int]:
        def listed(connection: sa.Connection) -> dict[str, int]:
            query = sa.select(studies.c.name, studies.c.id).order_by(studies.c.id)
            self._version = self._version or self._read_version(connection)
            return dict(connection.execute(query).all()) if self._version else {}

        return self._database.run(listed) if self._database.dialect.may_exist() else {}

    def delete(self, study_id: int) -> None:
        def remove(connection: sa.Connection) -> None:
            connection.execute(studies.delete().where(studies.c.id == study_id))
            connection.execute(rows.delete().where(rows.c.study == study_id))

        self._write(remove, checkpoint=True)

    def read(self, study_id: int, start: int) -> Iterable[Event]:
        length = self._database.run(lambda c: c.scalar(_LENGTH, {"study": study_id}))
        return self._between(study_id, start, self._checked(length, start))

    def append(self, study_id: int, events: Sequence[Event], start: int) -> Iterable[Event]:
        bodies, write = _encoded(events, self._definitions.get(study_id, {})), secrets.randbits(63)
        study, tried = {"study": study_id}, False

        def add(connection: sa.Connection) -> int:
            """Returns the position after the last of the events."""
            nonlocal tried
            if tried:
                # Once the counter is locked, the earlier attempt has either committed or failed.
                connection.execute(_GROW, study | {"by": 0})
                own = study | {"start": start, "write": write}
                if end := connection.scalar(_END_OF_WRITE, own):
                    return int(end)
            # SQLite before 3.35 has no RETURNING.
            connection.execute(_GROW, study | {"by": len(bodies)})
            length, version = connection.execute(_LENGTH_AND_FORMAT, study).first() or (None, 0)
            end, tried = self._checked(length, start + len(bodies)), True
            first = bodies[0]
            if version < schema.VERSION:
                connection.execute(_SET_FORMAT, study)
                first = schema.with_notice(first)
            _insert(connection, study_id, end - len(bodies), [first, *bodies[1:]], write)
            return end

        end = self._write(add, isinstance(events[-1], _RESULTS) and self._is_checkpoint_due())
        if end == start + len(bodies):
            return self._decoded(study_id, start, bodies)
        return self._between(study_id, start, end)

    @contextmanager
    def lease(self) -> Iterator[str]:
        self._renew(token := secrets.token_hex(8))
        self._held.add(token)
        beat, release = partial(self._beat, token), partial(self._release, token)
        is_shared = not self._database.dialect.in_memory
        try:
            with heartbeat.beating(beat, release, self._interval) if is_shared else nullcontext():
                yield token
        finally:
            self._held.remove(token)
            release()

    def dead_leases(self, tokens: Collection[str]) -> set[str]:
        self._migrate()
        return leases.dead(self._database, set(tokens) - self._held)

    @contextmanager
    def impatient(self) -> Iterator[None]:
        self._database.patience = min(self._options[1], _BRIEFLY)
        try:
            yield
        finally:
            self._database.patience = self._options[1]

    @property
    def url(self) -> str:
        """The whole URL, with its password."""
        return self._database.dialect.url.render_as_string(hide_password=False)

    def optunas_names(self) -> list[str]:
        """The studies that Optuna keeps in the same database."""

        def names(connection: sa.Connection) -> list[str]:
            tables = set(sa.inspect(connection).get_table_names())
            if not tables >= {"studies", "trials", "version_info"}:
                return []
            return list(connection.scalars(sa.text("SELECT study_name FROM studies")))

        return self._database.run(names) if self._database.dialect.may_exist() else []

    def check_not_optunas(self, study_name: str | None) -> None:
        if found := [name for name in self.optunas_names() if study_name in (name, None)]:
            raise ValueError(
                f"The study {found[0]!r} in {self._database.name} was written by Optuna. Import it "
                "with the command `upswing import-optuna URL`, or with upswing.integration."
                "from_optuna(optuna.load_study(...), storage=URL). Its own tables stay unchanged."
            )

    def _is_checkpoint_due(self) -> bool:
        """Results that pour in need not each have a checkpoint, since their lease ends with one."""
        if self._held and time.monotonic() - self._checkpointed < _BETWEEN_CHECKPOINTS:
            return False
        self._checkpointed = time.monotonic()
        return True

    def _renew(self, token: str, at_most: float = math.inf) -> None:
        now = self._database.dialect.now
        self._write(
            lambda connection: leases.renew(connection, now, token, self._grace, self._interval),
            at_most=at_most,
        )

    def _beat(self, token: str) -> bool:
        """Try once to renew a lease. Returns whether that worked."""
        with suppress(StorageInternalError):
            if self._database.dialect.may_exist():
                self._renew(token, at_most=0)
                return True
        return False

    def _release(self, token: str) -> None:
        with suppress(StorageInternalError):  # The lease runs out by itself.
            if self._database.dialect.may_exist():
                self._write(partial(leases.release, token=token), True, at_most=_BRIEFLY)

    def _write(
        self,
        work: Callable[[sa.Connection], Result],
        checkpoint: bool = False,
        at_most: float = math.inf,
    ) -> Result:
        self._migrate(at_most)
        return self._database.run(work, write=True, checkpoint=checkpoint, at_most=at_most)

    def _migrate(self, at_most: float = math.inf) -> None:
        """Create the tables, or bring them to the current format, in one transaction."""

        def migrate(connection: sa.Connection) -> None:
            self._database.dialect.lock_schema(connection)
            schema.migrate(connection, self._read_version(connection))

        if self._version < schema.VERSION:
            # Reading first leaves a database that is refused just as it was.
            if self._database.run(self._read_version, at_most=at_most) < schema.VERSION:
                self._database.run(migrate, write=True, at_most=at_most)
            self._version = schema.VERSION

    def _read_version(self, connection: sa.Connection) -> int:
        """The database's format, or 0 if it has no tables. Raises if it cannot be read."""
        version = schema.stored_version(connection)
        if not isinstance(version, int) or version < 0:
            raise self._database.error("is damaged: it does not say which format it has.")
        if version > schema.VERSION:
            raise self._database.error(
                f"has format {version}, and this Upswing reads up to {schema.VERSION}. "
                "Upgrade Upswing to open it."
            )
        return version

    def _checked(self, length: int | None, least: int) -> int:
        if length is None:
            raise deleted()
        if length < least:
            raise self._database.error("has lost events that it had. Was it replaced by a backup?")
        return length

    def _between(self, study_id: int, start: int, stop: int) -> Iterator[Event]:
        for first in range(start, stop, _PAGE):
            bodies = self._page(study_id, first, min(first + _PAGE, stop))
            yield from self._decoded(study_id, first, bodies)

    def _decoded(self, study_id: int, start: int, bodies: Sequence[str]) -> list[Event]:
        if not start:  # The database may have been replaced since this log was last read.
            self._definitions[study_id] = {}
        with distributions.defining(self._definitions.setdefault(study_id, {})):
            with suppress(distributions.UndefinedError):
                return list(codec.decode(bodies))
            # The reader has skipped the part of the log that holds some descriptors.
            for first in range(0, start, _PAGE):
                list(codec.decode(self._page(study_id, first, min(first + _PAGE, start))))
            return list(codec.decode(bodies))

    def _page(self, study_id: int, start: int, stop: int) -> list[str]:
        span = {"study": study_id, "start": start, "stop": stop}
        page = self._database.run(lambda connection: connection.execute(_RANGE, span).all())
        sound = [body for body, checksum in page if _checksum(body) == checksum]
        if len(sound) < stop - start:
            self.read(study_id, 0)  # Raises if the study has just been deleted.
            raise self._database.error(
                f"is damaged: of the study's events {start} to {stop - 1}, "
                f"{stop - start - len(sound)} are missing or altered. Restore it from a backup."
            )
        return list(map(schema.without_notice, sound))


def _encoded(events: Sequence[Event], defined: distributions.Definitions) -> list[str]:
    # A copy, since the log gains nothing if the write fails.
    with distributions.defining(dict(defined)):
        return [codec.encode(event) for event in events]


def _insert(
    connection: sa.Connection, study: int, start: int, bodies: Sequence[str], write: int
) -> None:
    contents = [
        {"study": study, "position": k, "body": body, "checksum": _checksum(body), "write": write}
        for k, body in enumerate(bodies, start)
    ]
    connection.execute(_INSERT, contents)


def _checksum(body: object) -> int:
    return zlib.crc32(str(body).encode())
