import pytest
from oracles import bowl, run, states

import upswing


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
    assert states(study)[20:].count("PRUNED") <= 2
    assert study.best_value < 1e-4
