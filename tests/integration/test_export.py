"""Exports to Optuna that are refreshed, and optuna-dashboard following them."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
from oracles import opened

import upswing
from upswing.exceptions import DuplicatedStudyError
from upswing.integration import from_optuna, to_optuna


@pytest.fixture
def database(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'optuna.db'}")
    yield storage
    storage.engine.dispose()


@pytest.fixture
def memory():
    return optuna.storages.InMemoryStorage()


def objective(trial):
    trial.suggest_categorical("kind", ["a", "b"])
    return trial.suggest_float("x", 0, 1)


def facts(study):
    names = [
        "state",
        "values",
        "params",
        "distributions",
        "user_attrs",
        "system_attrs",
        "intermediate_values",
    ]
    return [[getattr(trial, name) for name in names] for trial in study.trials], study.user_attrs


def test_after_every_change_a_refreshed_export_equals_a_new_one(database):
    study, ids = opened(None), set()

    def refresh():
        export = to_optuna(study, storage=database)
        assert facts(export) == facts(to_optuna(study))
        ids.add(database.get_study_id_from_name("s"))
        return export

    refresh()
    optuna.create_study(storage=database)  # SQLite would use the last id again.
    study.optimize(objective, 2)
    study.enqueue_trial({"x": 0.5}), study.enqueue_trial({"x": 0.25})
    refresh()
    running = study.ask()
    objective(running), running.report(3, 0), study.set_user_attr("tags", {"b", "a"})
    study.optimize(objective, 2)
    refresh()
    running.report(2, 1), running.set_user_attr("note", 1), running.suggest_int("n", 0, 3)
    study.tell(running, 0.125)
    assert [t.duration for t in from_optuna(refresh()).trials] == [t.duration for t in study.trials]
    assert len(ids) == 1
    study.correct_trial(0, -1.0)
    assert refresh().best_value == -1
    study.discard_trial(0)
    study.tell(trial := study.ask(), -trial.suggest_categorical("kind", [7]), constraints=[0])
    assert refresh().best_trial.number == study.best_trial.number == 5


def get(app, path):
    setup_testing_defaults(request := {"PATH_INFO": path})
    return json.loads(b"".join(app(request, lambda *_: None)))


def test_the_dashboard_follows_along_and_keeps_its_notes(database):
    def shown():
        app = optuna_dashboard.wsgi(database)
        trials = get(app, f"/api/studies/{database.get_study_id_from_name('s')}")["trials"]
        return [(t["values"], t["constraints"], t["note"]["body"]) for t in trials]

    study = opened(None, sampler=upswing.samplers.TPESampler(constraints_func=lambda t: [-1, 2]))
    study.optimize(lambda t: t.number, 2, callbacks=[lambda s, _: to_optuna(s, storage=database)])
    assert shown() == [([0], [-1, 2], ""), ([1], [-1, 2], "")]
    noted = study.ask()
    export = to_optuna(study, storage=database)
    trial_id = database.get_trial_id_from_study_id_trial_number(1, noted.number)
    optuna_dashboard.save_note(optuna.Trial(export, trial_id), "Looks odd")
    export.set_user_attr("owner", "lab")
    optuna.create_study(storage=database).ask()  # So that the trials get other ids.
    study.tell(noted, 2), study.correct_trial(1, 5)
    assert to_optuna(study, storage=database).user_attrs == {"owner": "lab"}
    assert shown()[1:] == [([5], [-1, 2], ""), ([2], [-1, 2], "Looks odd")]


def optunas_own(storage):
    optuna.create_study(storage=storage, study_name="s").optimize(objective, 1)


def an_empty_one(storage):
    optuna.create_study(storage=storage, study_name="s")


def export_of_a_namesake(storage):
    (other := opened(None, seed=0)).optimize(objective, 1)
    to_optuna(other, storage=storage)


@pytest.mark.parametrize("make", [optunas_own, an_empty_one, export_of_a_namesake])
def test_another_study_of_the_name_is_left_alone(make, memory):
    make(memory)
    before = facts(theirs := optuna.load_study(study_name="s", storage=memory))
    (study := opened(None, seed=0)).optimize(objective, 3)
    for kind in (DuplicatedStudyError, optuna.exceptions.DuplicatedStudyError):
        with pytest.raises(kind, match="not an export of this study"):
            to_optuna(study, storage=memory, load_if_exists=True)
    assert facts(theirs) == before


@pytest.mark.parametrize("queued", [False, True])
def test_an_export_that_has_gone_on_in_optuna_is_left_alone(memory, queued):
    (study := opened(None)).optimize(objective, 2)
    if queued:
        study.enqueue_trial({"x": 0.5})
    (theirs := to_optuna(study, storage=memory)).optimize(objective, 1)
    before = facts(theirs)
    study.correct_trial(0, 9.0)
    with pytest.raises(DuplicatedStudyError, match="run in Optuna"):
        to_optuna(study, storage=memory)
    assert facts(theirs) == before


def test_workers_may_refresh_at_once_and_leave_no_file(database, tmp_path, monkeypatch):
    def work(_):
        study.optimize(objective, 1)
        return to_optuna(study, storage=database)

    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    study = opened(None)
    with ThreadPoolExecutor(3) as pool:
        exports = list(pool.map(work, range(6)))
    assert facts(exports[0]) == facts(to_optuna(study))
    assert list(folder.iterdir()) == []


def test_an_export_that_is_imported_again_keeps_its_constraints_and_its_costs(database):
    kinds = upswing.distributions
    space = {"x": kinds.FloatDistribution(0, 1), "c": kinds.CategoricalDistribution(["a", "b"])}
    texts = ["c == 'b' or x <= 0.5"]
    study = upswing.create_study(direction="maximize", space=space, parameter_constraints=texts)
    for x in (0.25, 0.75):
        study.enqueue_trial({"x": x, "c": "a"})
        study.tell(study.ask(), x, cost=0)
    again = from_optuna(to_optuna(study, storage=database))
    assert (again.best_value, again.best_trial.cost, again.user_attrs) == (0.25, 0, {})
    assert [again.allows({"x": 0.75, "c": c}) for c in "ab"] == [False, True]
    study.declare_space(space, [])
    assert from_optuna(to_optuna(study, storage=database)).best_value == 0.75


def test_a_target_becomes_the_distance_from_it():
    study = opened(None, directions=[upswing.Target(7), "maximize"])
    study.set_metric_names(["pH", "yield"])
    for values in [(5.0, 1.0), (7.5, 1.0), (9.0, 2.0)]:
        study.tell(study.ask(), values)
    export = to_optuna(study)
    assert [trial.values for trial in export.trials] == [[2, 1], [0.5, 1], [2, 2]]
    assert [t.number for t in export.best_trials] == [t.number for t in study.best_trials]
    assert export.metric_names == ["distance of pH from 7", "yield"]
    assert export.trials[0].user_attrs == {"upswing:measured": [5, 1]}
    (single := opened(None, direction=upswing.Target(7))).ask().report(4, 0)
    assert to_optuna(single).trials[0].intermediate_values == {0: 3}
