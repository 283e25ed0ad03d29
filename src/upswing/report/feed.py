"""A feed of a study's changes, from which any number of open pages keep themselves current."""

import itertools
import secrets
import threading
import time
from collections.abc import Hashable
from typing import Any

from upswing.report.contents import Contents, Json
from upswing.report.findings import findings
from upswing.study import Snapshot

_REST = 9
"""The models rest this many times as long as they took, to leave the processor to the trials."""


class Feed:
    """The page's data in parts and rows, each with the version at which it last changed.

    One thread at a time may use it. The models are fitted in a thread of their own, so that a new
    trial never waits for them.
    """

    def __init__(self, title: str, name: str | None = None) -> None:
        self.name = secrets.token_hex(8) if name is None else name
        """Tells its versions from those of an earlier process."""
        self.version = 0
        self._parts: dict[str, tuple[int, Any]] = {}
        self._rows: list[Json] = []
        self._changes: dict[int, int] = {}
        """The version of each row, in rising order."""
        self._contents: Contents | None = None
        self._origin: Hashable = None
        self._fitting: _Fitting | None = None
        self._fitted: Contents | None = None
        self._took, self._rest_until = 0.0, 0.0
        self.set("title", title)

    def set(self, part: str, value: Any) -> None:
        if part not in self._parts or self._parts[part][1] != value:
            self.version += 1
            self._parts[part] = self.version, value

    def take(self, study: Snapshot, origin: Hashable = None) -> None:
        """Bring the rows up to date. A snapshot of the same origin continues the one before."""
        old = self._contents if origin == self._origin else None
        if old is not None and old.study.cursor == study.cursor:
            return
        new, trials = Contents(study), study.history.trials
        if self._contents is not None and self._contents.results != new.results:
            self.set("model", None)
        is_continued = old is not None and old.row_format == new.row_format
        numbers = range(len(trials))
        changed = study.history.changed_since(old.study.cursor) if old and is_continued else numbers
        may_rank_anew = not (
            old and is_continued and old.study.history.space == study.history.space
        ) or any(trials[number].state.is_finished() for number in changed)
        if may_rank_anew:
            self.set("standing", new.standing())
        best = set(self._parts["standing"][1]["best"][:1])
        del self._rows[len(trials) :]
        for number in changed:
            self._put(number, new.row(trials[number], number in best))
        if may_rank_anew:
            self.set("scales", new.scales(self._rows))
        self.set("curveScales", new.curve_scales(self._rows))
        self.set("title", study.study_name)
        self.set("layout", new.layout())
        self.set("totals", new.totals())
        self._contents, self._origin = new, origin

    def fit(self, wait: bool = False) -> None:
        """Take what the models have found, and start them again if they are behind and rested."""
        self._collect(wait)
        is_due = self._fitting is None and (wait or time.monotonic() >= self._rest_until)
        if is_due and self._contents is not None and self._fitted is not self._contents:
            (fitting := _Fitting(self._contents)).start()
            self._fitted, self._fitting = self._contents, fitting
            self._collect(wait)

    def since(self, version: int = 0) -> Json:
        """What a page of this version lacks. From 0, that is everything."""
        latest = itertools.takewhile(
            lambda item: item[1] > version, reversed(self._changes.items())
        )
        return {
            "feed": self.name,
            "since": version,
            "version": self.version,
            "parts": {part: value for part, (at, value) in self._parts.items() if at > version},
            "count": len(self._rows),
            "rows": [self._rows[number] for number, _ in latest if number < len(self._rows)],
        }

    def _put(self, number: int, row: Json) -> None:
        if self._rows[number : number + 1] != [row]:
            self._rows[number : number + 1] = [row]
            self.version += 1
            self._changes.pop(number, None)
            self._changes[number] = self.version

    def _collect(self, wait: bool) -> None:
        if (fitting := self._fitting) is None:
            return
        fitting.join(None if wait else 0)
        if not fitting.is_alive():
            if self._contents and fitting.contents.results == self._contents.results:
                self.set("model", fitting.found)
            # One slow fit may only have been compiling.
            self._rest_until = fitting.ended + _REST * min(fitting.took, self._took)
            self._fitting, self._took = None, fitting.took


class _Fitting(threading.Thread):
    """Works out the `findings` of one moment."""

    def __init__(self, contents: Contents) -> None:
        super().__init__(daemon=True)
        self.contents = contents
        self.found: Json = {"error": "An error ended the fit. Its traceback has been printed."}
        self.took = self.ended = 0.0

    def run(self) -> None:
        try:
            self.found = findings(self.contents)
        finally:
            self.took, self.ended = time.thread_time(), time.monotonic()
