"""A shelf of studies: the feed of each, and that of their list. A server answers pages from it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from upswing.campaign.records import as_written
from upswing.report.contents import Contents, Json, cell, description
from upswing.report.feed import Feed
from upswing.report.page import as_json
from upswing.report.readers import TROUBLES, Reader, cause_of, follow
from upswing.study import Snapshot

_LISTING = 0.3
"""Seconds for which one request for the list loads further studies."""


class Shelf:
    """A reader's studies, which are read only when a page asks. One thread at a time may use it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._list = Feed(reader.title, is_local=True)
        self._feeds: dict[str, Feed] = {}
        self._entries: dict[str, _Entry] = {}

    def update(self, query: Mapping[str, str]) -> str:
        """What a page lacks since its version, or everything if that is not one of this feed's."""
        name = query.get("study")
        if name is None:
            self._list_studies()
            feed = self._list
        else:
            feed = self._feed(name)
            follow(self._reader, name, feed)
        since = query.get("since", "")
        is_known = query.get("feed") == feed.name and since.isdecimal() and len(since) < 19
        if is_known:  # A page that is still opening needs the processor for itself.
            feed.fit()
        return as_json(feed.since(int(since) if is_known else 0))

    def _feed(self, name: str) -> Feed:
        if name not in self._feeds:
            self._feeds[name] = Feed(name, is_local=True)
        return self._feeds[name]

    def names(self) -> list[str]:
        """The studies or, while the reader cannot be read, those that it had."""
        try:
            names = self._reader.names()
        except TROUBLES as error:
            self._list.set("problem", cause_of(error))
            return list(self._entries)
        self._list.set("problem", None)
        self._entries = {name: self._entries.get(name) or _Entry() for name in names}
        return names

    def _list_studies(self) -> None:
        """Refresh the list. The stalest studies are read first, so a large database fills in."""
        names = self.names()
        deadline = time.monotonic() + _LISTING
        for name in sorted(names, key=lambda name: self._entries[name].read):
            self._entries[name].refresh(self._reader, name)
            if time.monotonic() > deadline:
                break
        self._list.set("studies", [{"name": name} | self._entries[name].shown for name in names])


@dataclass
class _Entry:
    """What the list says of one study."""

    shown: Json = field(default_factory=dict)
    study: Snapshot | None = None
    read: float = 0.0

    def refresh(self, reader: Reader, name: str) -> None:
        self.read = time.monotonic()
        try:
            study = reader.read(name)[0]
        except TROUBLES as error:
            self.study = None
            self.shown["problem"] = cause_of(error)
            return
        if study is not self.study:
            self.study = study
            self.shown = _summary(study)


def _summary(study: Snapshot) -> Json:
    """A study's goals, its trials by state, how well it has done, and when it was last active."""
    best = study.pareto_front(reachable=True)
    headline: tuple[float | str, str] | None = None
    if best and len(study.objectives) == 1:
        headline = cell(as_written(best[0].measurements[study.objectives[0].name])), "best so far"
    elif best:
        headline = len(best), "on the Pareto front" if study.objectives else "within every limit"
    times = [trial.finished or trial.started for trial in study.history.trials[-100:]]
    return {
        "results": list(map(description, study.history.problem.metrics)),
        "counts": Contents(study, is_local=True).totals()["counts"],
        "headline": headline,
        "active": max((each.timestamp() for each in times if each), default=None),
    }
