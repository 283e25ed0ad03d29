"""Following a file as it grows, in bounded memory."""

import re
from collections.abc import Iterator
from pathlib import Path

BLOCK = 1 << 20
"""Bytes that are read at once. Of a longer line, only the end counts."""
_WITNESS = 256
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[()][\w])")
"""A terminal's colours, moves of the cursor and titles."""


class GrowingFile:
    """Gives each line of a file once, as soon as it is whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = 0
        self._witness = b""
        """The last bytes that were read. If they change, the file has been written anew."""
        self._unfinished = b""

    def was_rewritten(self) -> bool:
        """Whether what has been read is no longer how the file begins."""
        with self.path.open("rb") as file:
            file.seek(self._position - len(self._witness))
            return file.read(len(self._witness)) != self._witness

    def blocks(self, is_whole: bool) -> Iterator[str]:
        """The text that is new, in blocks of lines, without colours.

        A line that a progress bar has drawn over another keeps its carriage return.

        Args:
            is_whole: Whether the writer has finished, so that the last line needs no line break.
        """
        size = self.path.stat().st_size
        if size > self._position:
            with self.path.open("rb") as file:
                file.seek(self._position)
                while self._position < size and (new := file.read(BLOCK)):
                    self._position += len(new)
                    self._witness = (self._witness + new[-_WITNESS:])[-_WITNESS:]
                    content = self._unfinished + new
                    cut = max(content.rfind(b"\n") + 1, content.rfind(b"\r"))
                    self._unfinished = content[cut:][-BLOCK:]
                    if cut:
                        yield _text(content[:cut])
        if is_whole and self._unfinished:
            yield _text(self._unfinished)
            self._unfinished = b""


def last_lines(path: Path, size: int = BLOCK) -> list[str]:
    """The lines that are not empty, in so many bytes at the end of a file."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        lines = re.split("[\r\n]", _text(file.read(size)))
    return list(filter(None, map(str.strip, lines)))


def _text(content: bytes) -> str:
    text = content.decode("utf-8-sig", errors="replace")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return text.replace("\r\n", "\n").replace("\b", "") if "\r" in text else text
