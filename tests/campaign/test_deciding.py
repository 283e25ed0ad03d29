"""What `best`, `predict` and `suggest` offer to someone who has to decide."""

import csv
import io
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import upswing
from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

FILE = """
[parameters]
heat = { low = 20, high = 90, baseline = 30 }
hours = { low = 1, high = 24, baseline = 6 }

[objectives]
Yield = "maximize"

[outcomes]
Price = { max = 3, formula = "heat / 100 + 0.1 * hours" }
"""


def true_yield(heat, hours):
    return 0.8 * heat - 0.1 * (hours - 12) ** 2


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def folder(tmp_path, rng):
    (tmp_path / "c.toml").write_text(FILE)
    heat = np.append([30, 90], rng.uniform(20, 90, 14).round())
    hours = np.append([6, 10], rng.uniform(1, 20, 14).round())
    measured = (true_yield(heat, hours) + rng.normal(0, 1, 16)).round(2)
    table = pd.DataFrame({"heat": heat, "hours": hours, "Yield": measured})
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_csv(tmp_path / "german.csv", index=False, sep=";", decimal=",")
    table.to_excel(tmp_path / "t.xlsx", index=False)
    return tmp_path


def test_best_compares_names_an_untried_setting_and_advises(folder, cli):
    output, remarks = cli("best", "c.toml", "t.csv")
    [row] = rows_of(output)
    assert float(row["Price predicted"]) == float(row["Price high"]) == 1.9
    assert "Against the baseline" in remarks
    assert "It is better" in remarks
    assert "Untried: the model's best new setting is heat = 90" in remarks
    assert "heat is best at the upper end" in remarks


def test_predict_takes_values_or_a_table(folder, cli):
    output, remarks = cli("predict", "c.toml", "t.csv", "--at", "hours=6")
    [row] = rows_of(output)
    assert "As in the recommended setting: heat" in remarks
    assert float(row["Yield low"]) < true_yield(90, 6) < float(row["Yield high"])
    assert list(row) == list(rows_of(cli("suggest", "c.toml", "t.csv")[0])[0])
    (folder / "ask.csv").write_text("Hours;HEAT\n12;50,5\n24;90\n")
    output, remarks = cli("predict", "c.toml", "t.csv", "--at", "ask.csv")
    first, second = rows_of(output)
    assert float(first["Yield predicted"]) == pytest.approx(true_yield(50.5, 12), abs=3)
    assert (second["Price predicted"], second["chance feasible"]) == ("3.3", "0.0")
    assert "Setting 2 is not allowed, because Price <= 3 is not met" in remarks
    frame = Campaign.load(folder / "c.toml").predict(
        folder / "t.csv", [{"heat": 50.5, "hours": 12}]
    )
    assert frame["Yield predicted"][0] == float(first["Yield predicted"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "--at", "hour=6"], "Did you mean 'hours'"),
        (["predict", "--at", "hours=soon"], "--at hours"),
        (["predict"], "Give --at"),
        (["suggest", "-n", 3, "--controls", 2, "--confirm", 2], "Raise -n"),
        (["suggest", "--record"], "goes with --append"),
    ],
)
def test_bad_options_name_their_fix(folder, cli, arguments, message):
    assert message in cli(arguments[0], "c.toml", "t.csv", *arguments[1:])[1]


def test_a_batch_with_controls_confirmations_and_replicates(folder, cli):
    options = ["-n", 12, "--controls", 2, "--confirm", 2, "--replicates", 2]
    rows = rows_of(cli("suggest", "c.toml", "t.csv", *options)[0])
    purposes = Counter(row["purpose"] for row in rows)
    assert purposes == {"control": 2, "confirmation": 2, "new": 4, "replicate": 4}
    settings = [(float(row["heat"]), float(row["hours"])) for row in rows]
    assert settings[:2] == [(30, 6)] * 2
    assert (90, 10) in settings[2:4]
    assert settings[4::2] == settings[5::2]
    assert pdist(np.array(settings[4::2]) / [70, 23], "chebyshev").min() > 0.01
    assert all(round(value, 1) == value for setting in settings for value in setting)


@pytest.mark.parametrize("name", ["t.csv", "german.csv", "t.xlsx"])
def test_a_recorded_batch_is_held_against_its_results(folder, cli, name):
    path = folder / name
    style = {"sep": ";", "decimal": ","} if name == "german.csv" else {}

    def read():
        return pd.read_excel(path) if name.endswith("xlsx") else pd.read_csv(path, **style)

    before = read()
    cli("suggest", "c.toml", name, "-n", 14, "--append", "--record")
    table = read()
    pd.testing.assert_frame_equal(table[:16][list(before)], before, check_dtype=False)
    assert list(table["Well"][[16, 27, 28]]) == ["A1", "A12", "B1"]
    results = table["Yield predicted"][16:] + np.array([100] * 4 + [0] * 10)
    if name.endswith("xlsx"):
        book = openpyxl.load_workbook(path)
        for k, value in results.items():
            book.active.cell(k + 2, 3, value)
        book.save(path)
    else:
        table.loc[16:, "Yield"] = results
        table.to_csv(path, index=False, **style)
    remarks = cli("best", "c.toml", name)[1]
    assert "Round 1, Yield: 10 of 14 results lay inside" in remarks
    assert "too many misses" in remarks
    cli("suggest", "c.toml", name, "--append")
    assert read()["Round"].iloc[-1] == 2


def test_a_shared_setting_can_be_given(folder, cli):
    (folder / "c.toml").write_text(FILE.replace("baseline = 30", "baseline = 30, shared = true"))
    rows = rows_of(cli("suggest", "c.toml", "t.csv", "-n", 4, "--given", "heat=55.25")[0])
    assert [row["heat"] for row in rows] == ["55.25"] * 4
    assert len({row["hours"] for row in rows}) == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_mixtures_first_batch_reaches_the_ends_of_its_ranges(seed):
    ends = {"oil": (5, 30), "soap": (1, 8), "glycerol": (0, 15), "water": (45, 95)}
    campaign = Campaign(
        parameters={name: {"low": low, "high": high} for name, (low, high) in ends.items()},
        objectives={"y": "maximize"},
        parameter_constraints=["oil + soap + glycerol + water == 100"],
    )
    batch = campaign.suggest(n=12, seed=seed)[list(ends)]
    assert list(batch.sum(axis=1)) == pytest.approx([100] * 12)
    for name, (low, high) in list(ends.items())[:3]:
        assert np.ptp(batch[name]) > 0.85 * (high - low)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ({"weight": -1}, "objectives.y.weight"),
        ({"min": 5, "max": 1}, "objectives.y: min must be"),
        ({"formula": "x"}, "every result has a formula"),
        ({"log": True}, "row 1.*log scale.*<0.1"),
    ],
)
def test_mistakes_name_the_key_or_the_row(objective, message):
    sections = {
        "parameters": {"x": {"low": 0, "high": 1}},
        "objectives": {"y": {"direction": "maximize", **objective}},
    }
    with pytest.raises(CampaignError, match=message):
        Campaign(**sections).best(pd.DataFrame({"x": [0.1, 0.2], "y": [3, 0]}))


def test_a_formulas_mistake_names_its_key():
    with pytest.raises(CampaignError, match=r"outcomes.Price.formula: .*'hours'"):
        Campaign(
            parameters={"hours": {"low": 0, "high": 1}},
            objectives={"y": "maximize"},
            outcomes={"Price": {"max": 1, "formula": "2 * hour"}},
        )


@pytest.mark.parametrize("given", [{}, {"heat": 70}])
def test_a_formulas_limit_holds_beside_a_setting_that_applies_only_sometimes(given):
    campaign = Campaign(
        parameters={
            "additive": {"choices": ["none", "salt"], "baseline": "none"},
            "loading": {"low": 0, "high": 2, "when": "additive != 'none'"},
            "hours": {"low": 1, "high": 24, "baseline": 22},
            "heat": {"low": 20, "high": 90, "shared": True, "baseline": 40},
        },
        objectives={"y": "maximize"},
        outcomes={"Price": {"max": 2, "formula": "3 * loading + 0.1 * hours"}},
    )
    batch = campaign.suggest(n=8, given=given)
    prices = 3 * batch["loading"].fillna(0) + 0.1 * batch["hours"]
    assert set(batch["heat"]) == {given.get("heat", 40)}
    assert list(prices > 2 + 1e-9) == [not given] + [False] * 7  # Only the baseline is dearer.
    assert set(batch["additive"]) == {"none", "salt"}


def test_a_program_reports_only_what_has_no_formula(tmp_path, cli):
    (tmp_path / "c.toml").write_text("""
        [parameters]
        x = { low = 0, high = 1 }
        [objectives]
        size = { direction = "minimize", formula = "10 * x" }
        loss = { direction = "minimize", pattern = 'loss=(\\S+)' }
    """)
    program = ["sh", "-c", "echo loss=2; echo loss={x}"]
    cli("run", "c.toml", "--trials", 2, "--", *program)
    study = upswing.load_study(study_name="c", storage=f"sqlite:///{tmp_path / 'c.db'}")
    assert len(study.trials) == 2
    for trial in study.trials:
        x = trial.params["x"]
        assert trial.values == pytest.approx([10 * x, x])
        assert trial.intermediate_values[1] == pytest.approx((10 * x, 2))
