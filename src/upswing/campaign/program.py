"""Another program as an objective."""

import json
import math
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from upswing.campaign.campaign import Campaign
from upswing.campaign.choices import matching_name
from upswing.campaign.command import Command
from upswing.executors import Lost
from upswing.executors.process_tree import ProcessTrees
from upswing.history import Measurement
from upswing.logging import get_logger
from upswing.trial import Trial

_logger = get_logger(__name__)

_LONGEST_LINE = 1_000_000
_SIGNALS = (1, signal.SIGINT, signal.SIGTERM)  # Windows has no name for SIGHUP.
_STOPPED = {0xC000013A} if os.name == "nt" else {c for n in _SIGNALS for c in (-n, 128 + n)}
"""The exit codes of a program that was told to stop, as Python and as a shell give them."""


class Program:
    """Runs a command for each trial, and reads the result from its output. No shell is involved."""

    def __init__(
        self, campaign: Campaign, command: Command, folder: Path, timeout: float | None
    ) -> None:
        self._campaign = campaign
        self._command = command
        self._folder = folder
        self._timeout = timeout
        self._trees = ProcessTrees()
        self._lock = threading.Lock()
        self._closed = False

    def __call__(self, trial: Trial) -> dict[str, Measurement]:
        params = trial.suggest_all(self._campaign.space)
        folder = self._folder / str(trial.number)
        folder.mkdir(parents=True, exist_ok=True)
        trial.set_user_attr("output", str(folder))
        self._run(self._command.filled_in(params), folder, trial.number)
        return self._results(_last_line(folder / "stdout.txt"), trial)

    def close(self) -> None:
        """Kill what still runs."""
        with self._lock:
            self._closed = True
            self._trees.close()

    def _run(self, words: list[str], folder: Path, number: int) -> None:
        with (
            (folder / "stdout.txt").open("wb") as out,
            (folder / "stderr.txt").open("wb") as err,
            self._lock,
        ):
            if self._closed:
                raise Lost.interrupted()
            environment = os.environ | {"UPSWING_TRIAL": str(number)}
            process = self._trees.start(
                words, {}, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment
            )
        try:
            code = self._wait(process)
        finally:
            with self._lock:
                self._trees.kill(process.pid)
            process.wait()
        if code and self._closed:
            raise Lost.interrupted()
        if code in _STOPPED:
            raise Lost(f"It was stopped from outside, with code {code}.", rerun=True)
        if code:
            raise Lost(f"It exited with code {code}: {_last_line(folder / 'stderr.txt')[:200]!r}")

    def _wait(self, process: "subprocess.Popen[bytes]") -> int:
        deadline = time.monotonic() + (self._timeout or math.inf)
        while (left := deadline - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(min(left, 0.25))  # On Windows, Ctrl-C cannot end a wait.
        raise Lost(f"It ran past its timeout of {self._timeout:g} s.")

    def _results(self, line: str, trial: Trial) -> dict[str, Measurement]:
        """Those in a program's last line. Its other keys become attributes of the trial."""
        config = self._campaign.config
        names = self._campaign.measured
        try:
            content = json.loads(line) if line.startswith("{") else {names[0]: float(line)}
        except ValueError:
            raise Lost(f"Its last line is no number or JSON object: {line[:200]!r}") from None
        values = {name: content.pop(matching_name(name, content), None) for name in names}
        if config.cost is not None:
            printed = content.get(matching_name(config.cost, content))
            _set_cost(trial, config.cost, (trial.params | values).get(config.cost, printed))
        for key, value in content.items():
            trial.set_user_attr(key, value)
        for name, value in values.items():
            if type(value) not in (int, float) or math.isnan(value):
                raise Lost(f"Its last line has no number for {name!r}: {line[:200]!r}")
        errors = {}
        for name, key in config.error_columns.items():
            error: Any = content.get(matching_name(key, content))
            if type(error) in (int, float) and 0 <= error < math.inf:
                errors[name] = error
            else:  # The result is kept even so.
                remark = "Trial %d has no standard error from 0 up under %r."
                _logger.warning(remark, trial.number, key)
        return {name: Measurement(value, errors.get(name)) for name, value in values.items()}


def _set_cost(trial: Trial, name: str, cost: Any) -> None:
    """A result is kept even if its cost is wrong. A "time" that is not printed is measured."""
    try:
        if cost is not None or name != "time":
            trial.set_cost(cost)
    except ValueError as error:
        _logger.warning("Trial %d has no cost under %r. %s", trial.number, name, error)


def _last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LONGEST_LINE, 0))
        lines = file.read().strip().splitlines()
    return lines[-1].decode(errors="replace").strip() if lines else ""
