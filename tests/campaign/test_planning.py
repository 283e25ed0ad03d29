"""From a table to a batch, a recommendation and remarks."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

UNIT = {"low": 0, "high": 1}
LINE = Campaign(parameters={"x": UNIT}, objectives={"y": "minimize"})


def results(x):
    return pd.DataFrame({"x": x, "y": (np.array(x) - 0.4) ** 2})


def maximising(parameters, *constraints, **sections):
    return Campaign(
        parameters=parameters,
        objectives={"y": "maximize"},
        parameter_constraints=list(constraints),
        **sections,
    )


def test_rows_out_of_range_inform_and_are_not_recommended():
    table = results([-0.6, -0.4, -0.3, -0.2, -0.1, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5])
    assert LINE.suggest(table).x[0] == pytest.approx(0.4, abs=0.15)
    assert LINE.best(table).x[0] == 1


def test_a_pending_row_is_kept_clear_of():
    table = results(np.linspace(0, 1, 10))
    first = LINE.suggest(table)
    second = LINE.suggest(pd.concat([table, first[["x"]]]))
    assert first.x[0] == pytest.approx(0.4, abs=0.02)
    assert second.x[0] != first.x[0]


def test_a_partly_measured_row_counts_for_what_it_has(rng):
    goals = {"objectives": {"a": "minimize", "b": "maximize"}, "outcomes": {"c": {"min": 1}}}
    campaign = Campaign(parameters={"x": {"low": 0, "high": 1}}, **goals)
    x = np.linspace(0, 1, 30)
    table = pd.DataFrame({"x": x, "a": np.sin(9 * x), "b": x, "c": 2 + 2 * np.cos(9 * x)})
    table.loc[x > 0.3, "b"] = np.nan
    [guess] = campaign.study(table).predict([{"x": 0.9}])
    assert guess.values[0].estimate == pytest.approx(np.sin(8.1), abs=0.05)
    batch = campaign.suggest(table, 3)
    np.testing.assert_allclose(batch["c predicted"], 2 + 2 * np.cos(9 * batch.x), atol=0.1)
    assert (batch["c low"] <= batch["c high"]).all()
    assert campaign.best(table).x.max() < 0.3


def test_a_pool_gives_its_own_untried_rows_until_none_is_left(log):
    pool = pd.DataFrame({"x": [*np.linspace(0, 1, 14), 0.4000000001, 7.0]})
    table = results(pool.x[:12])
    assert LINE.suggest(table, candidates=pool).x[0] == 0.4000000001
    assert sorted(LINE.suggest(table, 5, candidates=pool).x) == sorted(pool.x[12:15])
    assert "1 candidates are left out" in log.text
    assert set(LINE.suggest(None, 4, candidates=pool).x) < set(pool.x)
    with pytest.raises(CampaignError, match="no allowed candidate"):
        LINE.suggest(results(pool.x), candidates=pool)


@pytest.mark.parametrize("y", [[80], [80, 79.5, 5], [5, 5, 5, 5], [1, "failed", 2]])
def test_a_few_rows_always_give_a_batch(y):
    batch = LINE.suggest(pd.DataFrame({"x": np.linspace(0.1, 0.9, len(y)), "y": y}), 2)
    assert batch.x.between(0, 1).tolist() == [True, True]


def test_predictions_that_are_left_out_get_a_remark(log):
    assert LINE.suggest(results([0.5]))["y predicted"].isna().all()
    assert "too few" in log.text


def test_a_failed_row_keeps_what_was_measured():
    campaign = maximising({"x": UNIT}, outcomes={"a": {"max": 1}, "b": {"max": 1}})
    table = campaign.table_in(b"x,y,a,b\n0.5,83,failed,3\n", "t")
    [trial] = campaign.study(table).trials
    assert (trial.state.name, trial.observation.values) == ("FAIL", (83,))
    assert trial.constraints == {"b <= 1.0": 2}


def test_the_yield_of_a_failed_row_informs_the_model():
    campaign, x = maximising({"x": UNIT}, outcomes={"a": {"max": 1}}), np.linspace(0, 1, 21)
    table = pd.DataFrame({"x": x, "y": np.sin(9 * x), "a": [v if v < 0.4 else "failed" for v in x]})
    [prediction] = campaign.study(table).predict([{"x": 0.9}])
    assert prediction.value.estimate == pytest.approx(np.sin(8.1), abs=0.05)


def test_a_table_of_mostly_untried_rows_serves_as_its_own_pool():
    table = results(np.linspace(0, 1, 1501))
    table.loc[table.index % 130 > 0, "y"] = np.nan
    with pytest.raises(CampaignError, match="1,489 rows have no result.*pool.*--candidates"):
        LINE.suggest(table)
    [x] = LINE.suggest(table, candidates=table).x
    assert x == pytest.approx(0.4, abs=0.03)
    assert x in set(table.x[table.y.isna()])
    assert LINE.best(table).x[0] == table.x[table.y.idxmin()]


@pytest.mark.parametrize(
    ("parameter", "written", "counted"),
    [
        ({"low": 0.5, "high": 2.5}, 2.508, 2.5),
        ({"low": 0.5, "high": 2.5}, 0.498, 0.5),
        ({"low": 0.5, "high": 2.5}, 2.6, None),
        ({"low": 0.5, "high": 100}, 0, None),
        ({"low": 1000, "high": 1010}, 1012, None),
        ({"low": 1e-4, "high": 1, "log": True}, 5e-5, None),
        ({"low": 20, "high": 90, "type": "int"}, 68.7, 69),
        ({"low": 20, "high": 90, "type": "int"}, 690, None),
        ({"choices": [90, 105, 120]}, 105.3, 105),
    ],
)
def test_a_dosing_error_counts_as_inside_and_a_row_further_out_is_named(
    parameter, written, counted, log
):
    other = parameter.get("low", 90)
    best = maximising({"x": parameter}).best(pd.DataFrame({"x": [other, written], "y": [1, 9]}))
    assert best.x[0] == (other if counted is None else counted)
    assert ("Row 1 is never recommended" in log.text) == (counted is None)


@pytest.mark.parametrize(
    ("kind", "constraint", "written", "counted"),
    [
        (UNIT, "a + b + c == 1", [0.6, 0.39, 0], [0.61, 0.39, 0]),
        (UNIT | {"step": 0.01}, "a + b + c == 1", [0.34, 0.17, 0.5], [0.34, 0.17, 0.49]),
        ({"low": 0, "high": 100, "type": "int"}, "a + b + c == 100", [50, 33, 16], [51, 33, 16]),
        (UNIT, "a + b <= 0.8", [0.7, 0.104, 0.3], [0.696, 0.104, 0.3]),
        (UNIT, "a * b >= 0.25", [0.5, 0.498, 0.3], [0.5, 0.5, 0.3]),
        (UNIT, "a + b + c == 1", [0.3, 0.3, 0.3], None),
        (UNIT, "a + b + c == 1", [0.55, 0.25, 0.25], None),
    ],
)
def test_a_recipe_within_rounding_error_meets_its_constraint(
    kind, constraint, written, counted, log
):
    campaign = maximising(dict.fromkeys("abc", kind), constraint)
    study = campaign.study(pd.DataFrame([[*written, 1]], columns=[*"abcy"]))
    [trial] = study.trials
    tolerance = 0.003 if "*" in constraint else 0
    assert [*trial.params.values()] == pytest.approx(counted or written, abs=tolerance)
    assert study.allows(trial.params) == bool(counted) == (constraint not in log.text)


def test_a_candidate_within_rounding_error_is_offered_as_it_is_written():
    campaign = maximising(dict.fromkeys("abc", UNIT), "a + b + c == 1")
    pool = pd.DataFrame([[0.33, 0.33, 0.33], [0.5, 0.5, 0]], columns=[*"abc"])
    assert campaign.suggest(pool[1:].assign(y=1), candidates=pool).a[0] == 0.33
    assert campaign.suggest(pool[:1].assign(y=1), 2, candidates=pool).a.tolist() == [0.5]


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ("T + b + c == 1", lambda t, b, c: all(t + b + c == 1)),
        ("3 * T + 7 * b == 2", lambda t, b, c: all(3 * t + 7 * b == 2)),
        ("T + b < 0.3", lambda t, b, c: all(t + b < Decimal("0.3"))),
        ("T * T + b * b <= 0.3", lambda t, b, c: all(t * t + b * b <= Decimal("0.30000001"))),
        ("sum(T + b) == 2", lambda t, b, c: sum(t + b) == 2),
        ("Temp2 <= 0.5", lambda t, b, c: True),
    ],
)
def test_every_suggested_amount_is_rounded_and_meets_the_constraints(constraint, holds, rng):
    campaign = maximising(dict.fromkeys(["T", "b", "c", "Temp2"], UNIT), constraint)
    table = pd.DataFrame(rng.random((12, 4)), columns=[*campaign.space])
    for known in (None, table.assign(y=table["T"] + table.b - (table.c - 0.3) ** 2)):
        batch = campaign.suggest(known, 5)[[*campaign.space]].map(lambda v: Decimal(str(v)))
        assert all(0 <= v <= 1 and v == round(v, 4) for v in batch.to_numpy().ravel())
        assert holds(batch["T"], batch.b, batch.c)


def noisy_hill(rng, count):
    x, z = rng.random((2, count))
    y = 90 - 120 * (x - 0.6) ** 2 - 60 * (z - 0.3) ** 2 + rng.normal(0, 2, count)
    return pd.DataFrame({"x": x, "z": z, "y": y, "mass": 40 + 20 * x + rng.normal(0, 1, count)})


HILL = maximising({"x": UNIT, "z": UNIT}, outcomes={"mass": {"max": 70}})


@pytest.mark.parametrize(
    ("count", "column", "factor"),
    [(6, "y", 10), (30, "y", 10), (30, "y", 0.1), (30, "y", -1000), (15, "mass", 10)],
)
def test_a_slipped_decimal_point_is_named(count, column, factor, rng, log):
    table = noisy_hill(rng, count).sort_values("y", ascending=False, ignore_index=True)
    table.loc[3, column] *= factor
    HILL.best(table)
    [remark] = log.messages
    assert remark.startswith(f"Row 3 has {column} = {table[column][3]:g}, where")


def test_a_slip_in_the_last_row_of_a_long_table_is_named(rng, log):
    table = noisy_hill(rng, 320)
    table.loc[319, ["x", "z", "y", "mass"]] = 0.6, 0.3, 9.0, 52
    HILL.study(table, review=True)
    assert [remark[:17] for remark in log.messages] == ["Row 319 has y = 9"]


def test_clean_tables_get_no_remark(rng, log):
    for count in [5, 8, 12, 20, 40] * 4:
        HILL.study(noisy_hill(rng, count), review=True)
    assert log.messages == []
