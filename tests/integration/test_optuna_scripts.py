"""What scripts that were written for Optuna expect."""

import importlib
import sys

import optuna
import pytest
from oracles import opened

import upswing

both = pytest.mark.parametrize("library", [optuna, upswing], ids=["optuna", "upswing"])
pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::optuna.exceptions.ExperimentalWarning"
)


@both
@pytest.mark.parametrize("limit", ["n_trials", "timeout"])
def test_a_negative_limit_runs_nothing(library, limit):
    study = library.create_study()
    study.optimize(lambda trial: 1.0, **{limit: -1})
    assert study.trials == []


@pytest.mark.parametrize(
    ("library", "name"),
    [(optuna, "GridSampler"), (upswing, "GridSampler"), (upswing, "BruteForceSampler")],
)
def test_a_sampler_says_whether_a_study_has_exhausted_it(library, name):
    grid = [{"n": [0, 1, 2]}] if name == "GridSampler" else []
    sampler = getattr(library.samplers, name)(*grid)
    study, said = library.create_study(sampler=sampler), []
    for _ in range(3):
        said.append(sampler.is_exhausted(study))
        study.optimize(lambda trial: trial.suggest_int("n", 0, 2), 1)
    assert [*said, sampler.is_exhausted(study)] == [False, False, False, True]


@both
def test_derived_constraints_are_among_the_system_attributes(library):
    sampler = library.samplers.TPESampler(constraints_func=lambda t: [-1.5, *range(11)])
    study = library.create_study(sampler=sampler)
    study.optimize(lambda trial: 0.0, 1)
    assert study.trials[0].system_attrs["constraints"] == (-1.5, *range(11))


@both
def test_a_trial_made_by_hand_may_list_its_constraints_there(library):
    study = library.create_study()
    for value, constraint in [(0, 1.0), (1, -1.0)]:
        study.add_trial(
            library.create_trial(value=value, system_attrs={"constraints": [constraint]})
        )
    assert study.best_value == 1


@both
def test_the_private_names_that_other_libraries_use(library):
    study = library.create_study(directions=["minimize"] * 2)
    trial_id = study.ask()._trial_id  # noqa: SLF001
    same = library.load_study(study_name=study.study_name, storage=study._storage)  # noqa: SLF001
    assert same.trials[0]._trial_id == trial_id  # noqa: SLF001
    assert same._is_multi_objective()  # noqa: SLF001


def test_listed_constraints_follow_a_correction_into_a_database(sqlite_url):
    study = opened(sqlite_url)
    study.tell(study.ask(), 1.0, constraints=[1, 2])
    before = study.snapshot()
    study.correct_trial(0, constraints=[-1, 2])
    assert opened(sqlite_url).trials[0].system_attrs["constraints"] == (-1, 2)
    assert before.trials[0].system_attrs["constraints"] == (1, 2)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("upswing.integration.OptunaSearchCV", "UpswingSearchCV"),
        ("from upswing.integration import OptunaSearchCV", "UpswingSearchCV"),
        ("from upswing.integration.xgboost import XGBoostPruningCallback", "integration itself"),
        ("upswing.terminator", "ConvergenceCallback"),
        ("from upswing import terminator", "ConvergenceCallback"),
        ("from upswing.terminator.callback import TerminatorCallback", "ConvergenceCallback"),
        ("from upswing.storages import RetryFailedTrialCallback", "rerun_of"),
        ("import upswing.visualization.matplotlib", "Plotly"),
        ("upswing.samplers.TPESampler().sample_relative", "plan"),
        ("class Own(upswing.samplers.BaseSampler): sample_relative = None", "plan"),
        ("upswing.create_study().ask().relative_params", "trial.params"),
        ("upswing.importance.FanovaImportanceEvaluator", "no evaluator"),
        ("upswing.samplers.Typo", "no attribute 'Typo'"),
    ],
)
def test_a_name_that_we_lack_says_what_to_use(code, advice):
    with pytest.raises((AttributeError, ImportError, TypeError), match=advice):
        exec(code)


@pytest.mark.parametrize("package", ["", ".artifacts", ".samplers", ".storages", ".visualization"])
def test_each_public_name_of_optunas_is_here_or_has_advice(package):
    ours, unexplained = importlib.import_module(f"upswing{package}"), set()
    for name in importlib.import_module(f"optuna{package}").__all__:
        try:
            getattr(ours, name)
        except AttributeError as error:
            unexplained |= {name} if "no attribute" in str(error) else set()
    assert unexplained <= {"BaseJournalLogStorage", "_CachedStorage"}


def test_importing_every_integration_needs_no_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "upswing.integration.hugging_face", None)
    exec("from upswing.integration import *", names := {})
    assert {"OptunaSampler", "UpswingSearchCV", "from_optuna", "to_optuna"} <= names.keys()
