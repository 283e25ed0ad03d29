"""Ending a child process with everything that it started, even if this process dies first.

On POSIX the child leads a session, in which orphans stay, and a watchdog process kills the sessions
if their owner dies. The watchdog is this file, run as a script. On Windows the child is put in a
job object, and the system does the same.

A session is used and not a process group, because a background group is stopped when it reads the
terminal, and because shells and ``timeout`` start groups of their own. A daemon leaves
its session too, so where that matters the child is given a mark, which its descendants inherit.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import psutil

_MARK = "UPSWING_JOB"


def new_mark() -> dict[str, str]:
    """An environment variable by which all of one child's descendants can be found."""
    return {_MARK: os.urandom(8).hex()}


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _CREATE_SUSPENDED = 0x4
    _PROCESS_SET_QUOTA_AND_TERMINATE = 0x101
    _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
    _JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000

    class _JobLimits(ctypes.Structure):
        """``JOBOBJECT_EXTENDED_LIMIT_INFORMATION``, of which only the flags are used."""

        _fields_ = (
            ("time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("working_set_limits", ctypes.c_size_t * 2),
            ("process_limit", wintypes.DWORD),
            ("affinity", ctypes.c_size_t),
            ("priorities", wintypes.DWORD * 2),
            ("io_counters", ctypes.c_uint64 * 6),
            ("memory_limits", ctypes.c_size_t * 4),
        )

    def _call(function: Any, *arguments: Any) -> wintypes.HANDLE:
        result = function(*arguments)
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return wintypes.HANDLE(result)

    def detach() -> None:
        """Keep Ctrl-C from this process and its children."""
        _call(_kernel.SetConsoleCtrlHandler, None, True)

    class ProcessTrees:
        """Child processes, each with its descendants in a job object."""

        def __init__(self) -> None:
            self._jobs: dict[int, wintypes.HANDLE] = {}

        def start(
            self, command: list[str], mark: Mapping[str, str], **options: Any
        ) -> "subprocess.Popen[bytes]":
            """Start a program that Ctrl-C does not reach, and `add` it."""
            # While suspended it can start nothing outside its job.
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
            process = subprocess.Popen(command, creationflags=flags, **options)
            try:
                self.add(process.pid, mark)
                psutil.Process(process.pid).resume()
            except BaseException:
                process.kill()
                raise
            return process

        def add(self, pid: int, mark: Mapping[str, str]) -> None:
            """Take charge of a child that has started no process yet."""
            job = _call(_kernel.CreateJobObjectW, None, None)
            self._jobs[pid] = job
            limits = _JobLimits(flags=_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
            setting = _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits)
            _call(_kernel.SetInformationJobObject, job, *setting, ctypes.sizeof(limits))
            process = _call(_kernel.OpenProcess, _PROCESS_SET_QUOTA_AND_TERMINATE, False, pid)
            try:
                _call(_kernel.AssignProcessToJobObject, job, process)
            finally:
                _kernel.CloseHandle(process)

        def terminate(self, pid: int, grace: float) -> None:
            """Windows has no SIGTERM, so nothing is asked to end before `kill`."""

        def kill(self, pid: int) -> None:
            """Kill what is left of a child's tree."""
            if job := self._jobs.pop(pid, None):
                _kernel.TerminateJobObject(job, 1)
                _kernel.CloseHandle(job)

        def close(self) -> None:
            """Kill every tree."""
            for pid in list(self._jobs):
                self.kill(pid)

else:
    import select

    _PAUSE = 0.02
    _LOOKS = 3
    _GRACE_OF_ORPHANS = 1.0
    """Enough for ``srun`` or ``docker`` to cancel its job, and over before a new run can start."""

    def detach() -> None:
        """Lead a new session, which the terminal's signals do not reach."""
        os.setsid()

    class ProcessTrees:
        """Child processes, each with its descendants in a session."""

        def __init__(self) -> None:
            self._trees: dict[int, _Tree] = {}
            self._watchdog: subprocess.Popen[bytes] | None = None

        def start(
            self, command: list[str], mark: Mapping[str, str], **options: Any
        ) -> "subprocess.Popen[bytes]":
            """Start a program that Ctrl-C does not reach, and `add` it."""
            self._tell_watchdog("")  # Start it first, so that the program is watched at once.
            process = subprocess.Popen(command, start_new_session=True, **options)
            self.add(process.pid, mark)
            return process

        def add(self, pid: int, mark: Mapping[str, str]) -> None:
            """Take charge of a child, which calls `detach` before it starts any process.

            Args:
                mark: A `new_mark` that is in its environment, or nothing.
            """
            self._trees[pid] = _Tree(pid, mark.get(_MARK, ""), os.getsid(0))
            self._tell_watchdog(f"{pid} {mark.get(_MARK, '')}\n")

        def terminate(self, pid: int, grace: float) -> None:
            """Ask a child's tree to end, and wait up to so many seconds for that."""
            if tree := self._trees.get(pid):
                _terminate([tree], grace)

        def kill(self, pid: int) -> None:
            """Kill what is left of a child's tree, and wait until it has gone."""
            if pid in self._trees:
                self._trees[pid].kill()
                del self._trees[pid]
                self._tell_watchdog(f"{-pid}\n")

        def close(self) -> None:
            """Kill every tree."""
            for pid in list(self._trees):
                self.kill(pid)
            if self._watchdog is not None:
                self._watchdog.kill()
                self._watchdog.communicate()
                self._watchdog = None

        def _tell_watchdog(self, line: str) -> None:
            self._watchdog = self._watchdog or subprocess.Popen(
                [sys.executable, "-P", __file__, str(os.getpid()), str(os.getsid(0))],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
            assert self._watchdog.stdin is not None
            with suppress(BrokenPipeError):
                os.write(self._watchdog.stdin.fileno(), line.encode())

    class _Tree:
        """The processes of a session, their descendants, and the sessions that those started."""

        def __init__(self, leader: int, mark: str, owners_session: int) -> None:
            self._sessions = {leader}
            self._owners_session = owners_session
            self._mark = mark

        def members(self) -> dict[int, int]:
            """The parent of each process that lives, and that this user may signal."""
            sessions = {pid: _session_of(pid) for pid in psutil.pids()}
            parent_of = cache(_parent_if_alive)
            while True:
                inside = {pid for pid, session in sessions.items() if session in self._sessions}
                leaders = [pid for pid in sessions.keys() - inside if sessions[pid] == pid]
                started = {pid for pid in leaders if inside and parent_of(pid) in inside}
                if not started:
                    return {pid: parent for pid in inside if (parent := parent_of(pid)) is not None}
                self._sessions |= started

        def find_daemons(self) -> None:
            """Add the sessions of the processes that bear the mark."""
            for pid in psutil.pids() if self._mark else ():
                with suppress(psutil.Error, OSError):
                    if psutil.Process(pid).environ().get(_MARK) == self._mark:
                        self._sessions.add(os.getsid(pid))
            self._sessions.discard(self._owners_session)  # A worker is in it until it detaches.

        def kill(self) -> None:
            # A process may fork before it is killed, and a GPU's can take seconds to go. One that
            # is just becoming a daemon can slip through a single look.
            empty_looks = 0
            while empty_looks < (_LOOKS if self._mark else 1):
                self.find_daemons()
                members = self.members()
                empty_looks = 0 if members else empty_looks + 1
                # All are stopped first: one that outlived its child might report that as a result.
                _signal(members, signal.SIGSTOP)
                _signal(self.members() if members else (), signal.SIGKILL)
                time.sleep(_PAUSE / 4)

    def _terminate(trees: Sequence[_Tree], grace: float) -> None:
        """Send each process SIGTERM once its parent has gone or, at the latest, at half time.

        A trainer needs its data loaders while it saves, and a launcher passes the signal on itself.
        """
        began = time.monotonic()
        asked: set[int] = set()
        for tree in trees:
            tree.find_daemons()
        while (waited := time.monotonic() - began) < grace:
            members = {pid: parent for tree in trees for pid, parent in tree.members().items()}
            if not members:
                return
            due = {pid for pid in members if members[pid] not in members or waited > grace / 2}
            _signal(due - asked, signal.SIGTERM)
            asked |= due
            time.sleep(_PAUSE + waited / 10)

    def _session_of(pid: int) -> int | None:
        with suppress(OSError):
            return os.getsid(pid) if pid else None
        return None

    def _parent_if_alive(pid: int) -> int | None:
        """A zombie counts as alive while it has other threads, which hold its files and GPU."""
        with suppress(psutil.Error, OSError):
            os.kill(pid, 0)
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    return process.ppid()
        return None

    def _signal(pids: Iterable[int], number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _watch(owner: int, session: int) -> None:
        """Read ``PID MARK`` and ``-PID`` lines until the owner dies, then end the trees left."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        trees: dict[int, _Tree] = {}
        unread = ""
        while True:
            if select.select([0], [], [], 1)[0]:
                chunk = os.read(0, 4096)
                if not chunk:
                    break
                *lines, unread = (unread + chunk.decode()).split("\n")
                for line in lines:
                    number, _, mark = line.partition(" ")
                    pid = int(number)
                    if pid > 0:
                        trees[pid] = _Tree(pid, mark, session)
                    else:
                        trees.pop(-pid, None)
            elif os.getppid() != owner:  # The owner's forked children can hold the pipe open.
                break
        _terminate(list(trees.values()), _GRACE_OF_ORPHANS)
        for tree in trees.values():
            tree.kill()

    if __name__ == "__main__":
        _watch(*map(int, sys.argv[1:]))
