"""A live worker keeps its trial, whatever becomes of its heartbeat or its database.

Leases here are soon overdue. Where a worker is to keep its lease, the test lengthens the probation.
That ends at the first renewal, so it costs no time, and a slow machine fails no test.
"""

import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import psycopg
import pytest
from oracles import bowl, is_gone, opened, states, succeeded, until

from upswing.storages import RDBStorage

OVERDUE = 0.5
"""Seconds without a renewal, after which the worker's lease is sure to be overdue."""
WORKER = """
    storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.2, grace_period=0.4)
    upswing.logging.set_verbosity(30)
    def objective(trial):
        print(trial.suggest_float("x0", 0, 1), flush=True)
        if sys.stdin.readline() == "Hold the GIL\\n":
            __import__("ctypes").PyDLL(None).system(b"echo Held; read line")
        trial.set_user_attr("woke", True)
        return trial.suggest_float("x1", 0, 1) - 5
    study = upswing.create_study(storage=storage, study_name="s")
    study.sampler = upswing.samplers.RandomSampler()
    study.optimize(objective, 1)
"""


@pytest.fixture
def start(spawn, sql):
    """Starts a worker, and waits until it is in its trial."""

    def start(url, probation=None, code=WORKER):
        worker = spawn(code, url)
        worker.x0 = float(worker.stdout.readline())
        if probation:
            sql(url, f"UPDATE upswing_leases SET probation = {probation}")
        return worker

    return start


def heartbeats(worker):
    return [child for child in psutil.Process(worker.pid).children() if not is_gone(child.pid)]


def whole(worker):
    return [*heartbeats(worker), psutil.Process(worker.pid)]


def suspend(processes):
    for process in processes:
        process.suspend()
    until(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes))


def resume(processes):
    for process in processes:
        process.resume()


def locked(url):
    """A connection that keeps all others from the leases until it is closed."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60)
        connection.execute("BEGIN EXCLUSIVE")
    else:
        (connection := psycopg.connect(url)).execute("LOCK TABLE upswing_leases")
    return closing(connection)


def suspend_between_commits(processes, url):
    """In mid-commit, they would keep SQLite's lock for good, and PostgreSQL's for 20 s."""
    if url.startswith("sqlite"):
        with locked(url):
            return suspend(processes)
    with psycopg.connect(url, autocommit=True) as other:
        while True:
            suspend(processes)
            try:
                return other.execute("BEGIN; LOCK TABLE upswing_leases NOWAIT; COMMIT")
            except psycopg.errors.LockNotAvailable:
                other.execute("ROLLBACK")
                resume(processes)
                time.sleep(0.05)


def hold_the_gil(worker):
    print("Hold the GIL", file=worker.stdin, flush=True)
    assert worker.stdout.readline() == "Held\n"


def states_after_a_look(url):
    (study := opened(url)).optimize(bowl, 0)
    return states(study)


def looking(pool, url, log):
    """A newcomer's look at the leases, once it has found one overdue."""
    look = pool.submit(states_after_a_look, url)
    until(lambda: look.done() or "gone silent" in log.text)
    return look


def keeps_its_trial(worker, url, log):
    """A newcomer looks while every lease is overdue, before the worker can renew its own."""
    with ThreadPoolExecutor() as pool:
        look = looking(pool, url, log)
        resume(whole(worker))
    succeeded(worker)
    return (look.result(), states(opened(url))) == (["RUNNING"], ["COMPLETE"])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite", signal.SIGKILL),
        ("sqlite", signal.SIGINT),
        ("postgres", signal.SIGTERM),
        ("postgres", signal.SIGINT),
    ],
    indirect=["url"],
)
def test_a_trial_whose_worker_is_stopped_is_run_again(start, url, cause):
    worker = start(url, code=WORKER.replace("grace_period=0.4", "grace_period=600"))
    worker.send_signal(cause)
    until(lambda: states_after_a_look(url) == ["FAIL"])
    (study := opened(url)).optimize(bowl, 2)
    assert states(study) == ["FAIL", "COMPLETE", "COMPLETE"]
    assert study.trials[1].params["x0"] == worker.x0 != study.trials[2].params["x0"]


def test_one_short_call_notices_a_worker_whose_machine_went_down(start, url):
    suspend(processes := whole(worker := start(url)))  # So that neither sees the other die.
    for process in processes:
        process.kill()
    time.sleep(OVERDUE)
    (study := opened(url)).optimize(bowl, 1)
    assert states(study) == ["FAIL", "COMPLETE"]
    assert study.trials[1].params["x0"] == worker.x0


def test_a_paused_workers_result_is_kept_beside_its_rerun(start, url):
    worker = start(url)
    suspend_between_commits([psutil.Process(worker.pid)], url)
    until(lambda: states_after_a_look(url) == ["FAIL"])
    (study := opened(url)).optimize(bowl, 1)
    worker.send_signal(signal.SIGCONT)
    succeeded(worker)
    assert states(study) == ["COMPLETE", "COMPLETE"]
    assert (study.best_trial.number, study.best_trial.user_attrs) == (0, {"woke": True})


def test_an_objective_that_holds_the_gil_is_not_taken_for_dead(start, sqlite_url):
    worker = start(sqlite_url, probation=30)
    with locked(sqlite_url):  # Otherwise the worker's thread could be left in mid-commit.
        hold_the_gil(worker)
    time.sleep(OVERDUE)
    assert states_after_a_look(sqlite_url) == ["RUNNING"]
    succeeded(worker)


def test_a_heartbeat_process_that_dies_is_reported_and_replaced(start, sqlite_url):
    [first] = heartbeats(worker := start(sqlite_url))
    first.kill()
    [second] = until(lambda: set(heartbeats(worker)) - {first})
    assert "heartbeat process ended with status -9" in worker.communicate(timeout=60)[1]
    assert not second.is_running()


def test_a_lease_is_renewed_even_if_no_heartbeat_process_can_start(start, sqlite_url):
    worker = start(sqlite_url, probation=10, code="\n    sys.executable = 'no-python'" + WORKER)
    time.sleep(OVERDUE)
    assert states_after_a_look(sqlite_url) == ["RUNNING"]
    assert worker.communicate(timeout=60)[1].count("heartbeat process cannot start") == 1
    assert states(opened(sqlite_url)) == ["COMPLETE"]


def test_no_lease_lapses_for_the_time_that_a_server_was_away(start, server, log):
    worker = start(server.url, probation=10)
    server.stop()
    time.sleep(OVERDUE)
    suspend(whole(worker))  # So the newcomer is the first to connect.
    server.start()
    assert keeps_its_trial(worker, server.url, log)


def test_no_lease_lapses_for_the_time_that_a_file_was_locked(start, sqlite_url, log):
    worker = start(sqlite_url, probation=10)
    with locked(sqlite_url):
        time.sleep(2 * OVERDUE)  # A renewal waits for half of that, and fails.
        suspend(whole(worker))
    assert keeps_its_trial(worker, sqlite_url, log)


def test_no_lease_lapses_for_the_time_that_the_machine_slept(start, sqlite_url, log):
    worker = start(sqlite_url, probation=10)
    suspend_between_commits(whole(worker), sqlite_url)
    time.sleep(OVERDUE)
    assert keeps_its_trial(worker, sqlite_url, log)


def test_a_second_outage_does_not_count_towards_the_probation(start, postgres_url, log):
    worker = start(postgres_url, probation=2.5)
    suspend_between_commits(whole(worker), postgres_url)
    time.sleep(OVERDUE)
    with ThreadPoolExecutor() as pool:
        look = looking(pool, postgres_url, log)
        with locked(postgres_url):
            time.sleep(2.6)
        time.sleep(0.3)  # The newcomer looks twice more.
        resume(whole(worker))
    assert look.result() == ["RUNNING"]
    succeeded(worker)


@pytest.mark.parametrize("holds_the_gil", [False, True])
def test_no_lease_lapses_while_a_server_is_too_full_for_a_heartbeat(spawn, server, holds_the_gil):
    waiting = "    print(flush=True), sys.stdin.readline()\n    study.optimize"
    worker = spawn(WORKER.replace("    study.optimize", waiting), server.url)
    assert worker.stdout.readline()
    study = opened(server.url)
    with server.connect() as other, server.filled():
        print(file=worker.stdin, flush=True)
        assert worker.stdout.readline()
        other.execute("UPDATE upswing_leases SET probation = 10")
        if holds_the_gil:
            hold_the_gil(worker)
        time.sleep(OVERDUE)
        study.optimize(bowl, 0)
        assert states(study) == ["RUNNING"]
    succeeded(worker)


def test_a_lease_on_a_database_in_memory_lasts_without_a_heartbeat():
    storage = RDBStorage("sqlite://", heartbeat_interval=0.01, grace_period=0.02)
    with storage.lease() as token:
        time.sleep(0.05)
        assert storage.dead_leases({token}) == set()
    assert storage.dead_leases({token}) == {token}


def test_a_killed_workers_trial_fails_in_the_log_with_no_other_worker(url, start):
    worker = start(url)
    study = opened(url)
    worker.kill()
    until(lambda: states(study) == ["FAIL"])
    study.optimize(bowl, 1)
    assert study.trials[1].params["x0"] == worker.x0


def test_a_snapshot_shows_a_silent_workers_trial_as_failed_and_changes_nothing(url, start, sql):
    worker = start(url, probation=600)
    study = opened(url)
    before = study.snapshot()
    assert states(before) == ["RUNNING"]
    for process in whole(worker):  # As when its machine goes down.
        process.kill()
    worker.wait()
    sql(url, "UPDATE upswing_leases SET probation = 0")
    until(lambda: states(study.snapshot()) == ["FAIL"])
    assert study.snapshot().cursor == before.cursor
    assert states(study) == ["RUNNING"]
