"""Where a page's studies come from: a database, or a campaign's table. Both are only read."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Protocol

from upswing.campaign import Campaign
from upswing.campaign.remarks import RowName
from upswing.campaign.sheets import is_blank, unescape_formula
from upswing.campaign.table import Table
from upswing.exceptions import CampaignError, StorageInternalError, UpswingError
from upswing.report.feed import Feed
from upswing.report.remarks import REMARKS, collected_remarks
from upswing.storages import RDBStorage
from upswing.study import Snapshot, load_study

TROUBLES = (UpswingError, OSError, ValueError, KeyError)
"""What reading may raise while a file is half edited, or a database is away."""


_judged = lru_cache(maxsize=8)(Campaign.judged)
"""Judging copies a study, and a page asks for the same one again and again."""


class NotYet(CampaignError):
    """The study is not there, though a run may be about to make it."""


class Reader(Protocol):
    """Some studies, as they are now. One thread at a time may use it."""

    @property
    def title(self) -> str:
        """Its name, which holds no password."""

    def names(self) -> list[str]:
        """The names of the studies."""

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        """A study, and its origin: while that is equal, a later snapshot continues an earlier one.

        With no name, it is the only study.
        """


class TableReader:
    """A campaign file and its table, which are read again when either is saved.

    Args:
        load: Reads the campaign file.
    """

    def __init__(
        self,
        campaign: Path,
        table: Path,
        sheet: list[str] | None,
        load: Callable[[Path], Campaign] = Campaign.load,
    ) -> None:
        self.title = table.name.encode(errors="replace").decode()  # It goes into a URL.
        self._campaign = campaign
        self._table = table
        self._sheet = sheet
        self._load = load
        self._latest: tuple[Snapshot, Hashable] | None = None

    def names(self) -> list[str]:
        return [self.title]

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        origin = stamp_of(self._campaign), stamp_of(self._table)
        if self._latest is None or self._latest[1] != origin:
            campaign = self._load(self._campaign)
            with collected_remarks() as remarks:
                table = campaign.table(self._table, sheet=self._sheet)
                study = campaign.study(table, review=True)
            study.study_name = self.title
            study.set_system_attr(REMARKS, remarks)
            snapshot = study.snapshot()
            _add_other_cells(snapshot, table)
            self._latest = snapshot, origin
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

        self._connect = connect
        self._campaign = campaign
        self._only = only
        self._default = only
        self._storage = connect()
        url = make_url(self._storage.url)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.title = self._file.name if self._file else url.database or "PostgreSQL"
        self._inode = self._present_inode()
        self._followed: dict[tuple[str, int], _Followed] = {}
        """By the study's name and id."""

    def names(self) -> list[str]:
        return [name for name in self._ids() if self._only in (None, name)]

    def read(self, name: str | None) -> tuple[Snapshot, Hashable]:
        ids = self._ids()
        name = name or self._default
        with self._storage.impatient():
            if not ids or (name and name not in ids):
                self._storage.check_not_optunas(name)
                which = f" {name!r}" if name else ""
                others = f", only {[*ids][:20]}" if ids else ""
                raise NotYet(f"{self.title} has no study{which}{others}.")
            if not name:
                if len(ids) > 1:
                    several = f"{self.title} has several studies."
                    raise CampaignError(f"{several} Give --study: {[*ids][:20]}.")
                # Another study may join it, which must not make the choice ambiguous.
                [name] = ids
                self._default = name
            key = name, ids[name]
            if key not in self._followed or not self._followed[key].catch_up():
                self._followed[key] = _Followed(self._storage, *key)
        followed = self._followed[key]
        stamp = self._campaign and stamp_of(self._campaign)
        if self._campaign and stamp:
            return _judged(_loaded(self._campaign, stamp), followed.snapshot), (followed, stamp)
        return followed.snapshot, followed

    def _ids(self) -> dict[str, int]:
        """The id of each study. If another file has taken the database's place, it starts anew."""
        inode = self._present_inode()
        if inode != self._inode:
            self._storage = self._connect()
            self._inode = inode
            self._followed = {}
            self._default = self._only
        with self._storage.impatient():
            ids = self._storage.study_ids()
        self._followed = {key: each for key, each in self._followed.items() if key in ids.items()}
        return ids

    def _present_inode(self) -> int | None:
        return self._file.stat().st_ino if self._file and self._file.exists() else None


class _Followed:
    """A stored study. Another log may take its name and id, as when the tables are made anew."""

    def __init__(self, storage: RDBStorage, name: str, study_id: int) -> None:
        self._storage = storage
        self._id = study_id
        self._study = load_study(study_name=name, storage=storage)
        self._take_snapshot()

    def catch_up(self) -> bool:
        """Take a new snapshot if the log has grown, or a worker has gone silent.

        It is False if another log has taken this one's place.
        """
        try:
            events = self._events_from(self.snapshot)
        except StorageInternalError:  # It is shorter, or else loading it anew gives the cause.
            return False
        if events[:1] != self._last_seen:
            return False
        leases = self.snapshot.history.roster.leases.values()
        if events[1:] or self._storage.silent_leases(set(leases)):
            self._take_snapshot()
        return True

    def _take_snapshot(self) -> None:
        snapshot = self._study.snapshot()
        self._last_seen = self._events_from(snapshot)[:1]
        self.snapshot = snapshot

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
    """One of the `TROUBLES`, in words."""
    if isinstance(error, OSError) and error.filename:
        return f"{Path(error.filename).name}: {error.strerror}"
    return str(error.args[0] if isinstance(error, KeyError) else error)


def _add_other_cells(study: Snapshot, table: Table) -> None:
    """Give each trial the cells of its row that are not the campaign's, such as a note."""
    rows = {part.name_of(row): (part, row) for part in table.parts for row in part.rows}
    for trial in study.history.trials:
        if "row" in trial.user_attrs:
            part, row = rows[RowName.of(trial)]
            for name, cell in part.other_cells(row).items():
                if not is_blank(cell):
                    shown = unescape_formula(cell) if isinstance(cell, str) else cell
                    is_taken = name in trial.user_attrs or name in ("sheet", "doubted")
                    trial.user_attrs[f"{name} (column)" if is_taken else name] = shown


@lru_cache(maxsize=1)
def _loaded(campaign: Path, stamp: Hashable) -> Campaign:
    """A campaign file, which is read again only when it has another stamp."""
    return Campaign.load(campaign)


def stamp_of(path: Path) -> Hashable:
    """What changes when a file is saved. It is None if there is no such file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino
