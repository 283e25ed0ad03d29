"""Each mistake gets an error that names the cause, and the study stays usable."""

import math

import pytest
from oracles import bowl

import upswing
from upswing.distributions import FloatDistribution, IntDistribution
from upswing.samplers import GPSampler, QMCSampler
from upswing.trial import TrialState


@pytest.fixture
def study():
    study = upswing.create_study(seed=0)
    study.optimize(bowl, 1)
    yield study
    study.optimize(bowl, 11)
    assert study.trials[-1].state is TrialState.COMPLETE


@pytest.mark.parametrize(
    ("suggest", "cause"),
    [
        (lambda t: t.suggest_float("p", 2, 1), "'p': low=2.0 is above high=1.0"),
        (lambda t: t.suggest_float("p", 0, 1, log=True), "'p': log=True needs low above 0"),
        (lambda t: t.suggest_float("p", 0, math.inf), "'p': high must be finite"),
        (lambda t: t.suggest_float("p", math.nan, 1), "'p': low must be finite"),
        (lambda t: t.suggest_float("p", -1e308, 1e308), "'p':.*too wide"),
        (lambda t: t.suggest_float("p", "0", 1), "'p': low must be a number"),
        (lambda t: t.suggest_float("p", 0, 1, step=0), "'p': step must be above 0"),
        (lambda t: t.suggest_int("p", 0.5, 3), "'p': low must be a whole number"),
        (lambda t: t.suggest_int("p", 0, 3, step=-1), "'p': step must be above 0"),
        (lambda t: t.suggest_categorical("p", []), "'p': choices is empty"),
        (lambda t: t.suggest_categorical("p", {"a", "b"}), "'p': choices must be a list"),
        (lambda t: t.suggest_int("x0", 0, 1), "'x0': it is a float.*cannot become an integer"),
        (lambda t: t.suggest_float("x0", 1, 2, log=True), "'x0':.*a float on a log scale"),
        (lambda t: t.suggest_categorical("x0", [1]), "'x0':.*cannot become categorical"),
        (lambda t: t.suggest_float(3, 0, 1), "name must be a string"),
    ],
)
def test_a_bad_parameter(study, suggest, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        study.optimize(suggest, 1)
    assert study.trials[-1].state is TrialState.FAIL


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1.0, 2.0],), r"1 objective.*2 values: \[1.0, 2.0\]"),
        (([],), "0 values"),
        ((math.nan, TrialState.COMPLETE), "not a number"),
        ((1.0, TrialState.FAIL), "cannot be told values"),
        ((None, TrialState.RUNNING), "ends as COMPLETE, PRUNED or FAIL"),
    ],
)
def test_a_bad_result_can_be_told_again(study, arguments, cause):
    trial = study.ask()
    with pytest.raises(ValueError, match=cause):
        study.tell(trial, *arguments)
    assert study.tell(trial, 5.0).value == 5.0


def test_an_objective_with_too_many_values_stops_the_loop_and_keeps_them(study):
    with pytest.raises(ValueError, match="2 values"):
        study.optimize(lambda trial: (1.5, 2.5), 3)
    assert "[1.5, 2.5]" in study.trials[1].system_attrs["fail_reason"]


def test_telling_a_trial_that_is_not_this_studys_to_finish(study):
    study.enqueue_trial({})
    strangers = {7: "no trial 7", -1: "no trial -1", 1: "still queued"}
    for trial, cause in (strangers | {upswing.create_study().ask(): "belongs to"}).items():
        with pytest.raises(ValueError, match=cause):
            study.tell(trial, 1.0)


def test_a_bad_ask_starts_no_trial(study):
    for space in ({"x0": IntDistribution(0, 1)}, {"x0": (0, 1)}):
        with pytest.raises((ValueError, TypeError), match="'x0'"):
            study.ask(space)
    assert len(study.trials) == 1


def test_a_queued_value_of_the_wrong_kind(study):
    study.enqueue_trial({"x1": "high"})
    with pytest.raises(ValueError, match="'x1': the value must be a number"):
        study.optimize(bowl, 1)
    with pytest.raises(ValueError, match="'x': the value must be a number"):
        upswing.create_study(space={"x": FloatDistribution(0, 1)}).enqueue_trial({"x": "high"})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: upswing.create_study(direction="max"), "'maximize' or Target.*, not 'max'"),
        (lambda: upswing.create_study(seed=-1), "seed must be"),
        (lambda: upswing.create_study(space={"x": (0, 1)}), "'x'.*upswing.distributions"),
        (lambda: upswing.create_study(sampler="gp"), "sampler must be"),
        (lambda: upswing.create_study(storage=3), "storage must be"),
        (lambda: upswing.create_study().optimize(bowl, "3"), "n_trials must be"),
        (lambda: upswing.create_study().optimize(bowl, 1, catch=[3]), "catch must hold"),
        (lambda: GPSampler(acquisition="best"), "acquisition is one of"),
        (lambda: GPSampler(kappa=1.0), "kappa goes with"),
        (lambda: GPSampler(xi=math.nan), "xi must be"),
        (lambda: QMCSampler(qmc_type="grid"), "'sobol' or 'halton'"),
    ],
)
def test_a_bad_option(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
