import pytest
from oracles import posterior

import upswing
from upswing.analysis.cross_validation import leave_one_out


def test_leaving_out_equals_refitting_without_a_setting_and_its_replicates(rng):
    study = upswing.create_study(sampler=upswing.samplers.RandomSampler(0))
    study.optimize(lambda t: t.suggest_int("a", 0, 5) ** 2 + rng.normal(), 20)
    [member] = (model := study.snapshot().model()).ensemble(0)
    process, x = member.process, member.process.columns.T
    others = (x != x[0]).ravel()
    assert others.sum() < 19
    rest = type(process).given(
        x[others], process.targets[others], process.kernel, process.noise, process.prior_mean
    )
    expected = -member.warp.inverse(posterior(rest, x[:1])[0])
    assert leave_one_out(model).predicted.estimate[0] == pytest.approx(expected[0])
