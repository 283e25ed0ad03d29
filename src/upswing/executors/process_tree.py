"""Killing a child process with everything that it started, even if this process dies first.

On POSIX the child leads a session, in which orphans stay, and a watchdog process kills the sessions
if their owner dies. The watchdog is this file, run as a script. On Windows the child is put in a
job object, and the system does the same.

A session is used and not a process group, because a background group is stopped when it reads the
terminal, and because shells and ``timeout`` start groups of their own.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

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

        def start(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
            """Start a program that Ctrl-C does not reach, and `add` it."""
            # While suspended it can start nothing outside its job.
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
            process = subprocess.Popen(command, creationflags=flags, **options)
            try:
                self.add(process.pid)
                psutil.Process(process.pid).resume()
            except BaseException:
                process.kill()
                raise
            return process

        def add(self, pid: int) -> None:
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

    def detach() -> None:
        """Lead a new session, which the terminal's signals do not reach."""
        os.setsid()

    class ProcessTrees:
        """Child processes, each with its descendants in a session."""

        def __init__(self) -> None:
            self._leaders: set[int] = set()
            self._watchdog: subprocess.Popen[bytes] | None = None

        def start(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
            """Start a program that Ctrl-C does not reach, and `add` it."""
            self._tell_watchdog("")  # Start it first, so that the program is watched at once.
            process = subprocess.Popen(command, start_new_session=True, **options)
            self.add(process.pid)
            return process

        def add(self, pid: int) -> None:
            """Take charge of a child, which calls `detach` before it starts any process."""
            self._leaders.add(pid)
            self._tell_watchdog(f"{pid}\n")

        def kill(self, pid: int) -> None:
            """Kill what is left of a child's tree."""
            if pid in self._leaders:
                _kill_session(pid)
                self._leaders.remove(pid)
                self._tell_watchdog(f"{-pid}\n")

        def close(self) -> None:
            """Kill every tree."""
            for pid in list(self._leaders):
                self.kill(pid)
            if self._watchdog is not None:
                self._watchdog.kill()
                self._watchdog.communicate()
                self._watchdog = None

        def _tell_watchdog(self, line: str) -> None:
            self._watchdog = self._watchdog or subprocess.Popen(
                [sys.executable, "-P", __file__, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
            assert self._watchdog.stdin is not None
            with suppress(BrokenPipeError):
                os.write(self._watchdog.stdin.fileno(), line.encode())

    def _kill_session(leader: int) -> None:
        """Kill a session's processes, their descendants, and the sessions that those started."""
        sessions = {leader}
        killed: set[int] = set()
        # A process may fork before it is killed, so look again until nothing new is found.
        while members := {p for p in psutil.pids() if _session_of(p) in sessions} - killed:
            killed |= members
            # All are stopped first: one that outlived its child might report that as a result.
            _signal(members, signal.SIGSTOP)
            for process in psutil.process_iter(["ppid"]):
                session = _session_of(process.pid)
                if session and process.info["ppid"] in members:
                    sessions.add(session)
            _signal(members, signal.SIGKILL)

    def _session_of(pid: int) -> int | None:
        with suppress(OSError):
            return os.getsid(pid) if pid else None
        return None

    def _signal(pids: set[int], number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _watch(owner: int) -> None:
        """Read ``PID`` and ``-PID`` lines until the owner dies, then kill the sessions left."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        leaders: set[int] = set()
        unread = b""
        while True:
            if select.select([0], [], [], 1)[0]:
                chunk = os.read(0, 4096)
                if not chunk:
                    break
                *lines, unread = (unread + chunk).split(b"\n")
                for pid in map(int, lines):
                    if pid > 0:
                        leaders.add(pid)
                    else:
                        leaders.discard(-pid)
            elif os.getppid() != owner:  # The owner's forked children can hold the pipe open.
                break
        for leader in leaders:
            _kill_session(leader)

    if __name__ == "__main__":
        _watch(int(sys.argv[1]))
