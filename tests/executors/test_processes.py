"""Independent processes on one database, some of which die."""

import signal
import sqlite3
import time
from contextlib import ExitStack, closing

import psutil
import pytest
from oracles import bowl, opened, settings_of, states, succeeded, until

import upswing

TOGETHER = """
    print(flush=True), sys.stdin.readline()
    study = upswing.create_study(storage=sys.argv[1], study_name="s", load_if_exists=True, seed=0)
    def objective(trial):
        a, b = trial.suggest_int("a", 0, 7), trial.suggest_int("b", 0, 7)
        print(trial.number, flush=True)
        return (a - 2) ** 2 + (b - 5) ** 2
    study.optimize(objective, 5)
"""
SLOW = """
    storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.25, grace_period=2.5)
    def objective(trial):
        print(trial.suggest_float("x0", 0, 1), flush=True)
        sys.stdin.readline()
        trial.set_user_attr("woke", True)
        return trial.suggest_float("x1", 0, 1) - 5
    upswing.create_study(storage=storage, study_name="s").optimize(objective, 1)
"""


def numbers_run_by_eight(spawn, url):
    workers = [spawn(TOGETHER, url) for _ in range(8)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    return sorted(int(number) for worker in workers for number in succeeded(worker).split())


def test_eight_workers_with_one_seed_create_the_study_at_once_and_repeat_nothing(spawn, url):
    assert numbers_run_by_eight(spawn, url) == list(range(40))
    assert len(set(settings_of(opened(url)))) == 40


def test_eight_workers_run_each_queued_trial_once(spawn, url):
    study, queued = opened(url, seed=0), [{"a": k // 8, "b": k % 8} for k in range(40)]
    for params in queued:
        study.enqueue_trial(params)
    assert numbers_run_by_eight(spawn, url) == list(range(40))
    assert [trial.params for trial in study.trials] == queued


def has_lapsed(study):
    study.optimize(bowl, 0)
    return study.trials[0].state.name == "FAIL"


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_trial_whose_worker_is_stopped_is_run_again(spawn, url, cause):
    worker = spawn(SLOW, url)
    first = float(worker.stdout.readline())
    worker.send_signal(cause)
    study = opened(url)
    until(lambda: has_lapsed(study))
    study.optimize(bowl, 2)
    assert states(study) == ["FAIL", "COMPLETE", "COMPLETE"]
    assert study.trials[1].params["x0"] == first != study.trials[2].params["x0"]


def pause_between_commits(worker, url):
    """Paused in mid-commit, it would keep SQLite's lock for good. PostgreSQL takes its own back."""
    with ExitStack() as stack:
        if url.startswith("sqlite"):
            other = stack.enter_context(
                closing(sqlite3.connect(url.removeprefix("sqlite:///"), 60))
            )
            other.execute("BEGIN EXCLUSIVE")
        worker.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)


def test_a_paused_workers_result_is_kept_beside_its_rerun(spawn, url):
    worker = spawn(SLOW, url)
    worker.stdout.readline()
    pause_between_commits(worker, url)
    study = opened(url)
    until(lambda: has_lapsed(study))
    study.optimize(bowl, 1)
    worker.send_signal(signal.SIGCONT)
    succeeded(worker)
    assert states(study) == ["COMPLETE", "COMPLETE"]
    assert (study.best_trial.number, study.best_trial.user_attrs) == (0, {"woke": True})


def test_an_objective_that_holds_the_gil_is_not_taken_for_dead(spawn, sqlite_url):
    holding = SLOW.replace("sys.stdin.readline()", "__import__('ctypes').PyDLL(None).getchar()")
    worker = spawn(holding.replace("grace_period=2.5", "grace_period=7"), sqlite_url)
    worker.stdout.readline()
    time.sleep(8)
    assert not has_lapsed(opened(sqlite_url))
    succeeded(worker)


def test_an_ask_outlives_its_process_and_any_lease(spawn, url):
    code = "upswing.create_study(storage=sys.argv[1], study_name='s').ask().suggest_int('n', 3, 3)"
    succeeded(spawn(code, url))
    study = opened(url)
    study.optimize(bowl, 1)
    assert states(study) == ["RUNNING", "COMPLETE"]
    assert study.tell(0, -1.0).params == study.best_params == {"n": 3}


def test_forked_workers_lose_nothing_when_their_parent_leaves_first(spawn, sqlite_url):
    code = """
        study = upswing.create_study(storage=sys.argv[1], study_name="s")
        if os.fork() == 0:
            os.fork()
            study.optimize(lambda trial: time.sleep(0.05) or 1.0, 20)
            os._exit(0)
    """
    succeeded(spawn(code, sqlite_url))
    assert states(opened(sqlite_url)) == ["COMPLETE"] * 40


def interrupted(trial):
    bowl(trial)
    raise KeyboardInterrupt


def test_reruns_are_bounded():
    study = upswing.create_study()
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            study.optimize(interrupted, 1)
    assert [len(set(settings_of(study)[:count])) for count in (4, 5)] == [1, 2]


def test_an_interrupted_trial_is_no_bad_point():
    cut_short, discarded, failed = studies = [upswing.create_study(seed=0) for _ in range(3)]
    for study in studies:
        study.optimize(bowl, 12)
    with pytest.raises(KeyboardInterrupt):
        cut_short.optimize(interrupted, 1)
    for study in (discarded, failed):
        study.optimize(lambda trial: bowl(trial) and None, 1)
    discarded.discard_trial(12)
    assert bowl(cut_short.ask()) == bowl(discarded.ask()) != bowl(failed.ask())


def test_a_rerun_leaves_the_old_values_if_the_ranges_have_changed():
    study = upswing.create_study()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, 1)
    study.optimize(lambda t: t.suggest_float("x0", 0, 1) + t.suggest_float("x1", 5, 6), 1)
    old, new = study.trials
    assert new.params["x0"] == old.params["x0"]
    assert new.params["x1"] >= 5
