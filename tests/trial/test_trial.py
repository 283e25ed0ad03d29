import numpy as np
import pytest
from oracles import bowl, run

import upswing
from upswing.trial import FixedTrial


def test_the_older_names_are_suggest_float():
    trial = upswing.create_study().ask()
    trial.suggest_uniform("a", 0, 1), trial.suggest_loguniform("b", 1, 2)
    trial.suggest_discrete_uniform("c", 0, 1, q=0.5)
    ranges = [(d.low, d.high, d.log, d.step) for d in trial.distributions.values()]
    assert ranges == [(0, 1, False, None), (1, 2, True, None), (0, 1, False, 0.5)]


def test_fixed_and_frozen_trials_replay_an_objective():
    study = run(bowl, 3)
    fixed = FixedTrial(study.best_params | {"unused": 1})
    assert bowl(fixed) == bowl(study.best_trial) == study.best_value
    assert fixed.params == study.best_params
    with pytest.raises(ValueError, match="'x1'.*no value"):
        bowl(FixedTrial({"x0": 0.5}))


def test_a_bad_report_is_refused_and_a_repeated_one_ignored():
    study = upswing.create_study()
    trial = study.ask()
    trial.report(np.float32(0.5), 0)
    with pytest.warns(UserWarning, match="already reported"):
        trial.report(2, 0)
    for value, step, cause in (
        ("a", 1, "not a number"),
        (1, -1, "0 or more"),
        ([1, 2], 1, "must match"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            trial.report(value, step)
    assert study.trials[0].intermediate_values == {0: 0.5}
