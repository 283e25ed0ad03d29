"""Results that prove less than their number says: bounds, slips and impossible values."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.history import Measurement

X = np.linspace(0, 1, 12)


def line(objective="maximize", **sections):
    return Campaign(
        parameters={"x": {"low": 0, "high": 1}}, objectives={"y": objective}, **sections
    )


def hill():
    noise = np.random.default_rng(0).normal(0, 0.5, len(X))
    return pd.DataFrame(
        {"x": X, "y": (80 - 100 * (X - 0.55) ** 2 + noise).round(1), "z": 400 + 99 * X}
    )


def with_cell(table, row, column, cell):
    table = table.astype(object)
    table.loc[row, column] = cell
    return table


@pytest.mark.parametrize(
    ("cell", "limits", "is_met"),
    [
        (">600", {"max": 650}, False),
        (">650", {"max": 650}, False),
        ("<650", {"max": 650}, True),
        ("<700", {"max": 650}, False),
        ("≥600", {"min": 300}, True),
        ("<600", {"min": 300}, False),
        (">600", {"min": 300, "max": 650}, False),
    ],
)
def test_a_bound_meets_a_limit_only_if_it_proves_that(cell, limits, is_met):
    study = line(outcomes={"z": limits}).study(with_cell(hill(), 6, "z", cell))
    assert (study.best_trial.number == 6) == is_met


def test_a_bound_is_shown_as_one():
    table = with_cell(with_cell(hill(), 6, "y", ">85"), 6, "z", "<455")
    best = line(outcomes={"z": {"max": 650}}).best(table).iloc[0]
    assert list(best[["row", "y measured", "z measured"]]) == [6, ">85", "<455"]


def test_a_row_without_its_outcome_is_not_known_to_meet_the_limit():
    best = line(outcomes={"z": {"max": 650}}).best(with_cell(hill(), 6, "z", None))
    assert best.row[0] in (5, 7)


def test_an_outcome_that_no_row_has_gives_no_chance_of_being_feasible(log):
    best = line(outcomes={"z": {"max": 650}}).best(hill().assign(z=None)).iloc[0]
    assert (best.row, best["chance feasible"], best["z predicted"]) == (6, None, None)
    assert "No complete row has 'z'" in log.text


RANGED = {"direction": "maximize", "range": [0, 100]}


@pytest.mark.parametrize("objective", ["maximize", RANGED])
def test_a_doubted_result_is_no_evidence_and_is_run_again_once(objective, log):
    campaign = line(objective)
    table = with_cell(hill(), 1, "y", 573)
    best = campaign.best(table).iloc[0]
    assert (best.row, best["y predicted"]) == (6, pytest.approx(80, abs=1))
    assert "Row 1 has y = 573" in log.text
    first, second = campaign.suggest(table, 2).x
    assert first == X[1] != second
    table.loc[12] = X[1], None, None
    assert campaign.suggest(table).x[0] != pytest.approx(X[1], abs=0.01)


@pytest.mark.parametrize(("count", "slips"), [(14, [2, 7, 12]), (90, [3, 20, 41, 66, 85])])
@pytest.mark.parametrize(("direction", "cell"), [("minimize", -999), ("maximize", 9999)])
def test_several_slips_do_not_hide_each_other(count, slips, direction, cell):
    x = np.linspace(0, 1, count)
    table = with_cell(pd.DataFrame({"x": x, "y": 50 + 30 * x}), slips, "y", cell)
    study = line(direction).study(table)
    assert [trial.number for trial in study.trials if "doubted" in trial.user_attrs] == slips
    assert study.best_value == {"minimize": 50, "maximize": 80}[direction]


@pytest.mark.parametrize(
    "objective", ['"maximize"', '{ direction = "maximize", range = [0, 100] }']
)
@pytest.mark.parametrize("cell", [573, -57.3])
def test_each_command_names_a_doubted_result(objective, cell, cli, tmp_path):
    with_cell(hill(), 0, "y", cell).to_csv(tmp_path / "t.csv", index=False)
    text = f"parameters.x = {{ low = 0, high = 1 }}\nobjectives.y = {objective}"
    (tmp_path / "c.toml").write_text(text)
    said = {name: cli(name, "c.toml", "t.csv")[1] for name in ("best", "report")}
    assert all(f"Row 2 has y = {cell}" in remarks for remarks in said.values())
    assert "Rows: 11 measured, 1 doubted." in said["best"]


@pytest.mark.parametrize(
    ("stored", "number_format", "expected"),
    [
        (600, '">"0', Measurement(600, bound="at least")),
        (0.25, r"\<0.00", Measurement(0.25, bound="at most")),
        (0.99, '"≥ "0%', Measurement(99, bound="at least")),
        (0.02, '[<0.05]"<0.05";0.00', Measurement(0.02)),
    ],
)
def test_a_number_that_a_workbook_shows_as_a_bound_is_one(
    stored, number_format, expected, tmp_path
):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.active.append([0.5, stored])
    book.active["B2"].number_format = number_format
    book.save(tmp_path / "t.xlsx")
    assert line().study(tmp_path / "t.xlsx").trials[0].measurements == {"y": expected}


def test_a_slip_in_an_outcome_leaves_its_limit_unknown():
    table = with_cell(hill().assign(z=np.where(X > 0.5, 510 + 20 * X, 490 + 20 * X)), 6, "z", 52.1)
    assert line(outcomes={"z": {"max": 505}}).best(table).row[0] == 5


@pytest.mark.parametrize("again", [[570], [570, 577]])
def test_replicates_that_agree_confirm_each_other(again, log):
    table = with_cell(hill(), 1, "y", 573)
    table = pd.concat([table, pd.DataFrame({"x": X[1], "y": again})], ignore_index=True)
    assert line().best(table).x[0] == X[1]
    assert "counts as not measured" not in log.text


def test_a_replicate_that_disagrees_settles_a_slip():
    table = with_cell(hill(), 1, "y", 573)
    table.loc[12] = X[1], 58.1, None
    assert line().best(table).row[0] == 6
    assert line().suggest(table).x[0] != X[1]


def test_a_doubted_candidate_is_offered_again():
    table = with_cell(hill(), 1, "y", 573)
    pool = pd.DataFrame({"x": [*X, 0.5]})
    assert list(line().suggest(table, 3, candidates=pool).x) == [X[1], 0.5]


def test_best_says_how_well_an_outcome_is_predicted_too(cli, tmp_path):
    hill().to_csv(tmp_path / "t.csv", index=False)
    text = 'parameters.x = { low = 0, high = 1 }\nobjectives.y = "maximize"\noutcomes.z.max = 650'
    (tmp_path / "c.toml").write_text(text)
    remarks = cli("best", "c.toml", "t.csv")[1]
    assert "y: R² " in remarks
    assert "z: R² " in remarks
