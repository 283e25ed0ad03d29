"""A stored database of format 2, which write_sample.py wrote, pins what is on the wire."""

import math
import shutil
from pathlib import Path
from typing import get_args

import pytest
from oracles import states

import upswing
from upswing.distributions import FloatDistribution, NormalDistribution
from upswing.history import Observation, events

BODIES = "SELECT body FROM upswing_events ORDER BY study, position"


@pytest.fixture
def sample(sqlite_url, tmp_path):
    shutil.copy(Path(__file__).with_name("format_2.db"), tmp_path / "study.db")
    return sqlite_url


def test_it_holds_every_kind_of_event_and_each_is_still_written_the_same(sample, url, sql):
    storage = upswing.storages.RDBStorage(sample)
    log = list(storage.read(storage.study_id("sample"), 0))
    assert set(map(type, log)) == set(get_args(events.Event))
    original = sql(sample, BODIES)
    upswing.storages.RDBStorage(url).create("copy", log)
    assert sql(url, BODIES)[-len(log) :] == original


def test_it_opens_whole_and_carries_on(sample):
    study = upswing.load_study(storage=sample)
    ends = ["PRUNED", "FAIL", "FAIL", "FAIL", "COMPLETE", "WAITING", "FAIL"]
    assert states(study) == ["COMPLETE"] * 12 + ends
    assert (study.metric_names, study.user_attrs) == (["score"], {"batch": (1, b"a")})
    trials, history = study.trials, study.snapshot().history
    assert history.space == {"x": FloatDistribution(0, 2), "y": NormalDistribution(1, 0.5, True)}
    assert history.parameter_constraints == ("x <= 1.5",)
    assert (study.best_trial.number, study.best_value) == (3, 7.5)
    assert trials[3].system_attrs["corrections"][0]["reason"] == "Misread"
    assert trials[0].params == {"x": 0.25, "n": 4, "kind": None}
    assert trials[12].intermediate_values == {0: 0.5, 3: 0.25}
    assert (study.total_cost, history.costs.limit, history.costs.is_time) == (5.5, 100, True)
    assert [trial.number for trial in trials if trial.discarded] == [14, 15]
    assert trials[16].observation == Observation((-math.inf,), {"mass": 0}, (0.125,))
    assert trials[18].observation == Observation((9,), {}, (2,), cost=1.5, partial=True)

    study.optimize(lambda trial: trial.params["x"], 3)
    assert study.trials[19].system_attrs["rerun_of"] == 15
    assert study.trials[17].value == 0.5
    assert upswing.load_study(storage=sample).trials == study.trials
