"""A campaign with a fidelity, over several rounds of a made-up simulation."""

import json
import math

import pandas as pd
import pytest
from commands import rows_of

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

UNIT = {"low": 0, "high": 1}
SHARE = {"low": 0.03, "high": 1}
FILE = """
cost = "share"
[parameters]
x = { low = 0, high = 1 }
share = { low = 0.03, high = 1, fidelity = true }
[objectives]
loss = "minimize"
"""


def campaign(share=SHARE, constraints=(), **others):
    return Campaign(
        parameters={"x": UNIT, "y": UNIT, "share": share | {"fidelity": True}} | others,
        objectives={"loss": "minimize"},
        parameter_constraints=list(constraints),
    )


def simulated(rows, top=1):
    """A lower fidelity flatters, so a cheap row would win if it could."""
    loss = (rows["x"] - 0.3) ** 2 + (rows["y"] - 0.6) ** 2 + rows["share"] / top / 5
    return rows.assign(loss=loss)


def played(campaign, rounds, top=1, **options):
    table = None
    for _ in range(rounds):
        batch = campaign.suggest(table, 3, **options)[list(campaign.space)]
        table = pd.concat([table, simulated(batch, top)], ignore_index=True)
    return table


@pytest.mark.parametrize(
    "share",
    [
        {"low": 0.01, "high": 0.987654321},
        {"low": 0, "high": 3, "type": "int"},
        {"low": 0.1, "high": 2.5, "step": 0.1},
    ],
)
def test_it_tries_cheaply_first_and_ends_at_the_top(share):
    top = share["high"]
    table = played(tuned := campaign(share), 9, top)
    assert (table["share"][:6] < top / 8).all()
    assert list(table["share"][-3:]) == [top] * 3
    assert (table.groupby(["x", "y"])["share"].nunique() > 1).sum() >= 2
    assert not table.duplicated(["x", "y", "share"]).any()
    [best] = tuned.best(table).to_dict("records")
    assert best["share"] == top
    assert math.dist((best["x"], best["y"]), (0.3, 0.6)) < 0.05


def cheap_rows(rng, count=12):
    return simulated(pd.DataFrame(rng.random((count, 2)), columns=["x", "y"]).assign(share=1 / 16))


def test_a_promoted_setting_keeps_all_its_digits_and_its_row_is_named(rng, caplog):
    table = cheap_rows(rng).assign(oven=1 / 3)
    leader = table["loss"].idxmin()
    batch = campaign(oven=UNIT | {"shared": True}).suggest(table, 3)
    assert list(batch.loc[0, ["x", "y", "share"]]) == [*table.loc[leader, ["x", "y"]], 1]
    assert list(batch["oven"]) == [1 / 3] * 3
    assert f"Experiment 1 repeats row {leader} at a higher fidelity" in caplog.text


def test_the_order_of_the_rows_does_not_promote_a_setting_twice():
    table = played(tuned := campaign(), 7).sort_values("share", ascending=False)
    batch = tuned.suggest(table, 3)
    assert batch.merge(table, on=["x", "y", "share"]).empty


def test_only_a_row_at_the_top_is_best_also_under_given_conditions(rng):
    tuned = campaign(damp=UNIT | {"context": True})
    table = cheap_rows(rng).assign(damp=0.5)
    with pytest.raises(CampaignError, match="No row at the top fidelity, share = 1, has all"):
        tuned.best(table, given={"damp": 0.4})
    table.loc[8] = {"x": 0.9, "y": 0.1, "share": 1, "loss": 80, "damp": 0.5}  # That is no slip.
    assert list(tuned.best(table, given={"damp": 0.4})["loss measured"]) == [80]


def test_candidates_need_no_fidelity_and_move_up_when_all_have_been_tried(rng):
    pool = cheap_rows(rng, 6)[["x", "y"]]
    table = played(tuned := campaign(), 4, candidates=pool)
    assert list(table["share"]) == [1 / 16] * 6 + [1] * 6
    assert set(table["x"][:6]) == set(table["x"][6:]) == set(pool["x"])
    with pytest.raises(CampaignError, match="no allowed candidate that is untried"):
        tuned.suggest(table, candidates=pool)


def test_a_large_pool_promotes_its_candidates_and_repeats_none(rng):
    table = played(campaign(), 8, candidates=cheap_rows(rng, 40)[["x", "y"]])
    assert table.duplicated(["x", "y"]).sum() >= 2
    assert not table.duplicated(["x", "y", "share"]).any()
    assert list(table["share"].iloc[[0, -1]]) == [1 / 16, 1]


def test_the_baseline_runs_at_the_top_though_a_cheap_row_has_it():
    tuned = campaign(x=UNIT | {"baseline": 0.5}, y=UNIT | {"baseline": 0.25})
    batch = tuned.suggest(simulated(pd.DataFrame([{"x": 0.5, "y": 0.25, "share": 0.1}])), 2)
    assert list(batch.loc[0, ["x", "y", "share"]]) == [0.5, 0.25, 1]
    assert batch.loc[1, "share"] < 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"share": {"choices": [1, 2]}}, "not choices"),
        ({"share": SHARE | {"shared": True}}, "cannot be shared"),
        ({"share": SHARE | {"context": True}}, "cannot be measured"),
        ({"share": SHARE | {"baseline": 0.5}}, "has no baseline"),
        ({"share": {"low": 1, "high": 1}}, "below its high"),
        ({"mesh": SHARE | {"fidelity": True}}, "mesh: .* one fidelity, and 'share'"),
        ({"x": UNIT | {"context": True}, "y": UNIT | {"context": True}}, "no setting to tune"),
        ({"constraints": ["x + share <= 1"]}, "names the fidelity 'share'"),
    ],
)
def test_a_wrong_fidelity_is_refused_with_its_cause(options, cause):
    with pytest.raises(CampaignError, match=cause):
        campaign(**options)


def test_appended_rows_are_counted_by_their_fidelity(cli, tmp_path):
    (tmp_path / "c.toml").write_text(FILE)
    (tmp_path / "t.csv").write_text("x,share,loss\n0.2,0.1,3\n0.7,0.1,4\n")
    _, said = cli("suggest", "c.toml", "t.csv", "-n", 2, "--append")
    assert "Rows: 2 measured below the top fidelity." in said
    assert list(pd.read_csv(tmp_path / "t.csv")["share"]) == [0.1, 0.1, 0.0625, 0.0625]


@pytest.mark.parametrize("jobs", [1, 2])
def test_run_keeps_its_budget_ends_at_the_top_and_goes_on(cli, tmp_path, jobs):
    (tmp_path / "c.toml").write_text(FILE)
    program = ["awk", "BEGIN { print ({x} - 0.3) ^ 2 + {share} / 5 }"]
    for budget in (4, 7):
        options = ["--max-cost", budget, "--jobs", jobs, "--seed", 0, "--timeout", 60]
        [best] = rows_of(cli("run", "c.toml", *options, "--", *program)[0])
        trials = json.loads(cli("trials", "c.db", "--format", "json")[0])
        shares = [trial["share"] for trial in trials]
        assert shares[0] < 0.1
        assert budget - 2 < sum(shares) <= budget
        assert float(best["share"]) == 1
    assert abs(float(best["x"]) - 0.3) < 0.05
    promoted = [trial for trial in trials if trial["continues"] is not None]
    assert promoted
    for trial in promoted:
        earlier = trials[trial["continues"]]
        assert (earlier["x"], earlier["continued by"]) == (trial["x"], trial["number"])
        assert earlier["below the top fidelity"]

    (tmp_path / "c.toml").write_text(FILE.replace("high = 1, fid", "high = 2, fid"))
    assert "No trial at the top fidelity, share = 2," in cli("best", "c.toml")[1]
