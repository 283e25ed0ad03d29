"""Constraints that name a choice which has left the list, and zeros inside a range."""

import pandas as pd
import pytest

import upswing
from upswing.campaign import Campaign
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.exceptions import CampaignError

TEXTS = ["solvent != 'THF' or T <= 66"]


def space_with(*solvents):
    return {"solvent": CategoricalDistribution(solvents), "T": FloatDistribution(20, 120)}


def test_a_study_keeps_a_constraint_on_a_choice_that_it_retires(tmp_path):
    terms = {"storage": f"sqlite:///{tmp_path}/a.db", "study_name": "a"}
    terms |= {"parameter_constraints": TEXTS}
    study = upswing.create_study(space=space_with("THF", "DMF"), **terms)
    study.declare_space(space_with("DMF", "water"), TEXTS)
    study = upswing.create_study(space=space_with("DMF", "water"), load_if_exists=True, **terms)
    assert max(trial.params["T"] for trial in study.ask_batch(4)) > 66
    with pytest.raises(ValueError, match="'TFH' is not a choice"):
        study.declare_space(space_with("DMF"), ["solvent != 'TFH'"])
    with pytest.raises(ValueError, match="No values"):
        study.declare_space(space_with("DMF"), ["solvent == 'THF'"])


def test_a_campaign_keeps_a_constraint_on_a_retired_choice(log):
    def campaign(**retired):
        parameters = {"solvent": {"choices": ["DMF"], **retired}, "T": {"low": 20, "high": 120}}
        return Campaign(
            parameters=parameters, objectives={"y": "maximize"}, parameter_constraints=TEXTS
        )

    table = pd.DataFrame({"solvent": ["THF", "THF", "DMF"], "T": [60, 90, 90], "y": [1, 3, 2]})
    assert set(campaign(retired=["THF"]).suggest(table, 3).solvent) == {"DMF"}
    assert f"Row 1 is never recommended, because {TEXTS[0]}" in log.text
    with pytest.raises(CampaignError, match="'THF' is not a choice"):
        campaign()


def test_an_amount_that_is_off_is_exactly_zero_in_any_range(rng):
    for low, high in rng.uniform(0.1, 100, (20, 2)).round(1):
        space = {"a": FloatDistribution(-low, high), "b": FloatDistribution(0, 1)}
        study = upswing.create_study(space=space, parameter_constraints=["a == 0 or b > 2"])
        assert study.ask().params["a"] == 0
