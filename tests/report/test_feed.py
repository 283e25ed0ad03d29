"""The data of the page, and how it follows a study, a table and a database."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from oracles import bowl, opened, run

import upswing
from upswing import Measurement, Metric, Problem
from upswing.report import contents
from upswing.report.feed import Feed
from upswing.report.page import as_json
from upswing.report.readers import DatabaseReader, TableReader, follow
from upswing.samplers import RandomSampler
from upswing.storages import RDBStorage

LAB = Path(__file__).parents[2] / "examples/lab"


def fed(study, fit=False):
    (feed := Feed("title")).take(study.snapshot())
    if fit:
        feed.fit(wait=True)
    return feed


def followed(reader, feed):
    """Everything that a page would have, apart from the model."""
    feed.take(*reader.read(None))
    return whole(feed)


def whole(feed):
    update = json.loads(as_json(feed.since()))
    return update["parts"] | {"rows": sorted(update["rows"], key=lambda row: row["number"])}


@pytest.fixture
def lab(tmp_path):
    shutil.copytree(LAB, tmp_path, dirs_exist_ok=True)
    return TableReader(tmp_path / "campaign.toml", tmp_path / "results.csv", None)


def test_an_outcome_is_shown_as_measured_and_predicted_in_its_own_units(lab):
    follow(lab, None, feed := Feed(""))
    feed.fit(wait=True)
    data, table = whole(feed), np.genfromtxt(LAB / "results.csv", delimiter=",", names=True)
    assert data["layout"]["results"][1] == {"name": "viscosity", "max": 55}
    assert data["totals"]["counts"] == {"complete": 22, "failed": 1, "pending": 1}
    for row in (row for row in data["rows"] if row["state"] == "complete"):
        written = table["viscosity"][row["id"] - 2]
        assert row["values"][1] == (None if np.isnan(written) else written)
        assert row.get("infeasible", False) != (written <= 55)
    (pick,) = data["model"]["predictions"]
    best = upswing.campaign.Campaign.load(LAB / "campaign.toml").best(LAB / "results.csv").iloc[0]
    expected = [best[f"viscosity {part}"] for part in ("predicted", "low", "high")]
    assert pick["values"][1] == pytest.approx(expected, rel=1e-5)
    assert pick["chance"] == pytest.approx(best["chance feasible"], abs=1e-3)
    assert data["rows"][pick["number"]]["params"][:3] == list(best[["A", "B", "C"]])


def test_edits_to_a_campaign_are_followed_and_a_broken_one_loses_nothing(lab, tmp_path):
    before, campaign = followed(lab, feed := Feed("")), tmp_path / "campaign.toml"
    campaign.write_text(text := campaign.read_text().replace("max = 55", "min = 56"))
    after = followed(lab, feed)
    assert before["rows"][before["standing"]["best"][0]]["values"][1] <= 55
    assert after["rows"][after["standing"]["best"][0]]["values"][1] >= 56
    campaign.write_text(text + "[")
    assert follow(lab, None, feed).startswith("campaign.toml: ")
    assert whole(feed)["rows"] == after["rows"]


def test_a_table_whose_name_is_not_utf_8_can_be_named_in_an_address(tmp_path):
    (name,) = TableReader(tmp_path / "c.toml", tmp_path / "r\udce9sultats.csv", None).names()
    assert quote(name) == "r%3Fsultats.csv"


def test_an_update_holds_only_what_is_new():
    sizes = []
    for count in (20, 400):
        feed = fed(study := run(bowl, count, sampler=RandomSampler()))
        version = feed.version
        feed.take(study.snapshot())
        assert feed.version == version
        study.optimize(lambda trial: bowl(trial) * 0 + study.trials[1].value, 1)
        feed.take(study.snapshot())
        assert [row["number"] for row in feed.since(version)["rows"]] == [count]
        sizes.append(len(json.dumps(feed.since(version))))
    assert sizes[1] < 1.2 * sizes[0] < 1000


def test_a_feed_that_follows_every_step_ends_as_a_fresh_one():
    study = upswing.create_study(sampler=RandomSampler(0))
    feed = fed(study)
    steps = [
        lambda: study.optimize(lambda trial: trial.suggest_categorical("c", [1]) + bowl(trial), 3),
        lambda: study.ask().report(math.nan, 0),
        lambda: study.enqueue_trial({"x0": 0.5}),
        lambda: study.optimize(lambda trial: trial.suggest_int("late", 0, 2**60) * math.inf, 1),
        lambda: study.correct_trial(1, -5.0),
        lambda: study.discard_trial(1),
        lambda: study.tell(study.ask(), 9.0, constraints={"new": -1}),
        lambda: study.optimize(lambda trial: len(trial.suggest_categorical("c", ["1"])), 1),
        lambda: study.tell(3, state=upswing.trial.TrialState.PRUNED),
    ]
    for step in steps:
        step()
        feed.take(study.snapshot())
        assert {"model": None} | whole(feed) == {"model": None} | whole(fed(study))
    data = whole(feed)
    assert [row["params"][0] for row in data["rows"] if row["number"] in (0, 6)] == ["1", "'1'"]
    assert data["totals"]["counts"] == {"complete": 5, "discarded": 1, "pruned": 1}
    assert [row["number"] for row in data["rows"] if row.get("infeasible")] == []
    assert [row["values"][1] for row in data["rows"]] == [None] * 5 + [-1, None]


@pytest.mark.parametrize("directions", [["maximize"], ["minimize", upswing.Target(2)]])
def test_the_best_trials_are_kept_right_through_ties_limits_and_a_narrowed_range(directions, rng):
    study = upswing.create_study(directions=directions, sampler=RandomSampler(0))
    feed = fed(study)
    for number in range(45):
        trial = study.ask()
        trial.suggest_float("x", 0, 1 if number < 40 else 0.1)
        for _ in range(2):  # While it runs, and then with its result.
            feed.take(study.snapshot())
            data, fresh = whole(feed), whole(fed(study))
            assert (data["standing"], data["figures"]) == (fresh["standing"], fresh["figures"])
            values = rng.integers(0, 3 + number // 5, len(directions)).tolist()
            study.tell(trial, values, constraints={"c": rng.normal(-0.5)}, skip_if_finished=True)


def test_curves_that_are_followed_are_thinned_as_they_age(monkeypatch):
    monkeypatch.setattr(contents, "_ALL_REPORTS", 1200)
    feed = fed(study := upswing.create_study())
    for number in range(130):
        reports = dict.fromkeys(range(12), 1.0)
        study.add_trial(upswing.create_trial(value=number, intermediate_values=reports))
        feed.take(study.snapshot())
    study.discard_trial(0)
    feed.take(study.snapshot())
    lengths = [len(row["curve"]["steps"]) for row in whole(feed)["rows"]]
    assert lengths == [9, 12] + [9] * 28 + [12] * 100


def test_a_users_own_attributes_are_not_taken_for_a_campaigns_or_a_pruners():
    study = upswing.create_study()
    study.set_user_attr("results", "in the wiki")
    study.set_user_attr("artifacts:7", json.dumps({"filename": "plan.pdf"}))
    notes = {"user_attrs": {"row": 7}, "system_attrs": {"pruned": {"predicted": 3}}}
    study.add_trials([upswing.create_trial(value=1, cost=1e308, **notes)] * 2)
    data = whole(fed(study))
    assert data["layout"]["attrs"] == [["results", "in the wiki"], ["artifact", "plan.pdf (7)"]]
    assert [(row["id"], row["attrs"]) for row in data["rows"]] == [
        (k, [["row", 7]]) for k in (0, 1)
    ]
    assert (data["layout"]["unit"], data["totals"]["cost"]["spent"]) == ("Trial", "inf")


def test_a_model_stays_as_a_table_grows_but_not_once_its_rows_have_moved(lab, tmp_path):
    follow(lab, None, feed := Feed(""))
    feed.fit(wait=True)
    head, *rows = (table := tmp_path / "results.csv").read_text().splitlines()
    for kept, has_model in (([*rows, rows[0]], True), (rows[1:], False)):
        table.write_text("\n".join([head, *kept]))
        assert bool(followed(lab, feed)["model"]) is has_model


def test_running_and_pruned_trials_get_ends_that_are_near_the_truth():
    def train(trial, steps=32):
        end = bowl(trial, (0.3,))
        for step in range(steps):
            trial.report(value := end + 0.7**step, step)
        return value

    study = run(train, 12, sampler=RandomSampler())
    for _ in range(2):
        train(study.ask(), 8)
    study.tell(12, state=upswing.trial.TrialState.PRUNED)
    ends = whole(fed(study, fit=True))["model"]["ends"]["trials"]
    for trial in study.trials[12:]:
        ((estimate, low, high),) = (end := ends[str(trial.number)])["values"]
        truth = (trial.params["x0"] - 0.3) ** 2
        assert end["step"] == 31
        assert low < truth < high
        assert estimate == pytest.approx(truth, abs=0.02)  # The last report is 0.08 off.


def test_under_measured_conditions_it_recommends_for_the_latest_and_aims_at_the_target(rng):
    space = {name: upswing.distributions.FloatDistribution(0, 1) for name in ("acid", "damp")}
    study = upswing.create_study(direction=upswing.Target(7), space=space, sampler=RandomSampler(0))
    study.declare_roles(context=["damp"])
    for damp in [*rng.random(24).tolist(), 1.0]:
        trial = study.ask(given={"damp": damp})
        study.tell(trial, 8 - 4 * trial.params["acid"] + 2 * damp)
    data = whole(fed(study, fit=True))
    assert data["model"]["given"] == [["damp", 1.0]]
    picked = data["rows"][data["model"]["predictions"][0]["number"]]
    assert picked["params"][0] == min(
        (t.params["acid"] for t in study.trials), key=lambda a: abs(a - 0.75)
    )
    assert data["standing"]["best"] == [np.argmin([abs(t.value - 7) for t in study.trials])]


def test_of_one_setting_the_trial_under_the_latest_conditions_is_recommended():
    space = {name: upswing.distributions.FloatDistribution(0, 1) for name in ("acid", "damp")}
    study = upswing.create_study(space=space)
    study.declare_roles(context=["damp"])
    for acid, damp in [(0, 1), (0, 0), (0.5, 0), (1, 0), (0.5, 1), (1, 1)]:
        params = {"acid": acid, "damp": damp}
        study.add_trial(upswing.create_trial(params=params, distributions=space, value=acid + damp))
    assert whole(fed(study, fit=True))["model"]["predictions"][0]["number"] == 0


def test_a_related_study_has_its_share():
    related = run(bowl, 30, sampler=RandomSampler(0), study_name="last week")
    study = run(bowl, 8, related=[related])
    ((name, share),) = whole(fed(study, fit=True))["model"]["trust"]
    assert (name, share > 0.5) == ("last week", True)


def test_a_study_with_no_objective_shows_just_its_metrics():
    study = upswing.create_study(problem=Problem(metrics=[Metric("mass", min=1, max=2)]))
    feed = fed(study)
    for mass in (3, 1.5, 1.2):
        study.tell(study.ask(), {"mass": mass})
        feed.take(study.snapshot())
    data = whole(feed)
    assert data["layout"]["results"] == [{"name": "mass", "min": 1, "max": 2}]
    assert [row["values"] for row in data["rows"]] == [[3], [1.5], [1.2]]
    assert data["standing"] == {"best": [1], "ruledOut": None}


def test_rows_follow_a_changed_limit_and_what_later_results_make_possible():
    metrics = [Metric("y", "minimize", range=(0, None)), Metric("mass", max=2)]
    feed = fed(study := upswing.create_study(problem=Problem(metrics=metrics)))
    steps = [
        (lambda: study.tell(study.ask(), {"y": 1, "mass": 1}), 0),
        (lambda: study.tell(study.ask(), {"y": 0.5, "mass": 3}), 0),
        (lambda: study.declare(study.problem.with_metric("mass", max=4)), 1),
        (lambda: study.tell(study.ask(), {"y": -2, "mass": 1}), 1),
        (lambda: study.tell(study.ask(), {"y": 900, "mass": 1}), 2),
    ]
    for step, best in steps:
        step()
        feed.take(study.snapshot())
        assert {"model": None} | whole(feed) == {"model": None} | whole(fed(study))
        assert whole(feed)["standing"]["best"] == [best]


def test_the_records_of_trials_give_raw_results_and_mark_bounds_and_impossible_ones():
    metrics = [Metric("yield", "maximize", range=(0, 100)), Metric("viscosity", max=55)]
    study = upswing.create_study(problem=Problem(metrics=metrics))
    study.tell(study.ask(), {"yield": 573, "viscosity": Measurement(55, bound="at least")})
    study.tell(study.ask(), {"yield": 60, "viscosity": 0.1}, constraints={"c": -1})
    keys = ["yield", "viscosity", "miss of c", "impossible"]
    records = [[record[key] for key in keys] for record in upswing.report.trial_records(study)]
    assert records == [[573, ">55", None, "yield"], [60, 0.1, -1, None]]


def test_an_outcome_has_its_standard_error():
    campaign = upswing.campaign.Campaign(
        parameters={"x": {"low": 0, "high": 1}},
        objectives={"y": "minimize"},
        outcomes={"purity": {"min": 90, "error": "sd"}},
    )
    table = pd.DataFrame({"x": [0.5], "y": [1], "purity": [95], "sd": [0.25]})
    assert whole(fed(campaign.study(table)))["rows"][0]["errors"] == [None, 0.25]


def test_the_records_of_trials_have_their_costs():
    study = upswing.create_study()
    for cost in (0, 2.5, None):
        study.tell(study.ask(), 1, cost=cost)
    assert [record["cost"] for record in upswing.report.trial_records(study)] == [0, 2.5, None]


def test_a_campaign_with_only_limits_is_predicted_within_its_outcomes_range():
    campaign = upswing.campaign.Campaign(
        parameters={"x": {"low": 0, "high": 1}}, outcomes={"purity": {"min": 90, "range": [0, 100]}}
    )
    table = pd.DataFrame({"x": [0, 0.2, 0.4, 0.6, 0.7], "purity": [60, 75, 88, 97, 99.9]})
    data = whole(fed(campaign.study(table), fit=True))
    assert [row["values"][-1] for row in data["rows"]] == list(table["purity"])
    (along,) = data["model"]["results"][-1]["params"]
    assert np.max(along["chart"]["traces"]["band 0"]["y"]) == 100


def test_a_stored_study_keeps_to_its_edited_campaign(sqlite_url, tmp_path):
    opened(sqlite_url, seed=0).optimize(lambda trial: trial.suggest_int("n", 1, 5), 20)
    reader, feed = (
        DatabaseReader(lambda: RDBStorage(sqlite_url), tmp_path / "c.toml", None),
        Feed(""),
    )
    for low in (1, 3):
        (tmp_path / "c.toml").write_text(
            f'objectives.y = "minimize"\nparameters.n = {{ low = {low}, high = 5, type = "int" }}'
        )
        follow(reader, None, feed)
        feed.fit(wait=True)
        data = whole(feed)
        numbers = [*data["standing"]["best"], data["model"]["predictions"][0]["number"]]
        assert [data["rows"][number]["params"] for number in numbers] == [[low], [low]]
    assert data["rows"][data["standing"]["ruledOut"]]["params"] == [1]


def test_another_log_that_takes_a_studys_place_is_not_joined_to_it(sqlite_url, tmp_path):
    reader, feed = DatabaseReader(lambda: RDBStorage(sqlite_url), None, None), Feed("")
    for count in (2, 1, 3):
        opened(f"sqlite:///{tmp_path}/{count}.db").optimize(lambda _, count=count: count, count)
        with (
            closing(sqlite3.connect(tmp_path / f"{count}.db")) as backup,
            closing(sqlite3.connect(tmp_path / "study.db")) as database,
        ):
            backup.backup(database)
        assert [row["values"] for row in followed(reader, feed)["rows"]] == [[count]] * count


def test_a_stored_study_is_copied_only_when_its_log_has_grown(sqlite_url, monkeypatch):
    (study := opened(sqlite_url)).optimize(bowl, 1)
    reader, copies = DatabaseReader(lambda: RDBStorage(sqlite_url), None, None), []
    copy = upswing.Study.snapshot
    monkeypatch.setattr(upswing.Study, "snapshot", lambda self: copies.append(1) or copy(self))
    assert [len(reader.read(None)[0].trials) for _ in range(3)] == [1, 1, 1]
    study.ask()
    assert [len(reader.read(None)[0].trials) for _ in range(3)] == [2, 2, 2]
    assert len(copies) == 2


def test_the_trial_of_a_worker_that_has_gone_silent_stops_showing_as_running(sqlite_url, tmp_path):
    reader, feed = DatabaseReader(lambda: RDBStorage(sqlite_url), None, None), Feed("")
    states = []

    def look():
        states.append([row["state"] for row in followed(reader, feed)["rows"]])

    def objective(trial):
        look()
        with closing(sqlite3.connect(tmp_path / "study.db")) as database, database:
            database.execute("UPDATE upswing_leases SET due = 0")
        look()
        return 1

    opened(RDBStorage(sqlite_url, heartbeat_interval=600)).optimize(objective, 1)
    look()
    assert states == [["running"], ["discarded"], ["complete"]]


def test_a_database_is_awaited_and_may_be_made_anew(sqlite_url, tmp_path):
    reader, feed = DatabaseReader(lambda: RDBStorage(sqlite_url), None, None), Feed("")
    assert follow(reader, None, feed) == "study.db has no study."
    assert not list(tmp_path.iterdir())
    for count, remove in [
        (3, lambda: None),
        (2, lambda: upswing.delete_study(study_name="s", storage=sqlite_url)),
        (1, lambda: [path.unlink() for path in tmp_path.iterdir()]),
    ]:
        remove()
        opened(sqlite_url).optimize(lambda trial, count=count: count, count)
        assert [row["values"] for row in followed(reader, feed)["rows"]] == [[count]] * count
    upswing.create_study(storage=sqlite_url, study_name="another")
    assert followed(reader, feed)["title"] == "s"
