"""What is special about a program that is started by Slurm's ``srun``."""

import re
import socket
import subprocess
from collections.abc import Iterable
from contextlib import suppress

import psutil

_CANCELLED = re.compile(r"\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT |^srun: .*has been revoked")
_STEP = re.compile(r"StepId=(?P<id>\S+) .*SrunHost:Pid=(?P<host>[^.:]+)[^:]*:(?P<pid>\d+)")
_PATIENCE = 10.0


def was_cancelled(errors: Iterable[str]) -> bool:
    """Whether these lines say that Slurm ended the job. One that then saves can exit with 0."""
    return any(map(_CANCELLED.search, errors))


def terminate_tasks(pid: int) -> bool:
    """Send SIGTERM to the tasks of any ``srun`` in a process's tree. False if there are none.

    If ``srun`` itself gets SIGTERM, it kills them at once, with no time to save.
    """
    with suppress(psutil.Error, OSError, subprocess.SubprocessError):
        process = psutil.Process(pid)
        pids = {p.pid for p in [process, *process.children(recursive=True)] if p.name() == "srun"}
        if not pids:
            return False
        host = socket.gethostname().partition(".")[0]
        steps = _STEP.finditer(_call("scontrol", "--oneliner", "show", "steps"))
        ours = [step["id"] for step in steps if step["host"] == host and int(step["pid"]) in pids]
        if ours:
            _call("scancel", "--signal=TERM", *ours)
            return True
    return False


def _call(*words: str) -> str:
    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", check=True, timeout=_PATIENCE
    ).stdout
