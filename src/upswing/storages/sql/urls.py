"""Parsing database URLs, so that no message shows a password even if the URL is mistyped."""

import os
import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

_FORMS = "Use 'sqlite:///study.db' or 'postgresql://user:password@host/database'."
_NO_URL = f"The storage is not a database URL. {_FORMS}"
_PASSWORD_KEY = re.compile(r"(?i)(passw\w*|pwd|\bpass)\s*=")
_LOGIN = re.compile(r"(?is)[:/\\].*@|^\W*(postgres[\w+]*:|(host|hostaddr|dbname|user|port)\s*=)")
_HOST_LIST = re.compile(r"([\w+]+://(?:[^@]*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def parse(text: str | URL) -> URL:
    """A SQLite or PostgreSQL URL. No error repeats the text."""
    try:
        url = _with_host_list(text) or make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None:
        raise ValueError(_NO_URL)
    backend = url.get_backend_name()
    if backend == "sqlite":
        if url.host or url.username:
            raise ValueError(f"A SQLite URL has three slashes before its path. {_FORMS}")
        check_is_path((url.database or "").removeprefix("file:"))
    elif backend in ("postgresql", "postgres"):
        _check_login(url)
    else:
        raise ValueError(f"Upswing stores studies in SQLite or PostgreSQL, not {backend}. {_FORMS}")
    return url


def check_is_path(text: str) -> None:
    """Refuse a file name that looks like a server's login, apart from folders that exist."""
    path = Path(text).expanduser()
    known = next(filter(os.path.exists, [path, *path.parents]), Path(path.anchor))
    rest = str(path.relative_to(known))
    if _LOGIN.search(rest) or _PASSWORD_KEY.search(rest):
        raise ValueError(
            f"A file's name looks like a server's login. It may hold a password, so it is not "
            f"shown. {_FORMS}"
        )


def public_name(url: URL) -> str:
    """The URL as messages may show it."""
    place = {key: url.query[key] for key in ("host", "port") if key in url.query}
    user = url.username if _is_plain(url.username) else "hidden"
    return url.set(query=place, username=user).render_as_string(hide_password=True)


def secrets(url: URL) -> list[str]:
    """The parts of a URL that must be taken out of a driver's messages."""
    found = [url.password, None if _is_plain(url.username) else url.username]
    for key, values in url.normalized_query.items():
        found.extend(values if "password" in key else ())
    return list(filter(None, found))


def _is_plain(user: str | None) -> bool:
    """Any other user name may be a name and a password, with the colon mistyped."""
    return re.fullmatch(r"[\w.-]*", user or "") is not None


def _with_host_list(text: str | URL) -> URL | None:
    """libpq's ``a:1,b:2`` in SQLAlchemy's form, ``?host=a,b&port=1,2``."""
    match = _HOST_LIST.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        return None
    pairs = list(filter(None, map(_HOST.fullmatch, match[2].split(","))))
    if any(pair[1].count(":") == 1 for pair in pairs):
        raise ValueError("A port is no number.")
    hosts = ",".join(pair[1] for pair in pairs)
    ports = ",".join(pair[2] or "" for pair in pairs)
    return make_url(match[1] + (match[3] or "")).update_query_dict({"host": hosts, "port": ports})


def _check_login(url: URL) -> None:
    """A slip in the punctuation moves a password to a part of the URL that errors quote."""
    if "@" in (url.host or "") or re.search(r"\?\w+=", url.password or ""):
        raise ValueError("The storage URL has an @ out of place. In a password, write it as %40.")
    place = [url.host or "", url.database or "", *url.normalized_query.get("host", ())]
    options = [
        f"{key} {value}"
        for key, values in url.normalized_query.items()
        for value in values
        if key not in ("password", "sslpassword")
    ]
    if any("@" in part for part in [*place, *url.query]):
        raise ValueError(f"{_NO_URL} In a password, write @ as %40.")
    if any(map(_PASSWORD_KEY.search, [*place, *options, url.username or ""])):
        raise ValueError(_NO_URL)
