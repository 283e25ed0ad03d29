"""How far a trial counts goes wherever the trial goes."""

from dataclasses import replace

import pytest
from oracles import opened, states

from upswing.distributions import FloatDistribution
from upswing.history import Measurement, Observation
from upswing.integration import from_optuna, to_optuna
from upswing.trial import measured_trial

SPACE = {"x": FloatDistribution(0, 1)}
TWO = {"directions": ["minimize", "maximize"]}
OBSERVATIONS = [
    Observation((1.0, 2.0), standard_errors=(0.5, None)),
    Observation(discarded=True),
    Observation(),
    Observation((0.0, None), {"c": -1.0}, (0.25, None), partial=True, constraint_errors={"c": 2}),
    Observation((-9.0, 9.0), partial=True),
]


def original(storage=None):
    study = opened(storage, space=SPACE, **TWO)
    study.tell(study.ask(), [1, 2], standard_error=[0.5, None])
    study.discard_trial(study.tell(study.ask(), [-5, 5]))
    study.tell(study.ask(), None)
    partial = measured_trial(
        {"x": 0.5},
        SPACE,
        [0, None],
        {"c": -1},
        standard_errors=[0.25, None],
        constraint_errors={"c": 2},
    )
    study.add_trials([partial, measured_trial({"x": 1}, SPACE, [-9, 9], failed=True)])
    return study


def added(url):
    opened(url, **TWO).add_trials(original().trials)
    return opened(url)


def stored(url):
    original(url)
    return opened(url)


def through_optuna(url):
    return from_optuna(to_optuna(original(), storage=url))


@pytest.fixture(params=[added, stored, through_optuna])
def study(request, sqlite_url):
    return request.param(sqlite_url)


def test_a_copy_keeps_what_was_discarded_partly_measured_or_failed(study):
    assert [replace(t.observation, measurements={}) for t in study.trials] == OBSERVATIONS
    assert study.trials[3].measurements == {
        "value 0": Measurement(0, 0.25),
        "c": Measurement(-1, 2),
    }
    assert states(study) == ["COMPLETE", "FAIL", "FAIL", "PRUNED", "FAIL"]
    assert [trial.number for trial in study.best_trials] == [0]
    assert study.n_counted == 4


def test_a_correction_makes_each_an_ordinary_trial(study):
    for number in range(1, 5):
        seen = study.correct_trial(number, [number + 1, number + 2], constraints={"c": 0})
        assert (seen.observation.partial, seen.discarded) == (False, False)
        assert "fail_reason" not in seen.system_attrs
    assert [trial.number for trial in study.best_trials] == [0, 1, 2, 3, 4]
    assert study.n_counted == 5
    data = study.snapshot().model().data
    assert (len(data.rows.x), len(data.partial.x), len(data.failed.x)) == (5, 0, 0)


def test_a_constraints_error_is_checked_stored_and_corrected(sqlite_url):
    trial = (study := opened(sqlite_url, space=SPACE)).ask()
    trial.set_constraint("mass", -1)
    for errors, cause in [({"mas": 1}, "'mas', but no such"), ({"mass": -1}, "from 0 up")]:
        with pytest.raises(ValueError, match=cause):
            study.tell(trial, 1, constraint_errors=errors)
    study.tell(trial, 1, constraints=[3, 4], constraint_errors=[None, 0.5])
    study.correct_trial(trial, constraint_errors={"mass": 2})
    assert opened(sqlite_url).trials[0].constraint_errors == {"1": 0.5, "mass": 2}
