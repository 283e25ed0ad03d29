"""A live worker keeps its trial, whatever becomes of its heartbeat or its database."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from oracles import bowl, opened, states, succeeded, until

from upswing.storages import RDBStorage

WORKER = """
    storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.2, grace_period=2)
    upswing.logging.set_verbosity(30)
    def objective(trial):
        print(trial.suggest_float("x0", 0, 1), flush=True)
        sys.stdin.readline()
        return 1.0
    study = upswing.create_study(storage=storage, study_name="s", load_if_exists=True)
    study.optimize(objective, 1)
"""


def in_a_trial(worker):
    assert worker.stdout.readline()
    return worker


def heartbeats(worker):
    return [c for c in psutil.Process(worker.pid).children() if c.status() != psutil.STATUS_ZOMBIE]


def states_after_a_look(url):
    (study := opened(url)).optimize(bowl, 0)
    return states(study)


def test_a_heartbeat_process_that_dies_is_reported_and_replaced(spawn, sqlite_url):
    worker = in_a_trial(spawn(WORKER, sqlite_url))
    [first] = heartbeats(worker)
    first.kill()
    until(lambda: set(heartbeats(worker)) - {first})
    [second] = heartbeats(worker)
    assert "heartbeat process ended with status -9" in worker.communicate(timeout=60)[1]
    assert not second.is_running()


def test_a_lease_is_renewed_even_if_no_heartbeat_process_can_start(spawn, sqlite_url):
    worker = in_a_trial(spawn("\n    sys.executable = 'no-python'" + WORKER, sqlite_url))
    time.sleep(2.5)
    assert states_after_a_look(sqlite_url) == ["RUNNING"]
    assert worker.communicate(timeout=60)[1].count("heartbeat process cannot start") == 1
    assert states(opened(sqlite_url)) == ["COMPLETE"]


def signalled(workers, name):
    """Suspend, resume or kill workers along with their heartbeats."""
    processes = [p for w in workers for p in (*heartbeats(w), psutil.Process(w.pid))]
    for process in processes:
        getattr(process, name)()


def keeps_its_trial(worker, url):
    """A newcomer looks while every lease is overdue, just before the worker can renew its own."""
    study = opened(url)
    threading.Timer(0.3, signalled, ([worker], "resume")).start()
    study.optimize(bowl, 0)
    is_kept = states(study) == ["RUNNING"]
    succeeded(worker)
    return is_kept and states(study) == ["COMPLETE"]


def test_no_lease_lapses_for_the_time_that_a_server_was_away(spawn, server):
    worker = in_a_trial(spawn(WORKER, server.url))
    server.stop()
    time.sleep(2.5)
    signalled([worker], "suspend")  # So the newcomer is the first to connect.
    server.start()
    assert keeps_its_trial(worker, server.url)


def test_no_lease_lapses_for_the_time_that_a_file_was_locked(spawn, sqlite_url, tmp_path):
    worker = in_a_trial(spawn(WORKER, sqlite_url))
    with closing(sqlite3.connect(tmp_path / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        time.sleep(2.5)
        signalled([worker], "suspend")
    assert keeps_its_trial(worker, sqlite_url)


def test_no_lease_lapses_for_the_time_that_the_machine_slept(spawn, sqlite_url, tmp_path):
    worker = in_a_trial(spawn(WORKER, sqlite_url))
    with closing(sqlite3.connect(tmp_path / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")  # So the worker does not fall asleep with the lock.
        signalled([worker], "suspend")
    time.sleep(2.5)
    assert keeps_its_trial(worker, sqlite_url)


def test_a_second_outage_does_not_count_towards_the_probation(spawn, server):
    worker = in_a_trial(spawn(WORKER, server.url))
    signalled([worker], "suspend")
    time.sleep(2.5)
    study = opened(server.url)
    with server.connect() as other, ThreadPoolExecutor() as pool:
        look = pool.submit(study.optimize, bowl, 0)
        time.sleep(0.3)
        with other.transaction():
            other.execute("LOCK TABLE upswing_leases")
            time.sleep(2)
        time.sleep(0.1)
        signalled([worker], "resume")
        look.result()
    assert states(study) == ["RUNNING"]
    succeeded(worker)


@pytest.mark.parametrize("wait", ["sys.stdin.readline()", "ctypes.PyDLL(None).getchar()"])
def test_no_lease_lapses_while_a_server_is_too_full_for_a_heartbeat(spawn, server, wait):
    code = "\n    import ctypes\n    sys.stdin.readline()" + WORKER.replace(
        "sys.stdin.readline()", wait
    )
    worker, study, spare = spawn(code, server.url), opened(server.url), server.connect()
    with server.filled():
        spare.close()
        until(server.connect).close()
        time.sleep(0.2)
        print(file=worker.stdin, flush=True)
        in_a_trial(worker)
        time.sleep(2.5)
        study.optimize(bowl, 0)
        assert states(study) == ["RUNNING"]
    succeeded(worker)


def test_one_short_call_notices_a_worker_whose_machine_went_down(spawn, url):
    worker = spawn(WORKER, url)
    first = float(worker.stdout.readline())
    signalled([worker], "kill")
    time.sleep(2.5)
    (study := opened(url)).optimize(bowl, 1)
    assert states(study) == ["FAIL", "COMPLETE"]
    assert study.trials[1].params["x0"] == first


def test_a_lease_on_a_database_in_memory_lasts_without_a_heartbeat():
    storage = RDBStorage("sqlite://", heartbeat_interval=0.01, grace_period=0.02)
    with storage.lease() as token:
        time.sleep(0.05)
        assert storage.dead_leases({token}) == set()
    assert storage.dead_leases({token}) == {token}
