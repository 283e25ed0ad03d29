import sqlite3
from contextlib import closing

import numpy as np
import pytest

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution

ROWS = np.random.default_rng(0).normal(size=(30, 200))
ROWS[3, 5] = np.nan
LIGAND = CategoricalDistribution([f"L{k}" for k in range(30)], ROWS)


def objective(trial):
    params = trial.suggest_all({"ligand": LIGAND, "x": FloatDistribution(0, 1)})
    return ROWS[int(params["ligand"][1:]), 0] + params["x"] ** 2


def test_a_stored_study_with_descriptors_resumes_bit_for_bit(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"

    def sampler():
        return upswing.samplers.GPSampler(seed=0)

    whole = upswing.create_study(sampler=sampler())
    whole.optimize(objective, n_trials=15)
    upswing.create_study(storage=url, study_name="s", sampler=sampler()).optimize(objective, 12)
    resumed = upswing.load_study(storage=url, study_name="s", sampler=sampler())
    assert resumed.trials[0].distributions["ligand"].descriptors.tobytes() == ROWS.tobytes()
    resumed.optimize(objective, n_trials=3)
    assert [t.params for t in resumed.trials] == [t.params for t in whole.trials]


def test_a_log_holds_descriptors_once_whoever_writes_and_wherever_a_reader_starts(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    for name in ("first", "second"):
        for _ in range(2):
            study = upswing.create_study(storage=url, study_name=name, load_if_exists=True)
            study.ask_batch(3, {"ligand": CategoricalDistribution(LIGAND.choices, ROWS)})
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        query = (
            "SELECT study, position FROM upswing_events WHERE length(body) > 1000 ORDER BY study"
        )
        (first, _), (second, position) = database.execute(query).fetchall()
    assert first != second
    *_, last = upswing.storages.RDBStorage(url).read(second, position + 1)
    assert last.setting.distribution == LIGAND


def test_a_write_that_fails_does_not_count_as_having_stored_the_descriptors(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    study = upswing.create_study(storage=url, study_name="s")
    made = {"params": {"ligand": "L1"}, "distributions": {"ligand": LIGAND}, "value": 1}
    with pytest.raises(TypeError, match="cannot hold"):
        study.add_trial(upswing.trial.create_trial(**made, user_attrs={"lock": object()}))
    study.add_trial(upswing.trial.create_trial(**made))
    [trial] = upswing.load_study(storage=url, study_name="s").trials
    assert trial.distributions == {"ligand": LIGAND}


def test_a_copy_of_a_study_holds_descriptors_once(sqlite_url, sql):
    memory = upswing.storages.InMemoryStorage()
    study = upswing.create_study(storage=memory, study_name="s", space={"ligand": LIGAND})
    study.ask_batch(3)
    upswing.copy_study(from_study_name="s", from_storage=memory, to_storage=sqlite_url)
    assert len(sql(sqlite_url, "SELECT 1 FROM upswing_events WHERE length(body) > 10000")) == 1
    assert upswing.load_study(storage=sqlite_url).trials == study.trials
