import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import upswing
from upswing.analysis.cross_validation import leave_one_out


def test_leaving_out_equals_refitting_without_a_setting_and_its_replicates(rng):
    study = upswing.create_study(sampler=upswing.samplers.RandomSampler(0))
    study.optimize(lambda t: t.suggest_int("a", 0, 5) ** 2 + rng.normal(), 20)
    model = study.snapshot().model()
    member = model.metric("value")
    process, x = member.process, member.observed.x
    others = (x != x[0]).ravel()
    assert others.sum() < 19
    rest = type(process).given(
        x[others],
        process.targets[0, others],
        process.kernel,
        process.noise,
        process.prior_mean,
        process.trend,
    )
    mean, sd = rest.predict(x[:1])
    sd = np.sqrt(sd**2 + process.noise)
    median = brentq(lambda level: norm.cdf(level, mean, sd).mean() - 0.5, -10, 10)
    expected = -member.warp.inverse(np.array([median]))
    assert leave_one_out(model, "value").predicted.estimate[0] == pytest.approx(expected[0])


def test_targets_and_outcomes_are_checked_in_their_own_units_and_noise_is_called_poor(rng):
    def objective(trial):
        trial.set_constraint("mass", 3 * (x := trial.suggest_float("x", 0, 1)) - 2)
        return 5 + 4 * x, rng.normal()

    study = upswing.create_study(
        directions=[upswing.Target(7), "minimize"], sampler=upswing.samplers.RandomSampler(0)
    )
    study.optimize(objective, 40)
    model, x = study.snapshot().model(), np.array([trial.params["x"] for trial in study.trials])
    for output, truth in (("value 0", 5 + 4 * x), ("mass", 3 * x - 2)):
        check = leave_one_out(model, output)
        np.testing.assert_allclose(check.observed, truth[check.numbers])
        np.testing.assert_allclose(check.predicted.estimate, truth[check.numbers], atol=0.1)
        assert "do not rely" not in str(check)
    assert "do not rely" in str(leave_one_out(model, "value 1"))
