"""Targets, limits alone, ranges and error bars, and what ``best`` shows of a row."""

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

UNIT = {"low": 0, "high": 1}
X = np.linspace(0, 1, 12)


def line(**sections):
    return Campaign(**{"parameters": {"x": UNIT}} | sections)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_a_target_is_approached_and_predicted_in_its_own_units(offset):
    campaign = line(objectives={"pH": {"target": offset + 7}})
    table = pd.DataFrame({"x": X, "pH": offset + 4 + 10 * X})
    first = campaign.suggest(table).iloc[0]
    assert (first.x, first["pH predicted"] - offset) == pytest.approx((0.3, 7), rel=0.02)
    assert list(campaign.best(table).iloc[0][["row", "pH measured"]]) == [3, table.pH[3]]


@pytest.mark.parametrize("far", [1, 3])
def test_a_row_far_from_the_target_is_not_wild_but_a_slip_is(far, rng, log):
    campaign = line(parameters={"a": UNIT, "b": UNIT}, objectives={"pH": {"target": 7}})
    table = pd.DataFrame({"a": [*X, *[0.9, 0.1, 0.8][:far]], "b": [*X, *[0.2, 0.7, 0.4][:far]]})
    table["pH"] = 7 + 6 * (table.a - table.b) + rng.normal(0, 0.02, len(table))
    campaign.study(table, review=True)
    assert log.messages == []
    table.loc[5, "pH"] *= 10
    campaign.study(table, review=True)
    assert [remark[:12] for remark in log.messages] == ["Row 5 has pH"]


def test_limits_alone_are_met_and_no_objective_is_shown():
    campaign = line(outcomes={"mass": {"min": 60, "max": 70}})
    table = pd.DataFrame({"x": X, "mass": 100 * X})
    batch, best = campaign.suggest(table, 2), campaign.best(table)
    assert batch.x.between(0.6, 0.7).all()
    columns = ["x", "mass predicted", "mass low", "mass high", "chance feasible"]
    assert (list(batch), list(best)) == (columns, [*columns, "mass measured", "row"])
    assert (best.row[0], best["mass measured"][0]) == (7, pytest.approx(700 / 11, abs=1e-11))


def test_no_prediction_leaves_its_range_and_an_impossible_result_gets_one_remark(rng, log):
    percent = {"range": [0, 100]}
    campaign = line(
        objectives={"y": {"direction": "maximize"} | percent}, outcomes={"z": {"max": 5} | percent}
    )
    y, z = (np.clip(v + rng.normal(0, 6, 12), 0, 100) for v in (115 * X, 30 - 40 * X))
    table = pd.DataFrame({"x": X, "y": y, "z": z})
    shown = pd.concat([campaign.suggest(table, 3), campaign.best(table)])
    assert (shown["y high"].max(), shown["z low"].min()) == (100, 0)
    table.loc[6, "y"], table.loc[9, "z"] = 690, -0.5
    campaign.study(table, review=True)
    assert [remark.partition(", outside its range")[0] for remark in log.messages] == [
        "Row 6 has y = 690",
        "Row 9 has z = -0.5",
    ]


def test_a_column_of_errors_weighs_its_rows(rng):
    table = pd.DataFrame({"x": X, "y": -((X - 0.3) ** 2), "sd": 0.001})
    table.loc[9, ["y", "sd"]] = 0.3, 0.5
    campaign = line(objectives={"y": {"direction": "maximize", "error": "sd"}})
    assert campaign.best(table).row[0] == 3


def test_errors_are_read_as_they_are_typed(tmp_path):
    campaign = line(objectives={"y": {"direction": "maximize", "error": "y sd", "range": [0, 100]}})
    cells = ["5%;0,5", "5%;± 0,25", "5% ± 2;", "5% ± 2;3", "5%;#DIV/0!", "5%;n/a", ";1"]
    (path := tmp_path / "t.csv").write_text("x;y;Y_SD\n" + "".join(f"0;{c}\n" for c in cells))
    errors = [t.measurements["y"].error for t in campaign.study(path).trials if t.measurements]
    assert errors == [0.5, 0.25, 2, 3, None, None]
    path.write_text("x,y,y sd\n0,5,-1\n")
    with pytest.raises(CampaignError, match="row 2, column 'y sd': a standard error cannot be neg"):
        campaign.study(path)


def test_best_names_replicates_and_keeps_a_parameter_called_row(log):
    campaign = line(parameters={"row": {"choices": ["A", "B"]}}, objectives={"y": "maximize"})
    best = campaign.best(pd.DataFrame({"row": list("BABB"), "y": [8, 1, 9, 7]})).iloc[0]
    assert list(best[["row", "row number", "y measured"]]) == ["B", 3, 7]
    assert "Row 3 has the same settings as rows 0, 2." in log.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"\[objectives\] or \[outcomes\]"),
        ("objectives.y = 7.0", "objectives.y: it must be a table.*target = 7.0"),
        ("objectives.y = { targt = 7 }", "Did you mean 'target'"),
        ('objectives.y = { target = 7, direction = "maximize" }', "either a direction or a target"),
        ("objectives.y = { target = 15, range = [0, 14] }", "target must lie within"),
        ("objectives.y = { target = 7, range = [14, 0] }", "objectives.y.range: it must be"),
        ('objectives.y = { target = 7, error = "x" }', "objectives.y.error: 'x' is a parameter"),
        ("objectives.y = { target = 7, error = 0.5 }", "objectives.y.error"),
        ("outcomes.y = { min = 101, range = [0, 100] }", "no value within its range"),
        ('[objectives]\ny = "maximize"\nrelated = ["a.csv"]', "above the first"),
        ("parameters.z = { choices = [1], shared = true, context = true }", "either chosen"),
        ('parameters.z = { low = 0, high = 1, descriptors = "a.csv" }', "only choices"),
    ],
)
def test_a_wrong_key_is_named(text, cause, tmp_path):
    (path := tmp_path / "c.toml").write_text(f"parameters.x = {{ low = 0, high = 1 }}\n{text}")
    with pytest.raises(CampaignError, match=cause):
        Campaign.load(path)


def test_an_outcomes_row_counts_as_far_as_its_error_allows():
    campaign = line(outcomes={"mass": {"min": 40, "max": 50, "error": "sd"}})
    table = pd.DataFrame({"x": X, "mass": 100 * X, "sd": 0.1})
    table.loc[6, ["mass", "sd"]] = 45, 20  # It is 54.5, and so outside the limits.
    study = campaign.study(table)
    inside, outside = study.predict([{"x": X[5]}, {"x": X[6]}])
    assert outside.constraints["mass <= 50.0"].estimate == pytest.approx(4.5, abs=0.5)
    assert outside.chance_feasible < 0.05 < 0.95 < inside.chance_feasible


def test_a_parameter_that_is_named_like_an_added_column_keeps_its_value():
    campaign = Campaign(
        parameters={"pH measured": {"low": 0, "high": 14}}, objectives={"pH": "maximize"}
    )
    best = campaign.best(pd.DataFrame({"pH measured": [3, 9], "pH": [5, 7]})).iloc[0]
    assert list(best[["pH measured", "pH measured value"]]) == [9, 7]
