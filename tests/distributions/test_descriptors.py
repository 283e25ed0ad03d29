import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from upswing.distributions import (
    CategoricalDistribution,
    distribution_to_json,
    json_to_distribution,
)

NAMES = ["THF", "DMF", "water"]
ROWS = [[66, 4.0], [153, 6.4], [100, np.nan]]
FRAME = pd.DataFrame(ROWS, columns=["boils", "polarity"])
LABELLED = FRAME.set_axis(NAMES)


@pytest.mark.parametrize(
    "descriptors",
    [
        ROWS,
        ((66, 4), (153, 6.4), (100, None)),
        np.array(ROWS),
        np.asfortranarray(ROWS),
        np.ma.masked_equal([[66, 4], [153, 6.4], [100, -1]], -1),
        {"water": ROWS[2], "unused": [0, 0], "DMF": np.array(ROWS[1]), "THF": ROWS[0]},
        {"DMF": {"p": 6.4, "b": 153}, "THF": {"b": 66, "p": 4}, "water": {"b": 100}},
        FRAME,
        FRAME.set_axis([7, 3, 9]),
        FRAME.convert_dtypes(),
        FRAME.astype(object),
        LABELLED[::-1],
        LABELLED.reindex(["unused", *NAMES]),
        FRAME.assign(solvent=NAMES)[::-1],
        [row for _, row in FRAME.iterrows()],
    ],
)
def test_every_usual_form_of_a_table_gives_the_same_distribution(descriptors):
    distribution = CategoricalDistribution(NAMES, descriptors=descriptors)
    np.testing.assert_array_equal(distribution.descriptors, ROWS)
    assert {distribution} == {CategoricalDistribution(NAMES, ROWS)}


@pytest.mark.parametrize(
    "column", [[1, 0, 1], [True, False, True], pd.Series([1, 1, 0], ["water", "THF", "DMF"])]
)
def test_one_number_for_each_choice_is_one_column(column):
    assert CategoricalDistribution(NAMES, column).descriptors.tolist() == [[1], [0], [1]]


def test_row_numbers_are_not_taken_for_choices_but_a_named_index_is():
    assert CategoricalDistribution([2, 0, 1], FRAME).descriptors[0, 0] == 66
    assert CategoricalDistribution([2, 0, 1], FRAME.rename_axis("id")).descriptors[0, 0] == 100
    assert CategoricalDistribution([2, 4, 8], FRAME).descriptors[0, 0] == 66
    assert CategoricalDistribution([2, 4, 8], FRAME.set_axis([8.0, 2, 4])).descriptors[0, 0] == 153


@pytest.mark.parametrize(
    ("descriptors", "message"),
    [
        (ROWS[:2], "each of the 3 choices, but has 2"),
        (np.array(ROWS).T, "each of the 3 choices, but has 2"),
        ([[1, 2], [3], [4, 5]], "'DMF' are 1 numbers"),
        ([[], [], []], "no columns"),
        ([[1], ["2.5"], [3]], "descriptor 0 of 'DMF' is '2.5'"),
        (FRAME.assign(smiles=["C1CCOC1", "CN(C)C=O", "O"]), "'smiles' of 'THF' is 'C1CCOC1'"),
        (np.zeros((3, 2, 2)), "not a number"),
        ([[1, 2], [3, -np.inf], [4, 5]], "descriptor 1 of 'DMF' is infinite"),
        ({"THF": 1, "DMF": 2, "Water": 3}, "no row for the choice 'water'"),
        (FRAME.set_axis(["THF", "DMF", "Water"]), "no row for the choice 'water'"),
        (pd.concat([LABELLED, LABELLED[1:2]]), "several rows for the choice 'DMF'"),
        (np.broadcast_to(0.0, (3, 10**9)), "limit is 4,000,000"),
        ("solvents.csv", "not the str 'solvents.csv'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(descriptors, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CategoricalDistribution(NAMES, descriptors)


def test_distributions_differ_if_their_descriptors_do():
    tables = None, ROWS, ROWS[::-1], [66, 153, 100]
    assert len({CategoricalDistribution(NAMES, table) for table in tables}) == 4


def test_the_table_is_the_distributions_own_and_cannot_be_edited():
    distribution = CategoricalDistribution(NAMES, rows := np.array(ROWS))
    rows[0, 0] = 0
    assert distribution.descriptors[0, 0] == 66
    with pytest.raises(ValueError, match="read-only"):
        distribution.descriptors[0, 0] = 0


def test_copies_by_any_route_are_equal_and_share_one_table():
    distribution = CategoricalDistribution(NAMES, ROWS)
    for other in (
        CategoricalDistribution(NAMES, FRAME),
        copy.copy(distribution),
        pickle.loads(pickle.dumps(distribution)),
        json_to_distribution(distribution_to_json(distribution)),
    ):
        assert other == distribution
        assert other.descriptors is distribution.descriptors


def test_json_has_null_for_a_gap_and_optunas_layout_without_descriptors():
    def attributes(*arguments):
        return json.loads(distribution_to_json(CategoricalDistribution(*arguments)))["attributes"]

    assert attributes(NAMES, ROWS)["descriptors"][2] == [100, None]
    assert attributes(NAMES) == {"choices": NAMES}
