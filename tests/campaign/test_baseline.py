"""The setting that is in use today, as a campaign file gives it."""

import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

BASELINE = {"rate": 0.000312345678, "a": 0.25, "b": 0.75, "layers": 3, "base": "DBU"}


def campaign(baseline, constraint="a + b == 1", **more):
    parameters = {
        "rate": {"low": 1e-5, "high": 0.1, "log": True},
        "a": {"low": 0, "high": 1},
        "b": {"low": 0, "high": 1},
        "layers": {"low": 1, "high": 8, "type": "int"},
        "base": {"choices": ["KOH", "DBU"], "retired": ["NaH"]},
    }
    for name, value in baseline.items():
        parameters[name] |= {"baseline": value} | more.get(name, {})
    return Campaign(
        parameters=parameters, objectives={"y": "maximize"}, parameter_constraints=[constraint]
    )


def settings(batch):
    return batch[list(BASELINE)].to_dict("records")


OTHER = BASELINE | {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("table", [None, pd.DataFrame([OTHER | {"y": 1}])])
def test_the_baseline_comes_first_with_all_its_digits(table):
    first, *others = settings(campaign(BASELINE).suggest(table, 3))
    assert first == BASELINE
    assert BASELINE not in others


@pytest.mark.parametrize("result", [1, None, "failed"])
def test_a_row_that_has_the_baseline_stands_for_it(result):
    table = pd.DataFrame([OTHER | {"y": 2}, BASELINE | {"rate": 3.12e-4, "y": result}])
    assert settings(campaign(BASELINE).suggest(table)) != [BASELINE]
    assert campaign(BASELINE).study(table).problem.baseline == BASELINE


def test_a_partial_baseline_is_completed_within_the_constraints():
    [first] = settings(campaign({"a": 0.123456, "base": "KOH"}).suggest())
    assert (first["a"], first["b"], first["base"]) == (0.123456, pytest.approx(0.876544), "KOH")


def test_a_partial_baseline_is_completed_by_a_candidate():
    pool = pd.DataFrame([OTHER, BASELINE, OTHER | {"layers": 5}])
    first, second = settings(campaign({"a": 0.25}).suggest(n=2, candidates=pool))
    assert (first, second["a"]) == (BASELINE, 0.5)


def test_a_batch_shares_the_baselines_value():
    batch = campaign(BASELINE, rate={"shared": True}).suggest(n=3)
    assert set(batch.rate) == {BASELINE["rate"]}


def test_a_constraint_on_a_whole_batch_does_not_bind_the_baseline_alone():
    batch = campaign(BASELINE, "sum(a) == 2").suggest(n=4)
    assert (batch.a[0], batch.a.sum()) == (0.25, pytest.approx(2))


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [
        ({"a": 2}, "parameters.a: its baseline 2 is not within 0 to 1"),
        ({"a": "half"}, "parameters.a: its baseline 'half'"),
        ({"layers": 2.5}, "not a whole number"),
        ({"base": "NaH"}, r"not one of \['KOH', 'DBU'\]"),
        ({"a": 0.5, "b": 0.2}, "baseline breaks a constraint"),
        ({"a": 0.1}, "baseline breaks a constraint"),
    ],
)
def test_a_baseline_that_is_not_allowed_is_refused(baseline, cause):
    with pytest.raises(CampaignError, match=cause):
        campaign(baseline, "a + b >= 1.2")
