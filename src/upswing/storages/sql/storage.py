"""The storage behind a database URL."""

import math
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from upswing.exceptions import StorageInternalError
from upswing.history.events import Event, TrialAdded, TrialCorrected, TrialFinished
from upswing.storages.base import BaseStorage, deleted, duplicate
from upswing.storages.sql import codec, heartbeat, schema
from upswing.storages.sql.database import Database
from upswing.storages.sql.dialects import dialect_of
from upswing.storages.sql.schema import events as rows
from upswing.storages.sql.schema import leases, studies

_PAGE = 2000
"""Events read at once, which bounds the memory."""
_SETTLING = 0.25
"""Seconds."""
_BRIEFLY = 2.0
"""Seconds to wait for what does not matter much."""
_RESULTS = (TrialFinished, TrialAdded, TrialCorrected)

_THE_STUDY = studies.c.id == sa.bindparam("study")
_LENGTH = sa.select(studies.c.length).where(_THE_STUDY)
_GROW = (
    studies.update()
    .where(_THE_STUDY)
    .values(length=studies.c.length + sa.bindparam("by"))
    .returning(studies.c.length)
)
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
        grace_period: Seconds that a lease lasts; four intervals by default.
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
        self._now = sa.literal_column(self._database.dialect.now, sa.Double)
        self._has_tables = False
        self._held: set[str] = set()
        self._settled = -math.inf

    def __repr__(self) -> str:
        return f"RDBStorage({self._database.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._database.dialect.in_memory:
            raise TypeError("A SQLite database in memory cannot be copied to another process.")
        return self._copier(patience=self._options[1]), ()

    def create(self, study_name: str, events: Sequence[Event]) -> int:
        bodies, write = [codec.encode(event) for event in events], secrets.randbits(63)

        def start_log(connection: sa.Connection) -> int:
            self._database.dialect.lock_schema(connection)
            if not self._find_tables(connection):
                schema.metadata.create_all(connection)
                connection.execute(schema.formats.insert().values(version=schema.VERSION))
            study = connection.scalar(sa.select(studies.c.id).where(studies.c.name == study_name))
            if study is None:
                new = studies.insert().values(name=study_name, length=len(bodies))
                study = connection.scalar(new.returning(studies.c.id))
                _insert(connection, study, 0, bodies, write)
            elif not connection.scalar(_END_OF_WRITE, {"study": study, "start": 0, "write": write}):
                raise duplicate(study_name)
            return int(study)

        return self._database.run(start_log, settle=True)

    def study_ids(self) -> dict[str, int]:
        def listed(connection: sa.Connection) -> dict[str, int]:
            query = sa.select(studies.c.name, studies.c.id).order_by(studies.c.id)
            return dict(connection.execute(query).all()) if self._find_tables(connection) else {}

        return self._database.run(listed) if self._database.dialect.may_exist() else {}

    def delete(self, study_id: int) -> None:
        def remove(connection: sa.Connection) -> None:
            connection.execute(studies.delete().where(studies.c.id == study_id))
            connection.execute(rows.delete().where(rows.c.study == study_id))

        self._database.run(remove, settle=True)

    def read(self, study_id: int, start: int) -> Iterable[Event]:
        length = self._database.run(lambda c: c.scalar(_LENGTH, {"study": study_id}))
        return self._between(study_id, start, self._checked(length, start))

    def append(self, study_id: int, events: Sequence[Event], start: int) -> Iterable[Event]:
        bodies, write = [codec.encode(event) for event in events], secrets.randbits(63)
        tried = False

        def add(connection: sa.Connection) -> int:
            """Returns the position after the last of the events."""
            nonlocal tried
            if tried:
                # Once the counter is locked, the earlier attempt has either committed or failed.
                connection.execute(_GROW, {"study": study_id, "by": 0}).all()
                own = {"study": study_id, "start": start, "write": write}
                if end := connection.scalar(_END_OF_WRITE, own):
                    return int(end)
            length = connection.scalar(_GROW, {"study": study_id, "by": len(bodies)})
            end, tried = self._checked(length, start + len(bodies)), True
            _insert(connection, study_id, end - len(bodies), bodies, write)
            return end

        end = self._database.run(
            add, settle=isinstance(events[-1], _RESULTS) and self._may_settle()
        )
        if end == start + len(bodies):
            return list(codec.decode(bodies))
        return self._between(study_id, start, end)

    @contextmanager
    def lease(self) -> Iterator[str]:
        self._renew(token := secrets.token_hex(8))
        self._held.add(token)
        try:
            with nullcontext() if self._database.dialect.in_memory else self._kept(token):
                yield token
        finally:
            self._held.remove(token)
            with suppress(StorageInternalError):  # It expires by itself.
                self._release(token)

    def live_leases(self) -> set[str]:
        query = sa.select(leases.c.token).where(leases.c.expires > self._now)
        return self._database.run(lambda connection: set(connection.scalars(query)))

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

    def _may_settle(self) -> bool:
        """Results that pour in need not each be settled, since the end of their lease does it."""
        if self._held and time.monotonic() - self._settled < _SETTLING:
            return False
        self._settled = time.monotonic()
        return True

    def _copier(self, patience: float) -> "partial[RDBStorage]":
        return partial(
            RDBStorage,
            self._database.dialect.url,
            self._options[0],
            heartbeat_interval=self._interval,
            grace_period=self._grace,
            patience=patience,
        )

    def _kept(self, token: str) -> Any:
        beat, release = partial(self._beat, token), partial(self._release, token)
        return heartbeat.beating(beat, release, self._interval)

    def _beat(self, token: str) -> bool:
        with suppress(StorageInternalError):
            self._renew(token, at_most=0)
            return True
        return False

    def _renew(self, token: str, at_most: float = math.inf) -> None:
        def renew(connection: sa.Connection) -> None:
            stale = (leases.c.token == token) | (leases.c.expires < self._now)
            connection.execute(leases.delete().where(stale))
            connection.execute(leases.insert().values(token=token, expires=self._now + self._grace))

        self._database.run(renew, at_most=at_most)

    def _release(self, token: str) -> None:
        release = leases.delete().where(leases.c.token == token)
        if self._database.dialect.may_exist():
            self._database.run(lambda c: c.execute(release), settle=True, at_most=_BRIEFLY)

    def _find_tables(self, connection: sa.Connection) -> bool:
        """Whether the tables exist. Raises if they are of another format."""
        if not self._has_tables and sa.inspect(connection).has_table(schema.formats.name):
            version = connection.scalar(sa.select(schema.formats.c.version))
            if not isinstance(version, int) or version < 1:
                raise self._database.error("is damaged: it does not say which format it has.")
            if version > schema.VERSION:
                raise self._database.error(
                    f"has format {version}, and this Upswing reads up to {schema.VERSION}. "
                    "Upgrade Upswing to open it."
                )
            self._has_tables = True
        return self._has_tables

    def _checked(self, length: int | None, least: int) -> int:
        if length is None:
            raise deleted()
        if length < least:
            raise self._database.error("has lost events that it had. Was it replaced by a backup?")
        return length

    def _between(self, study_id: int, start: int, stop: int) -> Iterator[Event]:
        for first in range(start, stop, _PAGE):
            yield from self._page(study_id, first, min(first + _PAGE, stop))

    def _page(self, study_id: int, start: int, stop: int) -> Iterator[Event]:
        span = {"study": study_id, "start": start, "stop": stop}
        page = self._database.run(lambda connection: connection.execute(_RANGE, span).all())
        sound = [body for body, checksum in page if _checksum(body) == checksum]
        if len(sound) < stop - start:
            self.read(study_id, 0)  # Raises if the study has just been deleted.
            raise self._database.error(
                f"is damaged: of the study's events {start} to {stop - 1}, "
                f"{stop - start - len(sound)} are missing or altered. Restore it from a backup."
            )
        return codec.decode(sound)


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
