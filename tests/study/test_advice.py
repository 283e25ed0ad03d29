"""The call that a storage error advises stores the whole result."""

import math
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from oracles import opened

import upswing
from upswing.exceptions import StorageInternalError
from upswing.samplers import RandomSampler
from upswing.storages import RDBStorage
from upswing.trial import TrialState

RESULTS = {
    "a value with all its digits": {"values": 0.1 + 0.2},
    "several values": {"values": [1e-300, -2]},
    "infinities": {"values": [math.inf, -math.inf], "constraints": [math.inf]},
    "NumPy's numbers": {
        "values": np.array([0.1, 7], np.float32),
        "constraints": {"c": np.float64(-1.5), "n": np.int64(2)},
        "standard_error": np.array([0.5, 0.0]),
    },
    "awkward names": {"values": 1, "constraints": {'it\'s "5"\\\n': -1, "µ).": 0}},
    "one unknown error": {"values": [1, 2], "standard_error": [None, 0.25]},
    "a failure": {"state": TrialState.FAIL, "constraints": {"c": 3}},
    "a pruned trial": {"state": TrialState.PRUNED},
    "NaN": {"values": math.nan},
}


def told_in_spite_of_a_lock(path, result, **options):
    """What the advised call stores, and what a healthy storage does."""
    count = np.size(result.get("values"))
    storage = RDBStorage(f"sqlite:///{path}", {"connect_args": {"timeout": 0}}, patience=0.01)
    studies = [opened(s, directions=["minimize"] * count, **options) for s in (storage, None)]
    for study in studies:
        study.enqueue_trial({"x": 0.25})
        (trial := study.ask()).suggest_float("x", 0, 1)
        trial.report([0.5] * count, 3)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageInternalError) as raised:
            studies[0].tell(0, **result)
    call = re.search(r"study\.tell\(.*\)", raised.value.__notes__[-1])[0]
    reopened = opened(f"sqlite:///{path}")
    assert reopened.trials[0].state is TrialState.RUNNING
    for _ in range(2):  # The first write may have arrived after all.
        exec(call, {"study": reopened, "upswing": upswing})
    return reopened.trials[0], studies[1].tell(0, **result)


@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_it_stores_what_a_healthy_storage_would_have(result, tmp_path):
    stored, expected = told_in_spite_of_a_lock(tmp_path / "s.db", result)
    assert (stored.state, stored.observation) == (expected.state, expected.observation)


def test_it_holds_the_constraints_that_the_sampler_derived(tmp_path):
    sampler = RandomSampler()
    sampler.constraints_func = lambda trial: [trial.params["x"] - trial.value]
    result = {"values": 2.0, "constraints": {"told": -1}}
    stored, _ = told_in_spite_of_a_lock(tmp_path / "s.db", result, sampler=sampler)
    assert stored.constraints == {"told": -1, "0": -1.75}
