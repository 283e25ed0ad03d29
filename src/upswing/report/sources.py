"""Where a page's studies come from: a database, or a campaign's table. Both are only read."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError, UpswingError
from upswing.report.feed import Feed
from upswing.storages import RDBStorage
from upswing.study import Snapshot, Study, load_study

TROUBLES = (UpswingError, OSError, ValueError, KeyError)
"""What reading may raise while a file is half edited, or a database is away."""


class NotYet(CampaignError):
    """The study is not there, though a run may be about to make it."""


class Source(Protocol):
    """Some studies, as they are now. One thread at a time may use it."""

    @property
    def title(self) -> str:
        """Its name, which holds no password."""

    def names(self) -> list[str]: ...

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        """A study, and its origin: while that is equal, a later snapshot continues an earlier one.

        With no name, it is the only study.
        """


class TableSource:
    """A campaign file and its table, which are read again when either is saved."""

    def __init__(self, campaign: Path, table: Path, sheet: str | None) -> None:
        self.title = table.name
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


class DatabaseSource:
    """The studies of a database. It notices a file or a study that is deleted and made anew.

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
        self._inode, self._opened = self._present_inode(), 0
        self._studies: dict[int, Study] = {}
        self._latest: dict[int, tuple[Snapshot, Hashable]] = {}

    def names(self) -> list[str]:
        return [name for name in self._ids() if self._only in (None, name)]

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        ids, name = self._ids(), name or self._default
        with self._storage.impatient():
            if not (name in ids if name else ids):
                self._storage.check_not_optunas(name)
                which, others = f" {name!r}" if name else "", f", only {[*ids][:20]}" * bool(ids)
                raise NotYet(f"{self.title} has no study{which}{others}.")
            key = ids[name or next(iter(ids))]
            if key not in self._studies:
                self._studies[key] = load_study(study_name=name, storage=self._storage)
            snapshot = self._studies[key].snapshot()
        if name is None:  # Another study may join it, which must not make the choice ambiguous.
            self._default = snapshot.study_name
        origin = self._opened, key, self._campaign and _stamp(self._campaign)
        old, old_origin = self._latest.get(key, (snapshot, None))
        if (old.cursor, old_origin) != (snapshot.cursor, origin):
            self._latest[key] = self._as_declared(snapshot), origin
        return self._latest[key]

    def _ids(self) -> dict[str, int]:
        if (inode := self._present_inode()) != self._inode:
            self._storage, self._inode, self._opened = self._connect(), inode, self._opened + 1
            self._studies, self._latest, self._default = {}, {}, self._only
        with self._storage.impatient():
            return self._storage.study_ids()

    def _present_inode(self) -> int | None:
        return self._file.stat().st_ino if self._file and self._file.exists() else None

    def _as_declared(self, study: Snapshot) -> Snapshot:
        if self._campaign is None or not self._campaign.exists():
            return study
        campaign, history = Campaign.load(self._campaign), study.history
        declared = campaign.space, tuple(campaign.config.parameter_constraints)
        is_unchanged = declared == (history.space, history.parameter_constraints)
        return study if is_unchanged else study.within(*declared)


def follow(source: Source, name: str | None, feed: Feed) -> str | None:
    """Bring a feed's rows up to date. If that fails it keeps them, and the cause is returned."""
    problem = None
    try:
        feed.take(*source.read(name))
    except TROUBLES as error:
        problem = cause_of(error)
    feed.set("problem", problem)
    return problem


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{Path(error.filename).name}: {error.strerror}"
    return str(error.args[0] if isinstance(error, KeyError) else error)


def _stamp(path: Path) -> Hashable:
    """What changes when a file is saved."""
    return path.exists() and ((status := path.stat()).st_mtime_ns, status.st_size, status.st_ino)
