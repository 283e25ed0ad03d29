"""Where pruned trials are taken to end."""

import math

import numpy as np
import pytest
from oracles import bowl, run, states

import upswing
from upswing.surrogate.imputation import with_pruned_imputed
from upswing.trial import TrialState

COMPLETE = [({0: 400, 1: 30}, 1.0), ({0: 100, 1: 10}, 2.0), ({0: 300, 1: 20}, 3.0),
            ({0: 200, 1: 40}, 5.0), ({0: 500, 1: 50}, 9.0)]  # fmt: skip
"""Losses by step, in other units and another order than the final ones."""


def imputed(reports, complete=COMPLETE, signs=(1,)):
    """The final loss in each objective of a trial that is pruned after these reports."""
    study = upswing.create_study(directions=["minimize" if s > 0 else "maximize" for s in signs])
    for curve, final in [*complete, (reports, None)]:
        trial = study.ask()
        for step, loss in curve.items():
            trial.report(np.multiply(signs, loss), step)
        if final is None:
            study.tell(trial, state=TrialState.PRUNED)
        else:
            study.tell(trial, np.multiply(signs, final))
    history = study.snapshot().history
    scores = history.outcomes.scores(len(history.trials))
    losses = -with_pruned_imputed(history, scores)
    assert losses[:-1, 0].tolist() == [final for _, final in complete]
    assert np.isnan(scores[-1]).all()
    return losses[-1].tolist()


@pytest.mark.parametrize("signs", [(1,), (-1,), (1, -1)])
@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        pytest.param({0: 400}, 5, id="the fourth then is the fourth in the end"),
        pytest.param({0: 450}, 7, id="between two ranks"),
        pytest.param({1: 50, 0: 100}, 9, id="the last step counts"),
        pytest.param({0: 0}, 3, id="no better than the median"),
        pytest.param({0: 700}, 13, id="past the worst, along the overall slope"),
    ],
)
def test_a_pruned_trial_keeps_its_rank_among_the_complete_ones(reports, expected, signs):
    assert imputed(reports, signs=signs) == pytest.approx([expected] * len(signs))


def test_each_objective_is_ranked_by_itself():
    assert imputed({0: (400, 500)}, signs=(1, -1)) == pytest.approx([5, 9])


def test_complete_trials_that_say_nothing_at_that_step_play_no_part():
    others = [({0: math.nan}, 100.0), ({1: 1}, 200.0), ({0: 1}, math.inf)]
    assert imputed({0: 450}, COMPLETE + others) == pytest.approx([7])


@pytest.mark.parametrize(
    ("reports", "complete"),
    [
        ({}, COMPLETE),
        ({0: math.nan}, COMPLETE),
        ({0: math.inf}, COMPLETE),
        ({2: 1}, COMPLETE),
        ({0: 1}, COMPLETE[:1]),
        ({0: 1}, [({0: 2}, 1.0), ({0: 2}, 3.0)]),
        ({0: 1}, [({0: 2}, 1.0), ({0: 3}, 1.0)]),
    ],
)
def test_with_nothing_to_compare_nothing_is_made_up(reports, complete):
    assert math.isnan(*imputed(reports, complete))


@pytest.mark.parametrize("reports", [True, False])
def test_the_default_sampler_leaves_a_region_where_every_trial_is_pruned(reports):
    def objective(trial):
        loss = bowl(trial, (0.3, 0.6))
        if reports:
            trial.report(100 * loss, 0)
        if trial.params["x0"] > 0.5:
            raise upswing.TrialPruned
        return loss

    study = run(objective, 40)
    assert states(study)[20:].count("PRUNED") <= 4  # Two or three are retries.
    assert study.best_value < 1e-4
