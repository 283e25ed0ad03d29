"""All that one run of a program has written, wherever the campaign says that its results are."""

import glob
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from upswing.campaign.config import Config
from upswing.campaign.following import BLOCK, last_lines
from upswing.campaign.logs import Curve, Log, Wanted
from upswing.campaign.placeholders import OWN_NAMES, Placeholders, as_text
from upswing.exceptions import CampaignError

STREAMS = ("stdout.txt", "stderr.txt")
_CLOSING_LINES = 5
"""A bare number counts if it is among so many lines at the end, such as before "Saved."."""

_Stamp = tuple[int, int]
"""When a file was last changed, and its size."""


class Output:
    """The two streams of a run, and any files that results name.

    Args:
        folder: Where the streams are kept.
        values: Those of the placeholders in a ``file``.
    """

    def __init__(self, config: Config, folder: Path, values: Mapping[str, Any]) -> None:
        self._config = config
        self._folder = folder
        by_file: dict[str | None, dict[str, Wanted]] = {None: {}}
        for metric in (each for each in config.metrics if each.formula is None):
            result = config.measured[metric.name]
            pattern = re.compile(result.pattern, re.MULTILINE) if result.pattern else None
            score = metric.score if result.keep == "best" else None
            wanted = Wanted(pattern, result.key or metric.name, score)
            by_file.setdefault(result.file, {})[metric.name] = wanted
        in_streams = by_file.pop(None)
        self._streams = [Log(folder / name, in_streams, False) for name in STREAMS if in_streams]
        placeholders = Placeholders(config.parameters)

        def path_of(text: str) -> str:
            return placeholders.fill(text, lambda m: glob.escape(as_text(values.get(m["name"]))))

        self._files = {text: _File(path_of(str(text)), each) for text, each in by_file.items()}

    def pass_over_old_files(self) -> None:
        """Before the program starts: what the files hold now is no result of it."""
        for file in self._files.values():
            file.pass_over()

    def read(self, is_whole: bool = False) -> None:
        """Take in what is new. ``is_whole`` says that the program has ended well."""
        for log in self._streams:
            log.read(is_whole)
        for file in self._files.values():
            file.read(is_whole)

    def curve(self, name: str) -> Curve:
        """A result's values so far. Of two streams that have it, the fuller one counts.

        Otherwise a logger that writes to both would double them. A progress bar has fewer digits
        than a line, so it counts for less.
        """
        result = self._config.measured[name]
        if result.file:
            log = self._files[result.file].log
            return Curve() if log is None else log.curves[name]
        out, err = (log.curves[name] for log in self._streams)
        if result.pattern is None:
            return out if out.count else err
        return max(out, err, key=lambda curve: curve.count - 0.9 * curve.drawn)

    def bare_number(self, name: str) -> float | None:
        """The number that a program of one result has printed as a line of its own, at its end."""
        result = self._config.measured[name]
        if result.pattern or result.file or name != next(iter(self._config.measured)):
            return None
        count = 1 if self.curve(name).count else _CLOSING_LINES
        for line in reversed(last_lines(self._folder / STREAMS[0], BLOCK // 16)[-count:]):
            with suppress(ValueError):
                return float(line)
        return None

    def paths(self, name: str) -> list[Path]:
        """The files in which a result is looked for."""
        text = self._config.measured[name].file
        if text is None:
            return [self._folder / each for each in STREAMS]
        log = self._files[text].log
        return [] if log is None else [log.file.path]


def check_files(config: Config, jobs: int) -> None:
    """Refuse a ``file`` with an unknown placeholder, or one that jobs would write at once."""
    placeholders = Placeholders(config.parameters)
    for name, result in config.measured.items():
        key = f"{config.key_of(name)}.file"
        for mark in placeholders.unknown(result.file or ""):
            raise placeholders.refusal(mark, key)
        if jobs > 1 and is_shared(config, name):
            raise CampaignError(
                f"{key}: several jobs would write {result.file} at once. Put {{trial}} or "
                "{checkpoint_dir} in it, and give the program the same folder."
            )


def is_shared(config: Config, name: str) -> bool:
    """Whether a result is in a file that every trial writes."""
    text = config.measured[name].file
    marks = Placeholders(()).known(text or "")
    return text is not None and not any(mark["name"] in OWN_NAMES for mark in marks)


class _File:
    """The newest file that fits a path with wildcards. It may appear late, or be written anew."""

    def __init__(self, path: str, wanted: Mapping[str, Wanted]) -> None:
        self._path = str(Path(path).expanduser())
        self._wanted = wanted
        self._old: dict[Path, _Stamp] = {}
        self._seen: _Stamp | None = None
        self.log: Log | None = None

    def pass_over(self) -> None:
        self.read(is_whole=False)  # The program may append to it, under the header that it has.
        if self.log is not None:
            self.log.forget()
        self._old = self._stamps()

    def read(self, is_whole: bool) -> None:
        new = {p: stamp for p, stamp in self._stamps().items() if self._old.get(p) != stamp}
        if not new:
            return
        path = max(new, key=new.__getitem__)
        if new[path] == self._seen and not is_whole:
            return
        self._seen = new[path]
        with suppress(FileNotFoundError):  # The program is replacing it.
            if self.log is None or self.log.file.path != path or self.log.file.was_rewritten():
                self.log = Log(path, self._wanted, may_be_csv=True)
            self.log.read(is_whole)
            if is_whole and not any(curve.count for curve in self.log.curves.values()):
                self._read_afresh(path, size=new[path][1])

    def _read_afresh(self, path: Path, size: int) -> None:
        """It may have been written again with the same content, or be one JSON document."""
        self.log = Log(path, self._wanted, may_be_csv=True)
        if path not in self._old or self._old[path][1] == size:
            self.log.read(is_whole=True)
        if path.suffix.lower() == ".json" and size <= 16 * BLOCK:
            with suppress(ValueError, RecursionError):
                document = json.loads(path.read_bytes())
                self.log.forget()
                for entry in document if isinstance(document, list) else [document]:
                    if isinstance(entry, dict):
                        self.log.take(entry)

    def _stamps(self) -> dict[Path, _Stamp]:
        stamps = {}
        for path in map(Path, glob.glob(self._path, recursive=True)):  # noqa: PTH207
            with suppress(OSError):
                status = path.stat()
                if path.is_file():
                    stamps[path] = status.st_mtime_ns, status.st_size
        return stamps
