"""The typed problem: results by name, limits that change, bounds, and impossible results."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import opened, states

import upswing
from upswing import Measurement, Metric, Parameter, Problem, Target
from upswing.distributions import FloatDistribution
from upswing.storages import InMemoryStorage
from upswing.trial import measured_trial

SPACE = {"x": FloatDistribution(0, 1)}
YIELD = Metric("yield", "maximize", range=(0, 100))
LAB = Problem(SPACE, [Metric("viscosity", min=500, max=650), YIELD])


def told(problem, *results, storage=None):
    study = opened(storage, problem=problem)
    for each in results:
        study.tell(study.ask(), each)
    return study


def best(study):
    return [trial.number for trial in study.best_trials]


def test_results_by_name_are_stored_raw_and_shown_in_optunas_form(sqlite_url):
    result = {"viscosity": Measurement(600, 5, "at most"), "yield": Measurement(70, 2)}
    told(LAB, result, storage=sqlite_url)
    study = opened(sqlite_url)
    [trial] = study.trials
    assert (study.problem, study.metric_names, study.direction) == (LAB, ["yield"], "maximize")
    assert trial.measurements == result
    assert (trial.values, trial.standard_errors) == ([70], (2,))
    assert trial.constraints == {"viscosity >= 500.0": -100, "viscosity <= 650.0": -50}


def test_a_limit_can_be_changed_in_a_stored_study(sqlite_url):
    results = [{"yield": 60, "viscosity": 600}, {"yield": 80, "viscosity": 700}, {"yield": 90}]
    study = told(LAB, *results, storage=sqlite_url)
    before = study.snapshot()
    assert study.best_value == 60
    opened(sqlite_url, problem=LAB.with_metric("viscosity", max=750))
    assert study.best_value == 80
    assert study.trials[1].constraints["viscosity <= 750.0"] == -50
    assert before.trials[1].constraints["viscosity <= 650.0"] == 50
    study.declare(Problem(SPACE, [YIELD]))
    assert study.best_value == 90
    study.tell(study.ask(), {"yield": 65, "viscosity": 620})  # As a worker still reports it.
    study.declare(LAB)
    assert study.best_value == 65


@settings(max_examples=60)
@given(
    st.sampled_from(["minimize", "maximize", Target(1)]),
    st.sampled_from([(None, 2), (1, None), (1, 2)]),
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from([None, None, "at least", "at most"])),
        min_size=1,
        max_size=5,
    ),
)
def test_a_bound_counts_for_just_what_holds_of_every_value_that_it_allows(goal, limits, rows):
    metric = Metric("y", goal, *limits)
    study = told(Problem(SPACE, [metric]))
    worst = {}
    for number, (value, bound) in enumerate(rows):
        study.tell(study.ask(), Measurement(value, bound=bound))
        allowed = [value, {None: value, "at least": 1e9, "at most": -1e9}[bound]]
        score = min(map(metric.score, allowed))
        if all(metric.min <= each <= metric.max for each in allowed) and score > -1e6:
            worst[number] = score
        assert best(study) == [n for n in worst if worst[n] == max(worst.values())]
        if worst:
            assert study.best_trial.number == best(study)[0]


def test_an_impossible_result_is_kept_but_is_no_evidence(log):
    study = told(Problem(SPACE, [YIELD]), 57, 573, 101, Measurement(120, error=10), -40)
    assert [trial.value for trial in study.trials] == [57, 573, 101, 120, -40]
    values = study.snapshot().history.outcomes.measured("yield").values
    np.testing.assert_equal(values, [57, math.nan, 101, 120, math.nan])
    assert study.best_value == 120
    assert "Trial 1 has yield = 573.0, outside the range from 0 to 100. It is kept, but" in log.text
    study.correct_trial(1, 57.3)
    study.set_metric_ranges([(-50, 60)])
    assert study.best_value == 57.3


def test_a_range_with_one_end_allows_for_noise_on_the_scale_of_the_results():
    problem = Problem(SPACE, [Metric("impurity", "minimize", range=(0, None))])
    assert told(problem, -300, 2.5, -0.05, 0.4).best_value == -0.05


def test_a_constraint_that_a_trial_does_not_set_does_not_apply_to_it():
    study = opened(None)
    study.tell(study.ask(), 0.003)
    study.tell(study.ask(), 10, constraints={"memory": -1})
    study.tell(study.ask(), -5, constraints={"memory": 1})
    assert study.best_value == 0.003
    assert study.problem.metric("memory") == Metric("memory", max=0, optional=True)
    study.declare(Problem(metrics=study.problem.objectives))
    assert study.best_value == 0.003
    study.declare(study.problem.with_metric("memory", max=2))
    assert study.best_value == -5


@pytest.mark.parametrize("key", ["memory <= 9", "value <= 9"])
def test_a_key_that_reads_like_a_limit_is_an_ordinary_constraint(key):
    study = opened(None)
    study.tell(study.ask(), 0.003)
    study.tell(study.ask(), {"value": -5}, constraints={key: 1})
    copy = opened(None)
    copy.add_trials(study.trials)
    assert best(study) == best(copy) == [0]


def test_an_unmeasured_outcome_stays_unknown_in_a_study_that_does_not_declare_it():
    source = told(LAB, {"yield": 90}, {"yield": 60, "viscosity": 600})
    copy = opened(None, direction="maximize")
    copy.add_trials(source.trials)
    assert best(source) == best(copy) == [1]


def test_a_misspelt_result_fails_its_trial_and_is_raised_as_a_wrong_count_is():
    study = opened(None, problem=LAB)
    with pytest.raises(ValueError, match="no metric 'yeild'. Did you mean 'yield'"):
        study.optimize(lambda trial: {"yeild": 60}, 2)
    assert states(study) == ["FAIL"]


def test_a_metric_that_is_dropped_is_left_out_of_a_recommendation():
    study = told(LAB, {"yield": 60, "viscosity": 900})
    study.declare(Problem(SPACE, [YIELD]))
    assert study.recommend().metrics == {"yield": (60, 0, 100)}


@pytest.mark.parametrize("named_first", [True, False])
def test_a_constraint_may_have_the_name_of_an_objective(named_first, sqlite_url):
    study = opened(sqlite_url)
    if named_first:
        study.set_metric_names(["time"])
    study.tell(study.ask(), 5, constraints={"time": 1})
    study.set_metric_names(["time"])
    (trial := study.ask()).set_constraint("time", -3)
    study.tell(trial, {"time": 7})
    found = [(t.value, t.constraints) for t in opened(sqlite_url).trials]
    assert found == [(5, {"time": 1}), (7, {"time": -3})]
    assert study.best_value == 7


def test_objectives_keep_their_values_when_they_are_renamed_under_a_running_worker():
    storage = InMemoryStorage()
    study = opened(storage, directions=["minimize", "maximize"])
    study.tell(study.ask(), [1, 2])
    trial = study.ask()
    opened(storage).set_metric_names(["a", "b"])
    opened(storage).set_metric_names(["b", "a"])
    study.tell(trial, [3, 4])
    assert [t.values for t in study.trials] == [[1, 2], [3, 4]]
    assert study.trials[0].measurements == {"b": Measurement(1), "a": Measurement(2)}


def test_two_workers_that_edit_the_problem_at_once_both_have_their_way():
    storage = InMemoryStorage()
    first, second = opened(storage), opened(storage)
    with first.reading():  # It sees nothing new until it writes.
        second.set_metric_names(["loss"])
        first.declare_space(SPACE)
    assert second.problem == Problem(SPACE, [Metric("loss", "minimize")])


def test_a_study_may_have_only_limits():
    study = told(Problem(SPACE, [Metric("pH", min=6, max=8)]), {"pH": 5}, {"pH": 7}, {}, None)
    assert states(study) == ["COMPLETE", "COMPLETE", "COMPLETE", "FAIL"]
    assert (study.directions, best(study), study.best_trial.value) == ([], [1], None)
    assert study.trials_dataframe()["state"].tolist() == states(study)
    assert study.trials_dataframe()["measurements_pH"].tolist()[:2] == [5, 7]
    assert "<th>pH</th><th>7</th>" in study._repr_html_()
    with pytest.raises(RuntimeError, match="no objective"):
        _ = study.best_value


def test_an_objective_may_return_results_by_name_and_a_correction_keeps_the_rest():
    study = opened(None, problem=LAB)
    study.optimize(lambda trial: {"yield": Measurement(50, 3), "viscosity": 900}, 1)
    study.optimize(lambda trial: {"yield": math.nan, "viscosity": 600}, 1)
    assert (states(study), best(study)) == (["COMPLETE", "FAIL"], [])
    assert study.snapshot().history.outcomes.measured("viscosity").values.tolist() == [900, 600]
    corrected = study.correct_trial(0, {"viscosity": 590})
    assert corrected.measurements == {"yield": Measurement(50, 3), "viscosity": Measurement(590)}
    assert study.correct_trial(1, 70).constraints["viscosity <= 650.0"] == -50
    assert study.best_value == 70


def test_trials_that_are_added_are_matched_by_name_and_judged_by_the_new_limits():
    metrics = [Metric("a", "minimize"), Metric("b", "minimize"), Metric("c", max=1)]
    source = told(Problem(SPACE, metrics), {"a": 1, "b": Measurement(2, bound="at most"), "c": 3})
    problem = Problem(SPACE, [metrics[1], metrics[0], Metric("c", max=5)])
    study = opened(None, problem=problem)
    study.add_trials(source.trials)
    study.add_trial(upswing.create_trial(measurements={"a": 0, "b": 9, "c": 6}))
    study.add_trial(measured_trial({"x": 2}, SPACE, {"a": -1, "c": 0}, problem=problem))
    assert study.trials[0].measurements == source.trials[0].measurements
    assert [t.values for t in study.trials] == [[2, 1], [9, 0], None]
    assert (best(study), study.problem) == ([0], problem)
    with pytest.raises(ValueError, match="no metric 'b'"):  # Its bound would be lost.
        opened(None, directions=["minimize"] * 2).add_trials(source.trials)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: s.tell(0, {"yield": 1, "viscosty": 2}), "no metric 'viscosty'.*'viscosity'"),
        (lambda s: s.tell(0, {"viscosity": 2}), "no number for the objective 'yield'"),
        (lambda s: s.tell(0, {"yield": "high"}), "'yield': 'high' is not a number"),
        (lambda s: s.add_trial(upswing.create_trial(measurements={"viscosity": 1})), "'yield'"),
        (lambda s: s.declare(LAB.with_metric("yield", goal="minimize")), "another study"),
        (lambda s: s.declare(LAB.with_objective_names(["purity"])), "another study"),
        (lambda s: s.set_metric_names(["viscosity"]), "Two metrics are named"),
        (lambda s: upswing.create_study(problem=LAB, space=SPACE), "Give only that"),
        (lambda s: upswing.create_study(problem=Problem(SPACE)), "needs a metric"),
        (lambda s: Metric("y", min=2, max=1), "below max"),
        (lambda s: Metric("y", min=101, range=(0, 100)), "no value within its range"),
        (lambda s: Measurement(1, error=-1), "from 0 up"),
        (lambda s: Measurement(1, bound=">"), '"at least"'),
        (lambda s: Parameter(role="context"), "'measured'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    study = opened(None, problem=LAB)
    study.ask()
    cursor = study.snapshot().cursor
    with pytest.raises(ValueError, match=cause):
        call(study)
    assert study.snapshot().cursor == cursor
