"""The dashboard: a local web server that shows the report live. It only reads."""

import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from upswing.campaign.records import as_written
from upswing.exceptions import missing_extra
from upswing.report.contents import Contents, Json, cell, description
from upswing.report.feed import Feed
from upswing.report.page import as_json, assemble
from upswing.report.readers import TROUBLES, Reader, cause_of, follow
from upswing.study import Snapshot

try:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.middleware import Middleware
    from starlette.middleware.gzip import GZipMiddleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import RedirectResponse, Response
    from starlette.routing import Route
except ImportError:
    raise missing_extra("The dashboard", "dashboard") from None

ADDRESS = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PATIENCE = 20.0
"""Seconds that a request waits for others, which may hang on a database."""
_LARGE = 3_000_000
"""Bytes from which an answer is worth compressing, on one machine."""
_LISTING = 0.3
"""Seconds for which one request for the list loads further studies."""


class Dashboard:
    """The pages of a reader's studies, and their list. They are read only when a page asks."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._lock = threading.Lock()
        self._list = Feed(reader.title, is_local=True)
        self._feeds: dict[str, Feed] = {}
        self._entries: dict[str, _Entry] = {}
        names = self._names()
        if len(names) == 1:  # Its page is about to be opened, so get that ready.
            self._update({"study": names[0]})
            self._page({"study": names[0]})

    def app(self) -> Starlette:
        # Another site's name that points at this machine must not reach the studies.
        local = Middleware(TrustedHostMiddleware, allowed_hosts=[ADDRESS, "localhost"])
        routes = {"/": self._start, "/page": self._page, "/update": self._update}
        return Starlette(
            routes=[Route(path, self._in_turn(answer)) for path, answer in routes.items()],
            middleware=[local, Middleware(GZipMiddleware, minimum_size=_LARGE, compresslevel=1)],
        )

    def _in_turn(
        self, answer: Callable[[Mapping[str, str]], Response]
    ) -> Callable[[Request], Response]:
        """An endpoint that answers one request at a time, as readers and feeds need."""

        def endpoint(request: Request) -> Response:
            if not self._lock.acquire(timeout=_PATIENCE):
                raise HTTPException(503, "The database does not answer.")
            try:
                response = answer(request.query_params)
            finally:
                self._lock.release()
            response.headers.update(_HEADERS)
            return response

        return endpoint

    def _start(self, query: Mapping[str, str]) -> Response:
        """The only study, or else the list."""
        names = self._names()
        return RedirectResponse(
            f"page?{urlencode({'study': names[0]})}" if len(names) == 1 else "page"
        )

    def _page(self, query: Mapping[str, str]) -> Response:
        """A study's page or the list. It has no data yet, so a browser starts up meanwhile."""
        title = query.get("study")
        if title is None:
            title = self._reader.title
            link = {"poll": "update?"}
        else:
            self._feed(title)  # Refuses an unknown study.
            link = {"poll": f"update?{urlencode({'study': title})}", "home": "page"}
        return Response(assemble(Feed(title, is_local=True).since(), link), media_type="text/html")

    def _update(self, query: Mapping[str, str]) -> Response:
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
        update = feed.since(int(since) if is_known else 0)
        return Response(as_json(update), media_type="application/json")

    def _feed(self, name: str) -> Feed:
        if name not in self._feeds:
            if name not in self._names():
                raise HTTPException(404, "There is no such study.")
            self._feeds[name] = Feed(name, is_local=True)
        return self._feeds[name]

    def _names(self) -> list[str]:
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
        names = self._names()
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


def listen(port: int) -> socket.socket:
    """A socket on this machine alone. Port 0 takes any that is free."""
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise OSError(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None


def serve(dashboard: Dashboard, listening: socket.socket) -> None:
    """Answer requests until interrupted."""
    config = uvicorn.Config(
        dashboard.app(),
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listening])
