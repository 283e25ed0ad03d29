"""Sample databases pin what is on the wire. Each release wrote its own with write_sample.py."""

import json
import math
import re
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from oracles import states

import upswing
from upswing.distributions import FloatDistribution, NormalDistribution
from upswing.history import Measurement, Metric, Observation, Parameter, Problem, events

BODIES = "SELECT body FROM upswing_events ORDER BY study, position"


def unnamed(seen):
    return replace(seen, measurements={})


@pytest.fixture(params=[2, 3])
def sample(request, sqlite_url, tmp_path):
    shutil.copy(Path(__file__).with_name(f"format_{request.param}.db"), tmp_path / "study.db")
    return sqlite_url


latest = pytest.mark.parametrize("sample", [3], indirect=True)


@latest
def test_it_holds_every_kind_of_event_and_each_is_still_written_the_same(sample, url, sql):
    storage, original, kinds = upswing.storages.RDBStorage(sample), sql(sample, BODIES), set()
    for name, study_id in storage.study_ids().items():
        kinds |= set(map(type, log := list(storage.read(study_id, 0))))
        upswing.storages.RDBStorage(url).create(f"copy of {name}", log)
    assert kinds == set(get_args(events.Event))
    assert sql(url, BODIES)[-len(original) :] == original


@latest
def test_a_problem_and_its_measurements_are_read_as_they_were_written(sample):
    study = upswing.load_study(study_name="problem", storage=sample)
    metrics = [Metric("yield", "maximize", range=(0, 100)), Metric("viscosity", min=500)]
    heat = Parameter(FloatDistribution(20, 90), baseline=40)
    assert (study.problem, study.system_attrs) == (Problem({"heat": heat}, metrics), {"note": 1})
    results = {"yield": Measurement(0, error=2), "viscosity": Measurement(600, bound="at least")}
    assert (study.best_params, study.best_trial.measurements) == ({"heat": 40}, results)


@latest
def test_it_holds_every_tag_and_key_that_the_page_on_the_format_lists(sample, sql):
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
    page = re.sub(
        r"(?s)### Room to grow.*?\n## |## Earlier formats.*", "", page.partition("## Events")[2]
    )
    first_cells = "".join(re.findall(r"(?m)^\| (`.*?) \|", page))
    listed = {*re.findall(r"`(\w+)`", first_cells), *re.findall(r'\["([A-Z]\w+)"', page)}
    stored = "".join(body for [body] in sql(sample, BODIES))
    assert {word for word in listed if not re.search(rf'[\[{{,]"{word}"[,:\]]', stored)} == set()
    assert {json.loads(body)[0] for [body] in sql(sample, BODIES)} <= listed


@latest
def test_a_fidelity_and_its_chains_are_read_as_they_were_written(sample):
    study = upswing.load_study(study_name="chain", storage=sample)
    *_, promoted, first, second = study.trials
    assert (study.problem.fidelity.top, study.problem.space) == (16, {})
    assert promoted.params["x"] == promoted.resumed_from.params["x"] == first.params["x"]
    assert (second.resumed_from, second.system_attrs["rung"]) == (
        first,
        second.params["cells"] / 16,
    )


def test_every_part_of_an_event_is_read_as_it_was_written(sample):
    study = upswing.load_study(study_name="parts", storage=sample)
    history, (first, added, *lapsed) = study.snapshot().history, study.trials
    assert study.directions == ["minimize", upswing.Target(7)]
    assert history.space["wet"] == FloatDistribution(0, 1, step=0.25)
    np.testing.assert_equal(history.space["ligand"].descriptors, [[0.5, math.nan], [1.5, 2]])
    values = [None, True, -(2**70), math.nan, "é", [1], (1,), {1}, frozenset([1]), {(1,): b"a"}]
    values += [
        np.eye(2, dtype="<f4"),
        np.int16(3),
        1 + 2j,
        Decimal("0.10"),
        Path("a"),
        HTTPStatus.OK,
    ]
    values += [date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC), timedelta(1, 2, 3)]
    assert repr(study.user_attrs["values"]) == repr(values)
    seen = Observation((1, 6), {"mass": -1}, (None, 0.5), 2, constraint_errors={"mass": 0.25})
    assert (unnamed(first.observation), first.params) == (seen, {"ligand": "B", "wet": 0.75})
    assert repr(first.intermediate_values) == "{2: (1.0, nan)}"
    # A reader makes the note of a correction. The copy holds the one that its writer made.
    [correction] = first.system_attrs["corrections"]
    assert correction.pop("measurements") == {"loss": 1, "pH": 6, "mass": -1}
    for each in (first, added):
        each.system_attrs["corrections"][0].pop("measurements", None)
        each.system_attrs.pop("held", None)  # The copy that 0.2.0 added has no such note.
    assert repr(replace(added, number=0)) == repr(first)
    assert [trial.discarded for trial in lapsed] == [True, True, True, False]
    assert (history.context, history.costs.limit) == (["wet"], None)
    [source] = history.sources
    assert (source.problem.metric_names, source.settings) == (("loss", "pH"), (first.params,) * 2)
    assert list(map(unnamed, source.observations)) == [replace(seen, cost=None)] * 2


def test_it_opens_whole_and_carries_on(sample):
    study = upswing.load_study(study_name="sample", storage=sample)
    ends = ["PRUNED", "FAIL", "FAIL", "FAIL", "COMPLETE", "WAITING", "FAIL"]
    assert states(study) == ["COMPLETE"] * 12 + ends
    assert (study.metric_names, study.user_attrs) == (["score"], {"batch": (1, b"a")})
    trials, history = study.trials, study.snapshot().history
    assert history.space == {"x": FloatDistribution(0, 2), "y": NormalDistribution(1, 0.5, True)}
    assert history.problem.parameter_constraints == ("x <= 1.5",)
    assert (study.best_trial.number, study.best_value) == (3, 7.5)
    assert trials[3].system_attrs["corrections"][0]["reason"] == "Misread"
    assert trials[0].params == {"x": 0.25, "n": 4, "kind": None}
    assert trials[12].intermediate_values == {0: 0.5, 3: 0.25}
    assert (study.total_cost, history.costs.limit, history.costs.is_time) == (5.5, 100, True)
    assert [trial.number for trial in trials if trial.discarded] == [14, 15]
    assert unnamed(trials[16].observation) == Observation((-math.inf,), {"mass": 0}, (0.125,))
    assert unnamed(trials[18].observation) == Observation((9,), {}, (2,), cost=1.5, partial=True)

    study.optimize(lambda trial: trial.params["x"], 3)
    assert study.trials[19].system_attrs["rerun_of"] == 15
    assert study.trials[17].value == 0.5
    assert upswing.load_study(study_name="sample", storage=sample).trials == study.trials
