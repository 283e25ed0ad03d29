import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import upswing
from upswing.constraints.parser import parse
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

SPACE = {
    "a": FloatDistribution(0, 1),
    "b": FloatDistribution(0, 1, step=0.25),
    "n": IntDistribution(0, 10),
    "kind": CategoricalDistribution([1, 2]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1", -2),
        ("a + b * 2 / 4", 3.5),
        ("-a ** 2 + 2 ^ -a", -3.75),
        ("a ** b ** 0 * (1e1 + .5)", 21),
        ("max(a, b, 1) - min(a, +b) + abs(-a) + sqrt(4) + log(exp(a))", 7),
        ("`flow (µL/min)` + lambda + model.depth", 18),
    ],
)
def test_arithmetic_follows_the_usual_rules(text, expected):
    values = {"a": 2.0, "b": 3.0, "flow (µL/min)": 5.0, "lambda": 6.0, "model.depth": 7.0}
    ((left, _, _),) = parse(f"{text} <= 0")
    assert left(values, (1, 1)) == pytest.approx(expected)


def test_sum_runs_over_the_batch():
    ((left, _, right),) = parse("sum(2 * a) <= sum(1)")
    values = {"a": np.array([[1.0, 2.0, 4.0]])}
    assert (left(values, (1, 3)), right(values, (1, 3))) == (14, 3)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a + z <= 1"], "'z' is not in the declared space"),
        (["kind <= 1"], "'kind' is categorical"),
        (["a + b"], "ends where an operator"),
        (["a + b = 1"], "'=' stands at position 7"),
        (["a != b"], "'!=' stands"),
        (["flow rate <= 1"], "backticks"),
        (["(a <= 1"], r"in place of '\)'"),
        (["1 <= 2"], "names no parameter"),
        (["a / 0 <= 1"], "not a finite number"),
        (["a * b == 0.5"], "equality must be linear"),
        (["__import__('os').getcwd() <= a"], "__import__ is not one of the functions"),
        (["(" * 999 + "a <= 1"], "nested more than"),
        (["a + " * 9999 + "a <= 1"], "longer than"),
        (["a + b >= 2.1"], r"No values.*a \+ b >= 2.1"),
        (["a <= b", "b < a"], "No values"),
        (["0.3 <= b <= 0.45"], "No values"),
        (["2 * n == 7"], "No values"),
        (["sum(a) <= -1"], "No values"),
        ("a <= 1", "list of strings"),
    ],
)
def test_a_bad_constraint_is_refused_before_the_study_exists(texts, cause):
    storage = upswing.storages.InMemoryStorage()
    with pytest.raises((ValueError, TypeError), match=cause):
        upswing.create_study(space=SPACE, parameter_constraints=texts, storage=storage)
    assert upswing.get_all_study_names(storage) == []


def test_constraints_need_a_space_and_a_sampler_that_keeps_to_them():
    with pytest.raises(ValueError, match="declared in space"):
        upswing.create_study(parameter_constraints=["a <= 1"])
    with pytest.raises(ValueError, match="QMCSampler cannot keep to"):
        upswing.create_study(
            space=SPACE, parameter_constraints=["a <= 1"], sampler=upswing.samplers.QMCSampler()
        )


@pytest.mark.parametrize("text", ["a * a + n * n <= -1", "log(-1 - a) <= 0", "sum(a) >= 1.5"])
def test_what_cannot_be_met_is_an_error_at_the_first_suggestion(text):
    study = upswing.create_study(space=SPACE, parameter_constraints=[text])
    with pytest.raises(ValueError, match="No point was found that meets"):
        study.ask()
    assert study.trials[0].state is upswing.trial.TrialState.FAIL


@given(st.lists(st.sampled_from([*"ab()+-*/^,<>`=1. ", "<=", "sum", "max", "1e999", "é"])))
def test_any_text_parses_or_is_refused_in_words(pieces):
    try:
        comparisons = parse("".join(pieces) + "<= a")
    except ValueError as error:
        assert str(error)  # noqa: PT017
    else:
        left = comparisons[0][0]
        assert np.size(left(dict.fromkeys(left.names, math.pi), (1, 1))) == 1
