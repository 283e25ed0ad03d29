"""`RDBStorage`, which keeps event logs in SQLite or PostgreSQL."""

import math
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from upswing.exceptions import StorageInternalError
from upswing.history.checkpoints import default_root
from upswing.history.events import Event, TrialAdded, TrialCorrected, TrialFinished
from upswing.storages.base import BaseStorage, deleted, duplicate
from upswing.storages.sql import codec, distributions, heartbeat, leases, schema
from upswing.storages.sql.database import Database, Result
from upswing.storages.sql.dialects import dialect_of
from upswing.storages.sql.migration import OlderFormats
from upswing.storages.sql.schema import logs

_PAGE = 2000
"""Events read at once, which bounds the memory."""
_BETWEEN_CHECKPOINTS = 0.25
"""Seconds."""
_BRIEFLY = 2.0
"""Seconds to wait for what does not matter much."""
_RESULTS = (TrialFinished, TrialAdded, TrialCorrected)

_THE_STUDY = logs.c.id == sa.bindparam("study")
_LENGTH = sa.select(logs.c.length).where(_THE_STUDY)
_GROW = logs.update().where(_THE_STUDY).values(length=logs.c.length + sa.bindparam("by"))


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
        self._engine_kwargs = dict(engine_kwargs or {})
        self._patience = patience
        self._database = Database(dialect_of(url), self._engine_kwargs, patience)
        self._older = OlderFormats(self._database)
        file = self._database.dialect.file()
        self._checkpoint_root = default_root() if file is None else Path(f"{file}-checkpoints")
        self._held: set[str] = set()
        self._checkpointed = -math.inf
        self._definitions: dict[int, distributions.Definitions] = {}
        """What has been read from each log, and so need not be written to it again."""

    def __repr__(self) -> str:
        return f"RDBStorage({self._database.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._database.dialect.in_memory:
            raise TypeError("A SQLite database in memory cannot be copied to another process.")
        copy = partial(
            RDBStorage,
            heartbeat_interval=self._interval,
            grace_period=self._grace,
            patience=self._patience,
        )
        return copy, (self._database.dialect.url, self._engine_kwargs)

    def create(self, study_name: str, events: Sequence[Event]) -> int:
        bodies = codec.encode(events, {})
        write = secrets.randbits(63)
        named = sa.select(logs.c.id).filter_by(name=study_name)

        def start_log(connection: sa.Connection) -> int:
            self._database.dialect.lock_schema(connection)
            study = connection.scalar(named)
            if study is None:
                connection.execute(logs.insert().values(name=study_name, length=len(bodies)))
                study = connection.execute(named).scalar_one()
                schema.insert(connection, study, 0, bodies, write)
            elif not _end_of_write(connection, study, 0, write):
                raise duplicate(study_name)
            return int(study)

        return self._write(start_log, checkpoint=True)

    def study_ids(self) -> dict[str, int]:
        if not self._database.dialect.may_exist():
            return {}
        if (older := self._older.study_ids()) is not None:
            return older
        query = sa.select(logs.c.name, logs.c.id).order_by(logs.c.id)
        return self._database.run(lambda connection: dict(connection.execute(query).all()))

    def delete(self, study_id: int) -> None:
        def remove(connection: sa.Connection) -> None:
            connection.execute(logs.delete().filter_by(id=study_id))
            connection.execute(schema.events.delete().filter_by(study=study_id))

        self._write(remove, checkpoint=True)

    def read(self, study_id: int, start: int) -> Iterable[Event]:
        if (older := self._older.log(study_id)) is not None:
            return older[start : self._checked(len(older), start)]
        length = self._database.run(lambda c: c.scalar(_LENGTH, {"study": study_id}))
        return self._between(study_id, start, self._checked(length, start))

    def append(self, study_id: int, events: Sequence[Event], start: int) -> Iterable[Event]:
        bodies = codec.encode(events, self._definitions.get(study_id, {}))
        write = secrets.randbits(63)
        study = {"study": study_id}
        has_tried = False

        def add(connection: sa.Connection) -> int:
            """Returns the position after the last of the events."""
            nonlocal has_tried
            if has_tried:
                # Once the counter is locked, the earlier attempt has either committed or failed.
                connection.execute(_GROW, study | {"by": 0})
                if end := _end_of_write(connection, study_id, start, write):
                    return end
            # SQLite before 3.35 has no RETURNING.
            connection.execute(_GROW, study | {"by": len(bodies)})
            end = self._checked(connection.scalar(_LENGTH, study), start + len(bodies))
            has_tried = True
            schema.insert(connection, study_id, end - len(bodies), bodies, write)
            return end

        end = self._write(add, isinstance(events[-1], _RESULTS) and self._is_checkpoint_due())
        if end == start + len(bodies):
            return self._decoded(study_id, start, bodies)
        return self._between(study_id, start, end)

    @contextmanager
    def lease(self, on_death: Callable[[str], None] | None = None) -> Iterator[str]:
        token = secrets.token_hex(8)
        self._renew(token)
        self._held.add(token)
        beat = partial(self._beat, token)
        bury = partial(self._bury, token, on_death)
        is_shared = not self._database.dialect.in_memory
        try:
            with heartbeat.beating(beat, bury, self._interval) if is_shared else nullcontext():
                yield token
        finally:
            self._held.remove(token)
            self._release(token)

    def dead_leases(self, tokens: Collection[str]) -> set[str]:
        self._older.migrate()
        return leases.dead(self._database, set(tokens) - self._held)

    def silent_leases(self, tokens: Collection[str]) -> set[str]:
        others = set(tokens) - self._held
        if not others or self._older.study_ids() is not None:
            return set()
        return leases.silent(self._database, others)

    def checkpoint_root(self) -> Path:
        return self._checkpoint_root

    @contextmanager
    def impatient(self) -> Iterator[None]:
        self._database.patience = min(self._patience, _BRIEFLY)
        try:
            yield
        finally:
            self._database.patience = self._patience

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

    def _bury(self, token: str, on_death: Callable[[str], None] | None) -> None:
        """What the heartbeat process does for a worker that was killed."""
        self._release(token)
        if on_death is not None and self._database.dialect.may_exist():
            on_death(token)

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
        self._older.migrate(at_most)
        return self._database.run(work, write=True, checkpoint=checkpoint, at_most=at_most)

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
                return codec.decode(bodies)
            # The reader has skipped the part of the log that holds some descriptors.
            for first in range(0, start, _PAGE):
                codec.decode(self._page(study_id, first, min(first + _PAGE, start)))
            return codec.decode(bodies)

    def _page(self, study_id: int, start: int, stop: int) -> list[str]:
        bodies = self._database.run(lambda c: schema.sound_bodies(c, study_id, start, stop))
        if len(bodies) < stop - start:
            self.read(study_id, 0)  # Raises if the study has just been deleted.
            raise schema.damaged(self._database, start, stop, len(bodies))
        return bodies


def _end_of_write(connection: sa.Connection, study: int, start: int, write: int) -> int | None:
    """The position after the events of this write, if it was committed."""
    position = schema.events.c.position
    query = sa.select(sa.func.max(position) + 1).filter_by(study=study, write=write)
    end: int | None = connection.scalar(query.where(position >= start))
    return end
