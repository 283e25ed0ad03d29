"""Constraints and several objectives, as a study records and ranks them."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import bowl, run

import upswing
from upswing.distributions import FloatDistribution
from upswing.samplers import GPSampler
from upswing.trial import FixedTrial, TrialState

SMALL = st.integers(-1, 2)


@given(
    st.lists(st.sampled_from(["minimize", "maximize"]), min_size=1, max_size=3),
    st.lists(
        st.tuples(st.tuples(SMALL, SMALL, SMALL), st.dictionaries(st.sampled_from("ab"), SMALL))
    ),
)
def test_the_best_trials_are_those_that_brute_force_finds(directions, results):
    study, scores = upswing.create_study(directions=directions), {}
    for number, (values, constraints) in enumerate(results):
        study.tell(study.ask(), values[: len(directions)], constraints=constraints)
        if all(miss <= 0 for miss in constraints.values()):
            scores[number] = [
                v if d == "maximize" else -v for v, d in zip(values, directions, strict=False)
            ]

    def is_beaten(own):
        return any(s != own and all(map(int.__ge__, s, own)) for s in scores.values())

    assert [t.number for t in study.best_trials] == [
        n for n, s in scores.items() if not is_beaten(s)
    ]


def test_an_infeasible_trial_is_best_in_no_view(log, capsys):
    study = upswing.create_study()
    study.tell(study.ask(), -5.0, constraints={"d": 2})
    study.tell(study.ask(), -9.0, constraints={"c": 0.1})
    assert log.messages[-1].endswith("No trial is feasible yet.")
    with pytest.raises(ValueError, match="No feasible trials"):
        _ = study.best_value
    study.optimize(lambda trial: trial.set_constraint("c", 0) or 3.0, 1, show_progress_bar=True)
    assert study.best_value == 3.0
    assert log.messages[-1].endswith("Best is trial 2 with value: 3.0.")
    assert "best 3 (trial 2)" in capsys.readouterr().err


def test_a_queued_trial_that_breaks_a_known_constraint_runs_but_is_not_best():
    space = dict.fromkeys("ab", FloatDistribution(0, 1))
    study = upswing.create_study(space=space, parameter_constraints=["a + b >= 1"], seed=0)
    study.enqueue_trial({"a": 0, "b": 0})
    study.optimize(lambda trial: trial.params["a"] + 2 * trial.params["b"], 20)
    assert study.trials[0].value == 0
    assert study.best_value == pytest.approx(1, abs=1e-3)


def test_the_three_ways_to_report_a_constraint_give_the_same_study():
    def limit(trial):
        return trial.params["x0"] - 0.2

    def with_setter(trial):
        value = bowl(trial)
        trial.set_constraint("0", limit(trial))
        return value

    told = upswing.create_study(seed=0)
    for _ in range(14):
        told.tell(trial := told.ask(), bowl(trial), constraints=[limit(trial)])
    derived = run(bowl, 14, sampler=GPSampler(constraints_func=lambda trial: [limit(trial)]))
    records = [
        [(t.params, t.constraints) for t in s.trials] for s in (told, derived, run(with_setter, 14))
    ]
    assert records[0] == records[1] == records[2]
    with_setter(fixed := FixedTrial(told.best_params))
    assert fixed.constraints == told.best_trial.constraints


def test_a_broken_constraints_func_loses_no_value():
    study = upswing.create_study(sampler=GPSampler(constraints_func=lambda t: [t.user_attrs["c"]]))
    with pytest.raises(KeyError):
        study.optimize(lambda trial: 4.0, 1)
    assert (study.trials[0].state, study.trials[0].value) == (TrialState.COMPLETE, 4.0)


def test_bad_constraint_values_are_named_and_the_first_good_one_stands():
    study = upswing.create_study()
    trial = study.ask()
    with pytest.raises(ValueError, match="'heat': nan is not a number"):
        trial.set_constraint("heat", math.nan)
    with pytest.raises(ValueError, match="'heat': 'low' is not a number"):
        study.tell(trial, 1.0, constraints={"heat": "low"})
    trial.set_constraint("heat", -1)
    with pytest.warns(UserWarning, match="'heat' is already set"):
        trial.set_constraint("heat", 2)
    assert study.tell(trial, 1.0).constraints == trial.constraints == {"heat": -1.0}


def test_several_objectives_have_no_single_best_and_a_column_each():
    study = upswing.create_study(directions=["maximize", "minimize"])
    trial = study.ask()
    with pytest.raises(ValueError, match="2 objective.*1 values"):
        study.tell(trial, 1.0)
    finished = study.tell(trial, (1, 2), constraints={"c": -1})
    assert study.tell(study.ask(), (1, math.nan)).state is TrialState.FAIL
    study.add_trial(upswing.create_trial(values=[2, 3], constraints={"c": 0}))
    for single in (lambda: study.best_value, lambda: study.direction, lambda: finished.value):
        with pytest.raises(RuntimeError, match="several objectives"):
            single()
    frame = study.trials_dataframe().dropna(subset="values_0")
    assert frame[["values_0", "values_1", "constraints_c"]].values.tolist() == [
        [1, 2, -1],
        [2, 3, 0],
    ]
    assert [trial.number for trial in study.best_trials] == [0, 2]
