"""Settings that a batch shares, and conditions that are measured."""

import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.campaign.tolerance import Bounds
from upswing.exceptions import CampaignError
from upswing.history import Problem

UNIT = {"low": 0, "high": 1}
LOTS = {"choices": ["A", "C=O"], "retired": ["Z"], "context": True}
PLATE = Campaign(
    parameters={
        "x": UNIT,
        "T": UNIT | {"shared": True},
        "wet": UNIT | {"context": True},
        "lot": LOTS,
    },
    objectives={"y": "maximize"},
)
GIVEN = {"wet": 0.123456789, "lot": "A"}


@pytest.fixture
def table(rng):
    x, heat, wet = rng.random((3, 24))
    y = -((x - wet) ** 2) - 0.1 * (heat - 0.5) ** 2
    return pd.DataFrame({"x": x, "T": heat, "wet": wet, "lot": ["A", "C=O"] * 12, "y": y})


def test_a_batch_and_the_best_row_follow_the_given_conditions(table):
    batch = PLATE.suggest(table, 4, given=GIVEN)
    assert (set(batch.wet), set(batch.lot), batch["T"].nunique()) == ({GIVEN["wet"]}, {"A"}, 1)
    assert batch.x.median() < 0.35
    best = PLATE.best(table, given=GIVEN | {"wet": 0.9}).iloc[0]
    assert (best.wet, best.x) == (0.9, pytest.approx(0.9, abs=0.15))
    shown = best[["x", "wet measured", "lot measured", "y measured"]]
    assert list(shown) == list(table.loc[best.row, ["x", "wet", "lot", "y"]])


def test_two_rows_say_nothing_about_other_conditions(table):
    assert PLATE.best(table[:2], given=dict(table.loc[0, ["wet", "lot"]])).row[0] == 0
    with pytest.raises(CampaignError, match="No row has .* too few"):
        PLATE.best(table[:2], given=GIVEN)


def test_conditions_are_read_as_they_are_typed():
    assert PLATE.conditions(["Lot=c=o", "wet = 0,5"]) == {"wet": 0.5, "lot": "C=O"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "Add --given wet=VALUE --given lot=VALUE"),
        (["wett=0.5"], "Did you mean 'wet'"),
        (["x=0.5"], "'x' is chosen, not measured"),
        (["wet"], "NAME=VALUE"),
        (["wet=0.5", "wet=0.6"], "twice"),
        (["wet=damp"], "wet: 'damp' is not a number"),
        (["wet=41"], "41 is not within 0 to 1"),
        (["lot=Z"], "'Z' is not one of the choices"),
        ({"wet": None}, "--given wet"),
    ],
)
def test_a_bad_condition_is_named(given, cause):
    with pytest.raises(CampaignError, match=cause):
        PLATE.conditions(given)


def test_only_a_row_with_no_result_may_lack_its_conditions(table, log):
    table.loc[24] = [0.5, 0.5, None, None, None]
    assert PLATE.study(table).trials[24].params["wet"] == table.wet[23]
    table.loc[24, "y"] = 1
    assert len(PLATE.study(table).trials) == 24
    assert "Row 24 is left out, as its wet is empty." in log.text


def test_a_pool_gives_one_plate_under_the_given_conditions(table, log):
    pool = pd.DataFrame(itertools.product([0.1, 0.4, 0.7], [0.2, 0.6]), columns=["x", "T"])
    batch = PLATE.suggest(table, 5, candidates=pool, given=GIVEN)
    assert (sorted(batch.x), batch["T"].nunique()) == ([0.1, 0.4, 0.7], 1)
    assert set(batch.wet) == {GIVEN["wet"]}
    assert "Only 3 of the candidates that share their T" in log.text
    whole = pd.concat([table, pool.assign(lot=["A", "C=O"] * 3)], ignore_index=True)
    batch = PLATE.suggest(whole, 2, candidates=whole, given=GIVEN | {"lot": "C=O"})
    assert (list(batch["T"]), batch.x.nunique()) == ([0.6, 0.6], 2)


@pytest.mark.parametrize(
    "constraints", [["a + b + s + g == 1"], ["a + b + s + g == 1", "sum(a) <= 9"], ["s + t == 1"]]
)
def test_rounding_keeps_a_shared_value_shared_and_a_given_one_exact(constraints, rng):
    bounds = Bounds(Problem(dict.fromkeys("abstg", PLATE.space["x"]), [], constraints))
    for s in rng.uniform(0.1, 0.5, 4).tolist():
        held = {"s": s, "t": 1 - s, "g": 0.123457}
        batch = [{"a": a, "b": 1 - a - s - held["g"]} | held for a in (rng.random(5) / 4).tolist()]
        rounded = pd.DataFrame(bounds.round(batch, ["g"], ["s", "t"]))
        assert rounded[["s", "t", "g"]].nunique().max() == 1
        assert rounded.g[0] == held["g"]
        np.testing.assert_allclose(rounded, pd.DataFrame(batch), atol=3e-3)
        exact = rounded.map(lambda value: Decimal(str(value)))
        assert exact.map(lambda value: value == round(value, 7)).all(axis=None)
        assert set(exact[["s", "t"] if "t" in constraints[0] else [*"absg"]].sum(axis=1)) == {1}
