"""Keeping a server's login, which may hold a password, out of messages and file names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO


def no_login(path: Path | str | None) -> Any:
    """Refuse a file name that looks like a server's login, before any message can quote it."""
    if path is not None and not set(str(path)).isdisjoint(":@="):
        from upswing.storages.sql.urls import check_is_path

        check_is_path(str(path))
    return path


def url_or_file(text: str | None) -> str | None:
    """The same check for an argument that may also be a URL."""
    return text if text is None or "://" in text else no_login(text)


class WithoutLogins:
    """A stream that hides each argument that looks like a login, since usage errors quote them."""

    def __init__(self, stream: TextIO, arguments: Iterable[str]) -> None:
        self._stream = stream
        self._logins: list[str] = []
        for argument in arguments:
            text = argument.partition("=")[2] if argument.startswith("--") else argument
            try:
                no_login(text)
            except ValueError:
                self._logins += [text, repr(text)[1:-1]]

    def write(self, text: str) -> int:
        for login in self._logins:
            text = text.replace(login, "(a login, not shown)")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        if name == "buffer" and self._logins:  # Writing bytes there would get round this stream.
            raise AttributeError(name)
        return getattr(self._stream, name)
