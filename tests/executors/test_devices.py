"""One device to a trial, and objectives that are coroutines."""

import asyncio
import os
import subprocess
import threading
import time

import pytest
from oracles import is_gone, states

import upswing


@pytest.mark.parametrize("devices", [[0, 1, 2], ["cuda:0", "cuda:0", "cuda:1"], [(0, 1)]])
def test_threads_fill_every_device_and_never_share_one(devices):
    free = list(devices)
    together = threading.Barrier(len(devices), timeout=60)

    def objective(trial):
        free.remove(trial.device)
        if trial.number < len(devices):
            together.wait()
        time.sleep(trial.suggest_float("x", 0, 0.01))
        free.append(trial.device)
        return 1 / (trial.number % 4)

    study = upswing.create_study(sampler=upswing.samplers.RandomSampler(seed=0))
    study.optimize(objective, 20, devices=devices, catch=ZeroDivisionError)
    assert states(study).count("COMPLETE") == 15
    assert study.ask().device is None


def test_a_process_sees_only_its_device_and_leaves_nothing_on_it():
    def objective(trial):
        daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
        trial.set_user_attr("seen", [trial.device, os.environ["CUDA_VISIBLE_DEVICES"]])
        trial.set_user_attr("pids", [os.getpid(), int(daemon)])
        return 0.0

    def check(study, trial):
        assert all(map(is_gone, trial.user_attrs["pids"]))

    study = upswing.create_study()
    study.optimize(objective, 2, executor="process", devices=[3, (0, 1)], callbacks=[check])
    assert {tuple(t.user_attrs["seen"]) for t in study.trials} == {(3, "3"), ((0, 1), "0,1")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"devices": []}, "is empty"),
        ({"devices": "0,1"}, "must be a list"),
        ({"devices": 2}, "must be a list"),
        ({"devices": [0, 1], "n_jobs": 3}, "list it twice"),
    ],
)
def test_bad_devices_are_refused_before_any_trial(options, cause):
    study = upswing.create_study()
    with pytest.raises((TypeError, ValueError), match=cause):
        study.optimize(lambda trial: 0.0, 1, **options)
    assert not study.trials


@pytest.mark.parametrize("options", [{}, {"n_jobs": 2}, {"executor": "process"}])
def test_an_async_objective_is_awaited(options):
    async def objective(trial):
        await asyncio.sleep(0)
        if trial.number == 1:
            raise upswing.TrialPruned
        return 1 / (trial.number - 2)

    study = upswing.create_study()
    study.optimize(objective, 4, catch=ZeroDivisionError, **options)
    assert states(study) == ["COMPLETE", "PRUNED", "FAIL", "COMPLETE"]
    assert "in objective" in study.trials[2].system_attrs["traceback"]


def test_async_trials_share_a_lock_even_under_a_running_loop():
    lock = asyncio.Lock()

    async def objective(trial):
        async with lock:
            await asyncio.sleep(0.01)
        return trial.number

    async def notebook_cell():
        study.optimize(objective, 3)
        study.optimize(objective, 6, n_jobs=3)

    study = upswing.create_study()
    asyncio.run(notebook_cell())
    assert [trial.value for trial in study.trials] == list(range(9))


def test_an_interrupt_in_an_async_objective_reaches_the_caller_and_the_next_call_works():
    async def objective(trial):
        if not trial.number:
            raise KeyboardInterrupt
        return 1.0

    study = upswing.create_study()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, 1)
    study.optimize(objective, 1)
    assert states(study) == ["FAIL", "COMPLETE"]
