"""Leases, job objects and Ctrl-C, which work differently on Windows."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import upswing

HANGING = """
import os, pathlib, subprocess, sys, time
if sys.argv[1] == "parent":
    child = subprocess.Popen([sys.executable, __file__, "orphan"])
    pathlib.Path(f"{child.pid}.pid").touch()
    sys.exit()
if sys.argv[1] != "orphan":
    subprocess.run([sys.executable, __file__, "parent"])
    pathlib.Path(f"{os.getpid()}.pid").touch()
time.sleep(600)
"""
"""A program that leaves an orphan, and hangs. A file is named after each of the two."""
CTRL_C = """
    import ctypes, threading
    def press():
        while not os.path.exists("press"):
            time.sleep(0.1)
        ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    threading.Thread(target=press, daemon=True).start()
"""
RUN = """
    from upswing.cli import main
    sys.argv[1:] = ["run", "s.toml", *sys.argv[1:], "--", sys.executable, "hang.py", "{x}"]
    main()
"""
OPTIMIZE = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        subprocess.run([sys.executable, "hang.py", str(x)], check=True)
    timeout = float(sys.argv[2]) if sys.argv[2:] else None
    study = upswing.create_study(storage="sqlite:///s.db", study_name="s")
    study.optimize(objective, 2, n_jobs=2, executor=sys.argv[1], trial_timeout=timeout)
"""


@pytest.fixture
def spawn(tmp_path, monkeypatch):
    """Starts Python on some code, in a console of its own."""
    monkeypatch.chdir(tmp_path)
    Path("hang.py").write_text(HANGING)
    Path("s.toml").write_text('parameters.x = { low = 0, high = 1 }\nobjectives.y = "minimize"')
    processes = []

    def start(code, *arguments):
        code = "import os, subprocess, sys, time, upswing\n" + textwrap.dedent(code)
        with Path("log.txt").open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [sys.executable, "-c", code, *arguments]
            processes.append(
                subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, **options)
            )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
    print(Path("log.txt").read_text(errors="replace"))


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)


def noted_pids(count):
    until(lambda: len(list(Path().glob("*.pid"))) == count)
    return [int(path.stem) for path in Path().glob("*.pid")]


def wait_until_gone(pids):
    until(lambda: not set(pids) & set(psutil.pids()))


def reopened():
    """The study, once it has looked for dead workers."""
    study = upswing.load_study(storage="sqlite:///s.db")
    study.optimize(float, 0)
    return study


def states():
    return [trial.state.name for trial in reopened().trials]


def test_a_lease_outlasts_its_grace_period_while_the_gil_is_held_and_ends_with_its_worker(spawn):
    worker = spawn("""
        import ctypes
        def objective(trial):
            open("started", "w").close()
            ctypes.PyDLL("kernel32").Sleep(600_000)
        storage = upswing.storages.RDBStorage(
            "sqlite:///s.db", heartbeat_interval=0.5, grace_period=20
        )
        upswing.create_study(storage=storage).optimize(objective, 1)
    """)
    until(Path("started").exists)
    time.sleep(30)
    assert states() == ["RUNNING"]
    worker.kill()
    until(lambda: states() == ["FAIL"])


@pytest.mark.parametrize(
    "how",
    [(RUN, "--trials", "2", "--jobs", "2", "--timeout", "15"), (OPTIMIZE, "process", "15")],
    ids=["run", "process"],
)
def test_a_timeout_kills_the_whole_tree(spawn, how):
    code, *arguments = how
    # The process stays, since its end would close the jobs anyway.
    script = spawn("\n    import atexit; atexit.register(time.sleep, 600)" + code, *arguments)
    wait_until_gone(noted_pids(4))
    assert script.poll() is None
    until(lambda: states() == ["FAIL"] * 2)
    assert all("timeout" in trial.system_attrs["fail_reason"] for trial in reopened().trials)


@pytest.mark.parametrize(
    "how", [(RUN, "--jobs", "2"), (OPTIMIZE, "process")], ids=["run", "process"]
)
def test_nothing_outlives_a_study_that_is_killed(spawn, how):
    script = spawn(*how)
    pids = noted_pids(4)
    assert set(pids) <= set(psutil.pids())
    script.kill()
    wait_until_gone(pids)


@pytest.mark.parametrize(
    ("how", "jobs"),
    [((RUN,), 1), ((RUN, "--jobs", "2"), 2), *(((OPTIMIZE, e), 2) for e in ("thread", "process"))],
    ids=["run", "run-2", "thread", "process"],
)
def test_ctrl_c_makes_no_bad_point(spawn, how, jobs):
    script = spawn(CTRL_C + how[0], *how[1:])
    pids = noted_pids(2 * jobs)
    Path("press").touch()
    script.wait(120)
    wait_until_gone(pids)
    assert states() == ["FAIL"] * jobs
    assert reopened().n_counted == 0
