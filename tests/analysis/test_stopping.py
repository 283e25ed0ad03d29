import numpy as np
from oracles import bowl, unit_point

import upswing


class TestConvergence:
    def stopped(self, objective, **options):
        study = upswing.create_study(seed=0)
        study.optimize(objective, 80, callbacks=[upswing.ConvergenceCallback(**options)])
        return study

    def test_it_stops_once_a_bowl_is_solved(self):
        study = self.stopped(bowl, tolerance=1e-3)
        assert len(study.trials) < 50
        assert study.best_value < 1e-3

    def test_it_goes_on_while_the_model_cannot_rule_out_a_gain(self, rng):
        assert len(self.stopped(lambda trial: 0 * bowl(trial), patience=5).trials) == 80
        rugged = self.stopped(
            lambda t: np.sin(40 * unit_point(t, 2)).sum(), patience=1, chance=1e-3
        )
        assert len(rugged.trials) > 30
