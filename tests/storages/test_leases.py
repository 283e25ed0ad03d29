"""A live worker keeps its trial, whatever becomes of its heartbeat or its database."""

import time

import psutil
from oracles import bowl, opened, states, until

WORKER = """
    storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.2, grace_period=2)
    upswing.logging.set_verbosity(30)
    def objective(trial):
        print(trial.suggest_float("x0", 0, 1), flush=True)
        sys.stdin.readline()
        return 1.0
    upswing.create_study(storage=storage, study_name="s").optimize(objective, 1)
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
