"""The dashboard: a local web server that shows the report live. It only reads."""

import os
import socket
import threading
from collections.abc import Callable, Mapping
from urllib.parse import urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from upswing.report.feed import Feed
from upswing.report.page import assemble
from upswing.report.readers import Reader
from upswing.report.shelf import Shelf

ADDRESS = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PATIENCE = 20.0
"""Seconds that a request waits for others, which may hang on a database."""
_LARGE = 3_000_000
"""Bytes from which an answer is worth compressing, on one machine."""


class Dashboard:
    """The pages of a reader's studies, and their list. They are read only when a page asks."""

    def __init__(self, reader: Reader) -> None:
        self._title = reader.title
        self._shelf = Shelf(reader)
        self._lock = threading.Lock()
        names = self._shelf.names()
        self._known = set(names)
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
                self._check_known(request.query_params.get("study"))
                response = answer(request.query_params)
            finally:
                self._lock.release()
            response.headers.update(HEADERS)
            return response

        return endpoint

    def _check_known(self, name: str | None) -> None:
        """A study that has gone since keeps its page, which says so."""
        if name is not None and name not in self._known:
            self._known.update(self._shelf.names())
            if name not in self._known:
                raise HTTPException(404, "There is no such study.")

    def _start(self, query: Mapping[str, str]) -> Response:
        """The only study, or else the list."""
        names = self._shelf.names()
        return RedirectResponse(
            f"page?{urlencode({'study': names[0]})}" if len(names) == 1 else "page"
        )

    def _page(self, query: Mapping[str, str]) -> Response:
        """A study's page or the list. It has no data yet, so a browser starts up meanwhile."""
        title = query.get("study")
        if title is None:
            title = self._title
            link = {"poll": "update?"}
        else:
            link = {"poll": f"update?{urlencode({'study': title})}", "home": "page"}
        return Response(assemble(Feed(title, is_local=True).since(), link), media_type="text/html")

    def _update(self, query: Mapping[str, str]) -> Response:
        return Response(self._shelf.update(query), media_type="application/json")


def listen(port: int) -> socket.socket:
    """A socket on this machine alone. Port 0 takes any that is free."""
    try:
        listening = socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise OSError(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None
    # Otherwise a short answer waits 40 ms for its header to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def serve(app: ASGIApp, listening: socket.socket) -> None:
    """Answer requests until interrupted."""
    config = uvicorn.Config(
        app,
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listening])
