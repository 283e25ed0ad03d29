"""What the model learns from failed, discarded and imprecise measurements."""

import math

import numpy as np
import pytest
from oracles import opened, states

from upswing.distributions import FloatDistribution
from upswing.trial import measured_trial

SPACE = {"x": FloatDistribution(0, 1)}


def line(xs, unit=1.0, **options):
    study = opened(None, space=SPACE, **options)
    study.add_trials(measured_trial({"x": x}, SPACE, [unit * x]) for x in xs)
    return study


def estimate(study, x):
    return study.predict([{"x": x}])[0].value.estimate


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_what_a_failed_trial_measured_teaches_the_model_but_never_wins(direction):
    study = line(np.linspace(0, 0.4, 8), direction=direction)
    assert estimate(study, 0.9) > 0
    value = -0.5 if direction == "minimize" else 2.0
    study.add_trial(measured_trial({"x": 0.9}, SPACE, [value], failed=True))
    assert estimate(study, 0.9) == pytest.approx(value, abs=0.05)
    assert study.snapshot().model().data.failed.x.tolist() == [[0.9]]
    assert max(study.best_params["x"], study.recommend().params["x"]) <= 0.4


def test_a_discarded_trial_teaches_nothing():
    study, clean = line([0, 0.3, 0.6, 1]), line([0, 0.3, 0.6, 1])
    study.add_trial(measured_trial({"x": 0.5}, SPACE, [3.0], failed=True))
    assert estimate(study, 0.5) != estimate(clean, 0.5)
    study.discard_trial(4)
    assert study.predict([{"x": 0.5}]) == clean.predict([{"x": 0.5}])
    assert len(study.snapshot().model().data.failed.x) == 0


@pytest.mark.parametrize(("direction", "unit"), [("minimize", 1e-6), ("maximize", -1e6)])
def test_a_value_counts_for_less_the_larger_its_standard_error(direction, unit):
    def pull(error):
        """How far a measurement that is 0.3 too high moves the estimate."""
        study = line(np.linspace(0, 1, 6), unit, direction=direction)
        study.enqueue_trial({"x": 0.5})
        study.tell(study.ask(), 0.8 * unit, standard_error=error and error * abs(unit))
        return estimate(study, 0.5) / unit - 0.5

    assert abs(pull(0.5)) < 0.02 < 0.1 < pull(None)
    assert pull(1e-4) == pytest.approx(pull(None), abs=0.01)


def test_a_lucky_but_imprecise_trial_is_best_and_not_recommended():
    study = line(np.linspace(0, 1, 6))
    study.enqueue_trial({"x": 0.7})
    study.tell(study.ask(), -0.3, standard_error=1.0)
    assert (study.best_params, study.recommend().params) == ({"x": 0.7}, {"x": 0})


@pytest.mark.parametrize("error", [-1, math.inf, math.nan, "a", [1, 2], []])
def test_a_bad_standard_error_leaves_the_trial_running(error):
    study = line([])
    with pytest.raises(ValueError, match="standard error|not a number"):
        study.tell(study.ask(), 1.0, standard_error=error)
    assert states(study) == ["RUNNING"]
