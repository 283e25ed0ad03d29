"""A feed of a study's changes, from which any number of open pages keep themselves current."""

import itertools
import secrets
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from upswing.report.contents import LATEST_CURVES, Contents, Json, Row
from upswing.report.figures import figures
from upswing.report.findings import findings
from upswing.report.redaction import without_paths
from upswing.study import Snapshot

REST = 9
"""Slow work rests this many times as long as it took, to leave the processor to the trials."""
_MOST_PATCHES = 100


class Feed:
    """The page's data in parts and rows, each with the version at which it last changed.

    One thread at a time may use it. The models are fitted in a thread of their own, so that a new
    trial never waits for them.

    Args:
        is_local: The page stays on this machine, so it may show source code and paths.
    """

    def __init__(self, title: str, name: str | None = None, is_local: bool = False) -> None:
        self._is_local = is_local
        self.name = secrets.token_hex(8) if name is None else name
        """Tells its versions from those of an earlier process."""
        self.version = 0
        self._parts: dict[str, tuple[int, Any]] = {}
        self._rows: list[Row] = []
        self._changes: dict[int, int] = {}
        """The version of each row, in rising order."""
        self._patches: deque[tuple[int, int, list[Any]]] = deque(maxlen=_MOST_PATCHES)
        """The latest changes to the figures, each with the versions that it leads from and to."""
        self._contents: Contents | None = None
        self._origin: Hashable = None
        self._fitting: _Fitting | None = None
        self._fitted: Contents | None = None
        self._took = 0.0
        """How long the last fit took."""
        self._rest_until = 0.0
        self.set("title", title)

    def set(self, part: str, value: Any) -> None:
        """Give a part its value, and a new version if that has changed."""
        if not self._is_local:
            value = without_paths(value)
        if part not in self._parts or self._parts[part][1] != value:
            self.version += 1
            self._parts[part] = self.version, value

    def take(self, study: Snapshot, origin: Hashable = None) -> None:
        """Bring the rows up to date. A snapshot of the same origin continues the one before."""
        old = self._contents if origin == self._origin else None
        if old is not None and _moment(old.study) == _moment(study):
            return
        new = Contents(study, self._is_local)
        trials = study.history.trials
        if old is None:  # Its file has been saved, so the models are wanted at once.
            self._rest_until = 0.0
        elif old.row_format != new.row_format:
            old = None
        if old is None and self._contents is not None and not new.extends(self._contents):
            self.set("model", None)
        former = self._parts["standing"][1]["best"] if old else []
        standing = new.standing()
        self.set("standing", standing)
        best = standing["best"][:1]
        del self._rows[len(trials) :]
        outdated = self._outdated(old, new) if old else range(len(trials))
        for number in sorted({*outdated, *former[:1], *best}):  # The best keeps its whole curve.
            self._put(number, new.row(trials[number], number in best))
        self.set("title", study.study_name)
        self.set("layout", new.layout())
        self.set("totals", new.totals())
        self._contents = new
        self._origin = origin
        self._draw(new)

    def fit(self, wait: bool = False) -> None:
        """Take what the models have found, and start them again if they are behind and rested."""
        self._collect(wait)
        is_due = self._fitting is None and (wait or time.monotonic() >= self._rest_until)
        if is_due and self._contents is not None and self._fitted is not self._contents:
            self._fitted = self._contents
            self._fitting = _Fitting(self._contents)
            self._fitting.start()
            self._collect(wait)

    def since(self, version: int = 0) -> Json:
        """What a page of this version lacks. From 0, that is everything."""
        latest = itertools.takewhile(
            lambda item: item[1] > version, reversed(self._changes.items())
        )
        parts = {part: value for part, (at, value) in self._parts.items() if at > version}
        patches = []
        if self._patches and self._patches[0][0] <= version:
            parts.pop("figures", None)
            patches = [[to, edits] for _, to, edits in self._patches if to > version]
        return {
            "feed": self.name,
            "since": version,
            "version": self.version,
            "parts": parts,
            "patches": patches,
            "count": len(self._rows),
            "rows": [self._rows[number] for number, _ in latest if number < len(self._rows)],
        }

    def _draw(self, contents: Contents) -> None:
        """Bring the figures up to date. They grow with the study, so a page gets just the edits."""
        model = self._parts.get("model", (0, None))[1] or {}
        before = self._parts.get("figures")
        self.set("figures", figures(contents.study, self._rows, model.get("ends")))
        version, new = self._parts["figures"]
        if before and version > before[0]:
            self._patches.append((before[0], version, list(_edits(before[1], new, []))))

    def _outdated(self, old: Contents, new: Contents) -> Iterable[int]:
        """The trials that have changed, and those whose curves may now be thinned further."""
        yield from new.history.changed_since(old.study.cursor)
        yield from (number for number in _moment(old.study)[1] if number < len(new.history.trials))
        first = max(len(old.history.trials) - LATEST_CURVES, 0)
        yield from range(first, len(new.history.trials) - LATEST_CURVES)
        most = new.older_reports
        if most != old.older_reports:
            curved = (row for row in self._rows if "curve" in row)
            yield from (row["number"] for row in curved if row["curve"]["count"] > most)

    def _put(self, number: int, row: Row) -> None:
        """Replace or append a row, unless it is as it was."""
        if self._rows[number : number + 1] != [row]:
            self._rows[number : number + 1] = [row]
            self.version += 1
            self._changes.pop(number, None)
            self._changes[number] = self.version

    def _collect(self, wait: bool) -> None:
        """Take the findings of a fit that has ended."""
        fitting = self._fitting
        if fitting is None:
            return
        fitting.join(None if wait else 0)
        if not fitting.is_alive():
            if self._contents and self._contents.extends(fitting.contents):
                self.set("model", fitting.found)
                self._draw(self._contents)
                # One slow fit may only have been compiling.
                self._rest_until = fitting.ended + REST * min(fitting.took, self._took)
            self._fitting = None
            self._took = fitting.took


def _moment(study: Snapshot) -> tuple[int, list[int]]:
    """Its place in the log, and the trials that it shows as lapsed though the log does not yet."""
    return study.cursor, study.history.changed_since(study.cursor)


def _edits(old: Any, new: Any, path: list[str]) -> Iterator[list[Any]]:
    """What turns one value into another: at each path a value, nothing, or a list's new tail."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from ([[*path, key]] for key in old if key not in new)
        for key, value in new.items():
            yield from _edits(old.get(key), value, [*path, key])
    elif isinstance(old, list) and isinstance(new, list):
        differing = (k for k, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
        start = len(old) if new[: len(old)] == old else next(differing, len(new))
        yield [path, new[start:], start]
    else:
        yield [path, new]


class _Fitting(threading.Thread):
    """Works out the `findings` of one moment."""

    def __init__(self, contents: Contents) -> None:
        super().__init__(daemon=True)
        self.contents = contents
        self.found: Json = {"error": "An error ended the fit. Its traceback has been printed."}
        self.took = 0.0
        self.ended = 0.0

    def run(self) -> None:
        try:
            self.found = findings(self.contents)
        finally:
            self.took = time.thread_time()
            self.ended = time.monotonic()
