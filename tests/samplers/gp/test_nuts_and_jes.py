"""Fully Bayesian SAAS and multi-objective joint entropy search, through a study."""

import sqlite3
import sys
from contextlib import closing

import moocore
import numpy as np
import pytest
from oracles import run, settings_of, unit_point

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.samplers import GPSampler
from upswing.surrogate import ModelOptions, StudyModel

UNIT_SQUARE = {name: FloatDistribution(0, 1) for name in ("x0", "x1")}


def test_every_nuts_draw_finds_the_few_parameters_that_matter():
    def objective(trial):
        return ((unit_point(trial, 20)[[3, 11]] - 0.3) ** 2).sum()

    snapshot = run(objective, 24, sampler=GPSampler(saas="nuts", n_startup_trials=24)).snapshot()
    model = StudyModel.of(snapshot.history, ModelOptions(**snapshot.model_options))
    lengthscales = np.array(
        [each.lengthscales for each in model.metric("value").process.kernel.draws]
    )
    assert len(np.unique(lengthscales, axis=0)) == 8
    assert set(lengthscales.argsort(axis=1)[:, :2].flat) == {3, 11}


@pytest.mark.parametrize(
    ("objectives", "options"), [(1, {"saas": "nuts"}), (2, {"acquisition": "jes"})]
)
def test_constrained_batches_resume_exactly(objectives, options, tmp_path):
    def opened(name):
        return upswing.create_study(
            directions=["minimize"] * objectives,
            space=UNIT_SQUARE | {"kind": CategoricalDistribution(["a", "b"])},
            sampler=GPSampler(n_startup_trials=8, **options),
            seed=0,
            storage=f"sqlite:///{tmp_path / name}",
            study_name="s",
            load_if_exists=True,
        )

    def go_on(study, size):
        for trial in study.ask_batch(size):
            x, y, kind = trial.params.values()
            values = [(x - c) ** 2 - y + (kind == "a") for c in (0.2, 0.6)[:objectives]]
            study.tell(trial, values, constraints=[y - 0.6])
        return settings_of(study)

    study = opened("first.db")
    go_on(study, 8)
    go_on(study, 2)
    with (
        closing(sqlite3.connect(tmp_path / "first.db")) as source,
        closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
    ):
        source.backup(copy)
    assert go_on(opened("copy.db"), 1) == go_on(study, 1)
    assert len(set(settings_of(study))) == 11
    assert not any("fallback" in trial.system_attrs for trial in study.trials)
    assert np.median([abs(trial.params["x1"] - 0.6) for trial in study.trials[8:]]) < 0.1


def test_jes_spreads_over_the_part_of_the_front_that_is_of_interest():
    def objective(trial):
        return [((unit_point(trial, 2) - [c, 0.5]) ** 2).sum() for c in (0.1, 0.9)]

    sampler = GPSampler(acquisition="jes", reference_point=[0.16, 0.7])
    study = run(objective, 17, directions=["minimize"] * 2, sampler=sampler)
    even = (np.linspace(0.1, 0.5, 9)[:-1, None] - [0.1, 0.9]) ** 2
    found, ideal = (
        moocore.hypervolume(values, ref=[0.16, 0.7])
        for values in ([trial.values for trial in study.trials[10:]], even)
    )
    assert found > 0.85 * ideal


def test_jes_keeps_to_a_known_constraint():
    def objective(trial):
        return (unit_point(trial, 2) - 1) ** 2

    sampler = GPSampler(acquisition="jes", n_startup_trials=6)
    limits = {"parameter_constraints": ["x0 + x1 <= 1"], "space": UNIT_SQUARE}
    study = run(objective, 7, directions=["minimize"] * 2, sampler=sampler, **limits)
    assert 0.9 < sum(study.trials[-1].params.values()) <= 1


@pytest.mark.parametrize("value", ["NUTS", "map", "false", 2])
def test_an_unknown_value_of_saas_is_refused(value):
    with pytest.raises(ValueError, match="saas is False, True or 'nuts'"):
        GPSampler(saas=value)


def test_without_nutpie_the_sampler_gives_the_install_command_before_any_trial(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ImportError, match=r"pip install 'upswing\[nuts\]'"):
        GPSampler(saas="nuts")
