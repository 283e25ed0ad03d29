"""Who may talk to the app: this machine's own user, and no page of another site."""

import secrets
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from upswing.dashboard import ADDRESS

_HOSTS = (ADDRESS, "localhost")


class Guard:
    """Checks a request's host, its origin and its token.

    A browser is given the token as a cookie, once it has come with it in the address.
    """

    def __init__(self, port: int, token: str | None) -> None:
        self.token = token or secrets.token_hex(24)
        self.ticket: str | None = secrets.token_hex(24)
        """A token that works once. Other users can read the command that starts a browser."""
        self._cookie = f"upswing-{port}"

    def refusal(self, request: Request) -> tuple[int, str] | None:
        """The status and the cause, if a request is not to be answered."""
        headers = request.headers
        host = headers.get("host", "")
        name, _, port = host.partition(":")
        if name not in _HOSTS or not (port or "80").isdecimal():
            return HTTPStatus.FORBIDDEN, "The app answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return HTTPStatus.FORBIDDEN, "The app answers no page of another site."
        in_address = request.query_params.get("token", "")
        if self.ticket and request.url.path == "/" and _is_same(in_address, self.ticket):
            self.ticket = None
            return None
        offered = [in_address, headers.get("authorization", "").rpartition(" ")[2]]
        # A browser also sends its cookies for the pages of this machine's other ports.
        if headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
            offered.append(request.cookies.get(self._cookie, ""))
        if not any(_is_same(each, self.token) for each in offered):
            return HTTPStatus.UNAUTHORIZED, "Open the address that `upswing app` printed."
        return None

    def admit(self, response: Response) -> None:
        response.set_cookie(self._cookie, self.token, httponly=True, samesite="strict")


def _is_same(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode())
