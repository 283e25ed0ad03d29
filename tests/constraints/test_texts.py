import pytest
from hypothesis import given
from hypothesis import strategies as st

import upswing
from upswing.constraints import parse_constraints
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

SPACE = {
    "a": FloatDistribution(0, 1),
    "b": FloatDistribution(0, 1, step=0.25),
    "n": IntDistribution(0, 10),
    "kind": CategoricalDistribution([1, 2]),
    "solvent": CategoricalDistribution(["THF", "toluene", "1,4-dioxane", None]),
    "dry": CategoricalDistribution([True, False]),
}


def allows(text, params, space=None):
    space = space or dict.fromkeys(params, FloatDistribution(-10, 10))
    return all(constraint.allows(params) for constraint in parse_constraints([text], space))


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
    assert allows(f"{expected} - 1e-5 <= {text} <= {expected} + 1e-5", values)
    assert not allows(f"{text} > {expected}", values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("not + or <= 3", True),
        ("not - or >= 0", False),
        ("not <= and", True),
        ("count + in + true == 15", True),
        ("not not > 1", True),
        ("not (not > 1) and or == 2", True),
        ("or > 2 or and > 3 or count(count, not) == 2", True),
        ("in in [4, 5] AND NOT in not in (5,)", True),
    ],
)
def test_the_words_of_logic_still_serve_as_names(text, expected):
    values = {"not": 1, "or": 2, "and": 3, "count": 4, "in": 5, "true": 6}
    assert allows(text, values) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("solvent == \"1,4-dioxane\" and 'THF' != solvent", True),
        ("solvent in ['THF', None]", False),
        ("dry and dry == true and dry != False", True),
        ("not dry or kind == 2.0", False),
        ("count(dry, kind, a + b) == 3", True),
        ("a > 0.1 or b > 0.1 and n > 0", False),
        ("a == 0 or b > 0.9 and n > 0", True),
    ],
)
def test_choices_are_written_as_people_write_them(text, expected):
    params = {"a": 0.0, "b": 0.25, "n": 0, "kind": 1, "solvent": "1,4-dioxane", "dry": True}
    assert allows(text, params, SPACE) == expected


def test_choices_that_span_many_orders_of_magnitude_are_told_apart():
    space = {"eps": CategoricalDistribution([0, 1e-12, 1e-8, 1e-6, 1, 1000])}
    texts = ["eps != 1e-12", "count(eps) == 1", "eps <= 2e-8"]
    study = upswing.create_study(space=space, parameter_constraints=texts)
    assert study.ask().params == {"eps": 1e-8}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a + z <= 1"], "'z' is not in the declared space"),
        (["solvent <= 1"], "'solvent' is categorical.*'THF' is no number"),
        (["count(solvent) <= 1"], "'solvent' is categorical"),
        (["solvnet == 'THF'"], "'solvnet' is not in .* Did you mean 'solvent'"),
        (["solvent != 'tolune' or a < 1"], "'tolune' is not a choice.* Did you mean 'toluene'"),
        (["solvent in ['thf']"], "'thf' is not a choice.* Did you mean 'THF'"),
        (["solvent != THF"], "in quotes, as in 'THF'"),
        (["solvent != 'THF"], "closing quote"),
        (["solvent != \u2018THF\u2019"], "straight quotes"),
        (["solvent == 'THF' or 'toluene'"], "ends where an operator"),
        (["kind != 3"], r"3 is not a choice of 'kind', which has \[1, 2\]"),
        (["kind == '1'"], "'1' is not a choice"),
        (["dry == 1"], "1 is not a choice"),
        (["a == 'THF'"], "only be compared with a choice"),
        (["a or b > 0"], "needs a comparison of its own"),
        (["a > 0 || b > 0"], "written with and, or and not"),
        (["count(a > 0) <= 1"], "a comparison is no number"),
        (["count(a - b) <= 1"], "count takes parameters or totals"),
        (["count() <= 1"], "in place of a number or a name"),
        (["sum(a) <= 1 or b > 0"], "covers a batch"),
        (["a * b == 0 or n > 0"], "equality must be linear"),
        (["not " * 999 + "a <= 1"], "nested more than"),
        (["(a < 1 or " * 999], "nested more than"),
        (["a<1 or " * 2000 + "a<1"], "more than 2000 comparisons"),
        (["count(a, b) >= 3"], "No values"),
        (["a + b == 1.5", "n < 9", "count(a, b) <= 1"], r"of \['a \+ b == 1.5', 'count.* 1'\]"),
        (["solvent == 'THF' and not (solvent == 'THF' or dry)"], "No values"),
        (["kind * kind > 4"], "No values"),
        (["kind * n * b > 20"], "No values"),
        (["sum(kind) < 1"], "No values"),
        (["a + b"], "ends where an operator"),
        (["a + b = 1"], "'=' stands at position 7"),
        (["flow rate <= 1"], "backticks"),
        (["(a <= 1"], r"where '\)' should follow"),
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
    assert study.trials == []


PIECES = [*"abn()[]+-*/^,<>`'=1. ", "<=", "!=", "==", "sum", "max", "count", "1e999", "é"]
PIECES += [" or ", " and ", " not ", " in ", "solvent", "'THF'", "dry", "true", "kind"]


@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["", "<= a"]))
def test_any_text_parses_or_is_refused_in_words(pieces, end):
    params = {"a": 0.5, "b": 0.5, "n": 3, "kind": 1, "solvent": "THF", "dry": True}
    try:
        assert allows("".join(pieces) + end, params, SPACE) in (True, False)
    except ValueError as error:
        assert str(error).startswith("Constraint")  # noqa: PT017
