"""Where a page's studies come from: a database, or a campaign's table. Both are only read."""

from collections.abc import Callable, Hashable
from itertools import islice
from pathlib import Path
from typing import Protocol

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError, StorageInternalError, UpswingError
from upswing.report.feed import Feed
from upswing.storages import RDBStorage
from upswing.study import Snapshot, load_study

TROUBLES = (UpswingError, OSError, ValueError, KeyError)
"""What reading may raise while a file is half edited, or a database is away."""


class NotYet(CampaignError):
    """The study is not there, though a run may be about to make it."""


class Reader(Protocol):
    """Some studies, as they are now. One thread at a time may use it."""

    @property
    def title(self) -> str:
        """Its name, which holds no password."""

    def names(self) -> list[str]: ...

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        """A study, and its origin: while that is equal, a later snapshot continues an earlier one.

        With no name, it is the only study.
        """


class TableReader:
    """A campaign file and its table, which are read again when either is saved."""

    def __init__(self, campaign: Path, table: Path, sheet: str | None) -> None:
        self.title = table.name.encode(errors="replace").decode()  # It goes into a URL.
        self._files, self._sheet = (campaign, table), sheet
        self._latest: tuple[Snapshot, Hashable] | None = None

    def names(self) -> list[str]:
        return [self.title]

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        origin = tuple(map(_stamp, self._files))
        if self._latest is None or self._latest[1] != origin:
            campaign = Campaign.load(self._files[0])
            study = campaign.study(campaign.table(self._files[1], sheet=self._sheet))
            study.study_name = self.title
            self._latest = study.snapshot(), origin
        return self._latest


class DatabaseReader:
    """The studies of a database. It notices one that is made anew, or restored from a backup.

    Args:
        connect: Gives the database, which need not exist yet.
        campaign: A campaign file that says what is allowed now, even if no run has seen that.
        only: The one study to offer.
    """

    def __init__(
        self, connect: Callable[[], RDBStorage], campaign: Path | None, only: str | None
    ) -> None:
        from sqlalchemy import make_url

        self._connect, self._campaign, self._only = connect, campaign, only
        self._storage, self._default = connect(), only
        url = make_url(self._storage.url)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.title = self._file.name if self._file else url.database or "PostgreSQL"
        self._inode = self._present_inode()
        self._followed: dict[tuple[str, int], _Followed] = {}
        """By the study's name and id."""
        self._loaded: tuple[Campaign, Hashable] | None = None
        """The campaign, with its file's stamp."""

    def names(self) -> list[str]:
        return [name for name in self._ids() if self._only in (None, name)]

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        ids, name = self._ids(), name or self._default
        with self._storage.impatient():
            if not ids or (name and name not in ids):
                self._storage.check_not_optunas(name)
                which = f" {name!r}" if name else ""
                others = f", only {[*ids][:20]}" if ids else ""
                raise NotYet(f"{self.title} has no study{which}{others}.")
            name = name or self._only_one(ids)
            key = name, ids[name]
            if key not in self._followed or not self._followed[key].catch_up():
                self._followed[key] = _Followed(self._storage, *key)
        followed, stamp = self._followed[key], self._campaign and _stamp(self._campaign)
        origin, shown = (followed.identity, stamp), followed.shown
        if shown is None or (shown[0].cursor, shown[1]) != (followed.snapshot.cursor, origin):
            shown = followed.shown = self._as_declared(followed.snapshot, stamp), origin
        return shown

    def _only_one(self, ids: dict[str, int]) -> str:
        """The only study's name. Another may join it, which must not make the choice ambiguous."""
        if len(ids) > 1:
            raise CampaignError(f"{self.title} has several studies. Give --study: {[*ids][:20]}.")
        (self._default,) = ids
        return self._default

    def _ids(self) -> dict[str, int]:
        if (inode := self._present_inode()) != self._inode:
            self._storage, self._inode = self._connect(), inode
            self._followed, self._default = {}, self._only
        with self._storage.impatient():
            ids = self._storage.study_ids()
        self._followed = {key: each for key, each in self._followed.items() if key in ids.items()}
        return ids

    def _present_inode(self) -> int | None:
        return self._file.stat().st_ino if self._file and self._file.exists() else None

    def _as_declared(self, study: Snapshot, stamp: Hashable) -> Snapshot:
        """The study within the ranges and constraints of the campaign file, if there is one."""
        if self._campaign is None or not stamp:
            return study
        if self._loaded is None or self._loaded[1] != stamp:
            self._loaded = Campaign.load(self._campaign), stamp
        campaign, history = self._loaded[0], study.history
        declared = campaign.space, tuple(campaign.config.parameter_constraints)
        is_unchanged = declared == (history.space, history.parameter_constraints)
        return study if is_unchanged else study.within(*declared)


class _Followed:
    """A stored study. Another log may take its name and id, as when the tables are made anew."""

    def __init__(self, storage: RDBStorage, name: str, study_id: int) -> None:
        self.identity = object()
        self.shown: tuple[Snapshot, Hashable] | None = None
        """What `DatabaseReader.read` last gave."""
        self._storage, self._id = storage, study_id
        self._study = load_study(study_name=name, storage=storage)
        self._take_snapshot()

    def catch_up(self) -> bool:
        """Take a new snapshot if the log has grown. False if another log has taken its place."""
        try:
            events = self._events_from(self.snapshot)
        except StorageInternalError:  # It is shorter, or else loading it anew gives the cause.
            return False
        if events[:1] != self._last_seen:
            return False
        if events[1:]:
            self._take_snapshot()
        return True

    def _take_snapshot(self) -> None:
        snapshot = self._study.snapshot()
        self.snapshot, self._last_seen = snapshot, self._events_from(snapshot)[:1]

    def _events_from(self, snapshot: Snapshot) -> list[str]:
        """The event at a snapshot's cursor and the next. As text, as NaN is not equal to itself."""
        return list(map(repr, islice(self._storage.read(self._id, snapshot.cursor - 1), 2)))


def follow(reader: Reader, name: str | None, feed: Feed) -> str | None:
    """Bring a feed's rows up to date. If that fails it keeps them, and the cause is returned."""
    problem = None
    try:
        feed.take(*reader.read(name))
    except TROUBLES as error:
        problem = cause_of(error)
    feed.set("problem", problem)
    return problem


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{Path(error.filename).name}: {error.strerror}"
    return str(error.args[0] if isinstance(error, KeyError) else error)


def _stamp(path: Path) -> Hashable:
    """What changes when a file is saved. It is False if there is no such file."""
    return path.exists() and ((status := path.stat()).st_mtime_ns, status.st_size, status.st_ino)
