"""Dosing errors and rounding, under forbidden combinations and counts."""

from decimal import Decimal

import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.campaign.tolerance import Bounds
from upswing.distributions import IntDistribution
from upswing.history import Problem

CAMPAIGN = Campaign(
    parameters={name: {"low": 0, "high": 1} for name in "abc"}
    | {"T": {"low": 20, "high": 120}, "solvent": {"choices": ["THF", "DMF"]}},
    objectives={"y": "maximize"},
    parameter_constraints=[
        "a + b + c == 1",
        "count(a, b, c) == 2",
        "a == 0 or a >= 0.1",
        "solvent != 'THF' or T <= 66",
    ],
)


@pytest.mark.parametrize(
    ("written", "counted"),
    [
        ([0.6, 0.39, 0, 70, "DMF"], [0.61, 0.39, 0, 70, "DMF"]),
        ([0.099, 0.901, 0, 70, "DMF"], [0.1, 0.9, 0, 70, "DMF"]),
        ([0, 1, 0.001, 70, "DMF"], [0, 0.999, 0.001, 70, "DMF"]),
        ([0.5, 0.5, 0, 66.3, "THF"], [0.5, 0.5, 0, 66, "THF"]),
        ([0.5, 0.5, 0, 70, "THF"], None),
        ([0.5, 0.499, 0.001, 70, "DMF"], None),
        ([0.001, 0.999, 0, 70, "DMF"], None),
        ([0, 0.995, 0, 70, "DMF"], None),
    ],
)
def test_a_dosing_error_is_forgiven_but_nothing_is_switched_on_or_off(written, counted, log):
    study = CAMPAIGN.study(pd.DataFrame([[*written, 1]], columns=[*CAMPAIGN.space, "y"]))
    assert [*study.trials[0].params.values()] == (counted or written)
    assert ("never recommended" in log.text) == (counted is None)


@pytest.mark.parametrize(
    "amounts",
    [(0, 1 - 2e-7, 2e-7), (1 / 3, 0, 2 / 3), (0.1 + 1e-9, 0.9 - 1e-9, 0), (0, 5e-5, 0.99995)],
)
def test_rounding_switches_nothing_on_or_off(amounts):
    setting = dict(zip("abc", amounts, strict=True)) | {"T": 65.9999999, "solvent": "THF"}
    [rounded] = Bounds(CAMPAIGN.problem).round([setting])
    written = [Decimal(str(rounded[name])) for name in "abc"]
    assert [each > 0 for each in written] == [each > 0 for each in amounts]
    assert (sum(written), rounded["T"]) == (1, 66)
    assert all(each == round(each, 4) for each in written)


@pytest.mark.parametrize("text", ["log(a) >= -1", "b / a <= 2", "n != 1", "a / 0 + sqrt(b) <= 1"])
def test_a_row_that_no_dosing_error_explains_stays_as_it_is(text):
    space = CAMPAIGN.space | {"n": IntDistribution(0, 10)}
    written = {"a": 0.0, "b": 0.5, "c": 0.5, "T": 50.0, "solvent": "DMF", "n": 1}
    assert Bounds(Problem(space, parameter_constraints=[text])).snap(written) == written
