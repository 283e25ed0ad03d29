"""The campaign file that ``upswing init`` infers from a table."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign, sheets
from upswing.campaign.infer import infer_config

PLAIN = {
    "base": ["KOH", "NaOH", "LiOH"] * 4,
    "pH": [4, 9, 6, 5, 8, 7, 10, 6, 3, 8, 11, 5],
    "temperature": [90, 90, 120, 105, 105, 90, 120, 120, 105, 90, 105, 120],
    "layers": [1, 7, 3, 2, 8, 4, 6, 2, 5, 1, 3, 8],
}
YIELD = np.array([10.2, 50.9, 33.0, 22.4, 71.5, 6.1, 27.6, 44.3, 80.1, 12.8, 61.7, 39.9])


def inferred(columns, *objectives):
    """The text and its sections, which must be able to read the table."""
    content = pd.DataFrame(columns).to_csv(index=False).encode()
    text = infer_config(sheets.readings("t", content), "t", objectives)
    campaign = Campaign(**(sections := tomllib.loads(text)))
    study = campaign.study(campaign.table_in(content, "t"))
    assert all(study.allows(trial.params) for trial in study.trials)
    return text, sections


def test_levels_become_choices_and_only_counts_become_integers():
    assert inferred(PLAIN | {"yield": YIELD})[1]["parameters"] == {
        "base": {"choices": ["KOH", "LiOH", "NaOH"]},
        "pH": {"low": 3, "high": 11},
        "temperature": {"choices": [90, 105, 120]},
        "layers": {"low": 1, "high": 8, "type": "int"},
    }


@pytest.mark.parametrize(
    ("name", "cells", "comment"),
    [
        ("entry", [112, 7, 530, 48, 1204, 93, 771, 15, 2, 64, 300, 9], "only labels"),
        ("Sample_ID", [f"S{k}" for k in range(12)], "only labels"),
        ("Exp. No.", [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6], "only label the rows?"),
        ("Versuch", range(101, 113), "only label the rows?"),
        ("formula", ["[K+].[OH-]", "[Na+].[OH-]", "[Li+].[OH-]"] * 4, "another way to write base?"),
        ("molar mass", [56.1, 40.0, 23.9] * 4, "another way to write base?"),
        ("turnover", YIELD[::-1], "a result?"),
        ("area", (YIELD * 3.7).round(1), "a result?"),
        ("pressure", [1.5] * 12, "fixed?"),
        ("yield sd", YIELD / 20, "error = "),
        ("mass sd", YIELD / 20, "worked out"),
    ],
)
def test_a_column_that_is_no_parameter_is_commented_out(name, cells, comment):
    text, sections = inferred(PLAIN | {name: cells, "yield": YIELD})
    assert (list(sections["parameters"]), list(sections["objectives"])) == ([*PLAIN], ["yield"])
    assert any(name in line and comment in line for line in text.splitlines())


def test_a_name_is_kept_in_place_of_its_smiles_wherever_they_stand():
    columns = {"base_smiles": ["[K+]", "[Na+]", "[Li+]"] * 4} | PLAIN | {"yield": YIELD}
    assert list(inferred(columns)[1]["parameters"]) == [*PLAIN]


def test_results_may_come_before_the_settings():
    sections = inferred({"viscosity": YIELD[::-1], "yield": YIELD} | PLAIN)[1]
    assert (list(sections["parameters"]), list(sections["objectives"])) == ([*PLAIN], ["yield"])


def test_results_that_are_not_asked_for_do_not_become_parameters():
    columns = PLAIN | {"conversion": YIELD[::-1], "y": YIELD, "z": np.roll(YIELD, 3)}
    assert list(inferred(columns, "y")[1]["parameters"]) == [*PLAIN]


@pytest.mark.parametrize("total", [1, 100])
def test_a_mixture_with_rounded_amounts_adds_up_exactly(total, rng):
    amounts = (rng.dirichlet([3, 3, 3], 12).round(2) * total).round(2)
    assert np.ptp(amounts.sum(axis=1)) > 0.009 * total
    _, sections = inferred(dict(zip("ABC", amounts.T, strict=True)) | {"yield": YIELD})
    assert sections["parameter_constraints"] == [f"A + B + C == {total}"]


def test_columns_that_stay_near_100_by_themselves_are_no_mixture(rng):
    columns = {"T": rng.uniform(98, 100, 12), "time": rng.uniform(0.5, 1, 12), "yield": YIELD}
    assert "parameter_constraints" not in inferred(columns)[1]


def test_labels_that_are_mostly_numbers_do_not_stop_the_draft():
    text, _ = inferred({"Sample_ID": [*range(1, 12), "11b"], **PLAIN, "yield": YIELD})
    assert "# Sample_ID is left out: it only labels the rows." in text
