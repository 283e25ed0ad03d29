"""Costs: how they are given and kept, how they end a study, and how they steer it."""

import json
import math
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from oracles import bowl, run, settings_of

import upswing
from upswing.campaign import Campaign
from upswing.campaign.command import Command
from upswing.campaign.program import Program
from upswing.exceptions import CampaignError
from upswing.visualization import plot_optimization_history

SHARE = {"low": 0, "high": 1}


def priced(trial):
    """The price varies a hundredfold with a parameter that hardly matters."""
    size = trial.suggest_float("size", 0, 1)
    trial.set_cost(100**size)
    return bowl(trial) + 1e-3 * (1 - size)


def test_the_latest_cost_stands_and_is_stored(tmp_path):
    study = upswing.create_study(storage=(url := f"sqlite:///{tmp_path}/s.db"))
    trials = [study.ask() for _ in range(4)]
    for trial in trials:
        trial.set_cost(1)
        trial.set_cost(2)
    study.tell(trials[0], 0.5)
    study.tell(trials[1], 0.5, cost=3.5)
    study.tell(trials[2], state=upswing.trial.TrialState.FAIL, cost=0)
    again = upswing.load_study(storage=url)
    assert again.trials_dataframe()["cost"].tolist() == [2, 3.5, 0, 2]
    assert again.total_cost == 7.5
    assert again.correct_trial(1, cost=0.5).system_attrs["corrections"][0]["cost"] == 3.5
    assert study.total_cost == 4.5


@pytest.mark.parametrize("cost", [-1, math.nan, math.inf, "3", [1]])
def test_a_bad_cost_is_refused_and_loses_nothing(cost):
    study = upswing.create_study()
    (trial := study.ask()).set_cost(2)
    for call in (trial.set_cost, lambda cost: study.tell(trial, 0.5, cost=cost)):
        with pytest.raises(ValueError, match="finite number from 0 up"):
            call(cost)
    assert study.tell(trial, 0.5).cost == 2


def test_a_budget_ends_the_study_and_a_resumed_one_keeps_to_it(tmp_path):
    whole = upswing.create_study(seed=0)
    whole.optimize(priced, max_cost=200)
    assert whole.total_cost - whole.trials[-1].cost < 200 <= whole.total_cost
    upswing.create_study(seed=0, storage=(url := f"sqlite:///{tmp_path}/s.db"))
    for count in (12, None, None):
        (resumed := upswing.load_study(storage=url)).optimize(priced, count, max_cost=200)
    assert settings_of(resumed) == settings_of(whole)


def test_a_budget_with_no_costs_is_an_error_that_keeps_the_result():
    study = upswing.create_study()
    with pytest.raises(ValueError, match="set_cost"):
        study.optimize(bowl, max_cost=5)
    assert study.best_trial.number == 0


@pytest.mark.parametrize("paid", [0, 3])
@pytest.mark.parametrize(
    ("error", "cause"), [(OSError("No data"), "No data"), (upswing.TrialPruned(), "PRUNED")]
)
def test_a_budget_that_the_trials_never_use_up_ends_with_the_cause(paid, error, cause):
    def objective(trial):
        if trial.number >= paid:
            raise error
        trial.set_cost(1)
        return 1.0

    study = upswing.create_study()
    with pytest.raises(ValueError, match=f"added no cost.*{cause}"):
        study.optimize(objective, max_cost=5, catch=OSError)
    study.optimize(objective, 40, max_cost=5, catch=OSError)
    assert len(study.trials) == paid + 30 + 40


def test_only_a_call_with_a_budget_changes_the_studys(sqlite_url):
    def limit():
        return study.snapshot().history.costs.limit

    def beside_another_worker(trial):
        upswing.load_study(storage=sqlite_url).optimize(priced, 1)
        return priced(trial)

    study = upswing.create_study(storage=sqlite_url)
    study.optimize(beside_another_worker, 1, max_cost=1000)
    assert limit() == 1000
    study.optimize(priced, 1, max_cost=float("inf"))
    assert limit() is None


def test_durations_count_only_if_the_study_says_so():
    def slow(trial):
        time.sleep(0.01 * trial.suggest_float("x0", 0, 1))
        return bowl(trial)

    assert settings_of(run(slow, 14)) == settings_of(run(bowl, 14))
    timed = run(slow, 3, cost="time")
    assert [t.cost for t in timed.trials] == [t.duration.total_seconds() for t in timed.trials]
    assert run(priced, 1, cost="time").total_cost >= 1
    with pytest.raises(ValueError, match="time"):
        upswing.create_study(cost="money")


def test_a_cost_comes_back_from_another_process():
    study = upswing.create_study(cost="time")
    study.optimize(lambda trial: trial.set_cost(7) or 1.0, 1, executor="process")
    assert study.total_cost == 7


@pytest.mark.parametrize("max_cost", [300, None])
def test_cheap_trials_do_the_exploring(max_cost):
    ends, counts = [], []
    for seed in range(3):
        study = upswing.create_study(seed=seed)
        while study.total_cost < 300:
            study.optimize(priced, 1, max_cost=max_cost)
        ends.append(study.best_value)
        counts.append(len(study.trials))
    assert np.median(counts) > 25  # Random search affords 14.
    assert np.median(ends) < 2e-3


def test_the_last_of_a_budget_goes_to_a_dear_optimum():
    def objective(trial):
        trial.set_cost(10 ** trial.suggest_float("x0", 0, 1))
        return bowl(trial, (0.95, 0.3))

    study = upswing.create_study(seed=0)
    study.optimize(objective, max_cost=200)
    assert study.best_value < 1e-4


def test_the_bar_and_the_history_show_what_is_spent(capsys):
    study = upswing.create_study(seed=0)
    study.optimize(priced, max_cost=50, show_progress_bar=True)
    assert f"cost {study.total_cost:.4g} of 50" in capsys.readouterr().err
    drawn = plot_optimization_history(study, by_cost=True).data[0].x
    assert drawn == pytest.approx(np.cumsum([trial.cost for trial in study.trials]))


def campaign_with(cost):
    return Campaign(parameters={"size": SHARE, "x": SHARE}, objectives={"y": "minimize"}, cost=cost)


def test_a_campaign_reads_its_cost_column_and_favours_cheap_settings():
    table = pd.DataFrame(np.random.default_rng(0).random((14, 2)), columns=["size", "x"])
    table["y"], table["Hours"] = np.sin(9 * table["x"]), 1000 ** table["size"]
    assert campaign_with("hours").study(table).total_cost == pytest.approx(table["Hours"].sum())
    assert campaign_with("size").study(table).total_cost == pytest.approx(table["size"].sum())
    assert campaign_with("hours").suggest(table, 4)["size"].mean() < 0.15
    table.loc[3, "Hours"] = -1
    with pytest.raises(CampaignError, match="cannot be negative"):
        campaign_with("hours").study(table)


@pytest.mark.parametrize(
    ("printed", "cost"), [({"Hours": 2}, 2), ({"hours": -2}, None), ({}, None)]
)
def test_a_program_prints_its_cost_and_keeps_its_result_without(tmp_path, printed, cost):
    line = json.dumps({"y": 0.5} | printed)
    command = [sys.executable, "-c", f"print({line!r})", "{size}", "{x}"]
    config = campaign_with("hours").config
    program = Program(config, Command(command, config), tmp_path)
    with closing(program):
        problem = campaign_with("hours").problem
        [trial] = run(program, 1, problem=problem, checkpoint_root=tmp_path).trials
    assert (trial.value, trial.cost) == (0.5, cost)


def test_costs_that_add_up_to_the_budget_end_it_in_spite_of_rounding():
    study = upswing.create_study()
    study.optimize(lambda trial: trial.set_cost(0.1) or 1.0, max_cost=1)
    assert len(study.trials) == 10
