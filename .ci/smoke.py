"""A quick pass through every part of an installed Upswing, for other versions and platforms."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit

import upswing
from upswing.integration import UpswingSearchCV

CAMPAIGN = 'parameters.x = { low = 0, high = 1 }\nobjectives.loss = "minimize"'


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parabola(trial):
    return (trial.suggest_float("x", -1, 2) - 0.5) ** 2 + trial.suggest_int("n", 0, 1)


def command(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "upswing", *words], capture_output=True)
    errors = done.stderr.decode(errors="replace")
    assert done.returncode == status, errors
    assert "Traceback" not in errors
    return errors if status else done.stdout.decode()


def test_the_package_is_installed_with_its_types():
    package = Path(upswing.__file__).parent
    assert package.is_relative_to(sys.prefix)
    assert (package / "py.typed").exists()


def test_a_stored_study_finds_the_optimum_and_is_plotted():
    study = upswing.create_study(seed=0, storage="sqlite:///s.db")
    study.optimize(parabola, 25)
    assert not any("fallback" in trial.system_attrs for trial in study.trials)
    assert upswing.load_study(storage="sqlite:///s.db").best_value == study.best_value < 1e-3
    assert len(study.trials_dataframe()) == 25
    assert "plotly" in upswing.visualization.plot_contour(study).to_html(include_plotlyjs=False)


def test_cma_es_and_several_objectives_work():
    study = upswing.create_study(sampler=upswing.samplers.CmaEsSampler(seed=0))
    study.optimize(parabola, 60)
    assert study.best_value < 0.05
    study = upswing.create_study(seed=0, directions=["minimize"] * 2)
    study.optimize(lambda trial: (parabola(trial), trial.params["x"]), 14)
    assert upswing.visualization.plot_hypervolume_history(study, [5, 5]).data[0].y[-1] > 20


def test_trials_run_in_worker_processes():
    study = upswing.create_study(storage="sqlite:///s.db")
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 4, n_jobs=2, executor="process")
    assert [trial.value for trial in study.trials] == [trial.params["x"] for trial in study.trials]


def test_trials_run_on_dask():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, **local) as client:
        study = upswing.create_study()
        study.optimize(lambda trial: trial.suggest_int("n", 3, 3), 2, executor=client)
    assert [trial.value for trial in study.trials] == [3, 3]


@pytest.mark.skipif("UPSWING_TEST_POSTGRES" not in os.environ, reason="There is no server.")
def test_a_study_is_kept_in_postgresql():
    place = {"storage": os.environ["UPSWING_TEST_POSTGRES"], "study_name": "smoke"}
    upswing.create_study(**place).optimize(parabola, 3)
    assert len(upswing.load_study(**place).trials) == 3
    upswing.delete_study(**place)


def test_a_study_moves_to_optuna_and_back():
    pytest.importorskip("optuna")
    (study := upswing.create_study()).optimize(parabola, 3)
    back = upswing.integration.from_optuna(upswing.integration.to_optuna(study))
    assert back.best_params == study.best_params


@pytest.mark.filterwarnings("ignore")
def test_a_scikit_learn_search_lists_every_setting():
    space = {"alpha": stats.norm(0, 1)}  # Below zero, a fit fails.
    search = UpswingSearchCV(Ridge(), space, n_iter=14, cv=ShuffleSplit(2, random_state=0))
    search.set_params(random_state=0).fit(*load_diabetes(return_X_y=True))
    assert len(search.cv_results_["params"]) == len(search.cv_results_["rank_test_score"]) == 14
    assert search.best_score_ == search.study_.best_value > 0.2


def test_the_commands_tune_a_program():
    Path("c.toml").write_text(CAMPAIGN)
    program = [sys.executable, "-c", "import sys; assert sys.argv[1] == '*'; print({x})", "*"]
    command("run", "c.toml", "--trials", "3", "--jobs", "2", "--", *program)
    assert command("trials", "c.db").count("COMPLETE") == 3
    assert "Usage" in command("run", "--help")
    assert "Missing argument 'CAMPAIGN" in command("run", status=2)
    assert "--jobs" in command("run", "c.toml", "--jobs", "0", "--", "{x}", status=2)


def test_the_app_serves_its_page_and_edits_both_files():
    Path("c.toml").write_text(f"# Kept\n{CAMPAIGN}")
    words = [sys.executable, "-m", "upswing", "app", "--no-browser", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().strip()

            def ask(method, path, body=None):
                url = address.replace("/?", f"/api/campaigns/c{path}?")
                with urlopen(
                    Request(url, body and json.dumps(body).encode(), method=method)
                ) as got:
                    return json.load(got)

            with urlopen(address) as page:
                assert b"var Vue" in page.read()
            was = ask("GET", "")["sections"]
            ask("PUT", "", {"was": was, "sections": was | {"outcomes": {"mass": {"max": 1}}}})
            [row] = ask("POST", "/suggest", {"append": True})["batch"]
            ask("POST", "/rows", {"changes": [{"id": row["id"], "cells": {"loss": 7}}]})
        finally:
            app.kill()
    assert Path("c.toml").read_text().startswith("# Kept")
    assert Path("c.csv").read_text().endswith(",7,\n")


def test_the_commands_work_on_tables():
    shutil.copytree(Path(__file__).parents[1] / "examples/lab", ".", dirs_exist_ok=True)
    assert "[parameters]" in command("init", "results.csv", "-o", "draft.toml")
    for table in ("results.csv", "new.xlsx"):
        batch = command("suggest", "campaign.toml", table, "-n", "2", "--append")
        assert len(batch.splitlines()) == 3
    command("suggest", "campaign.toml", "new.xlsx", "-n", "1", "--append")
    command("report", "campaign.toml", "results.csv")
    assert "plotly" in Path("report.html").read_text("utf-8")
