import pytest

import upswing
from upswing.distributions import FloatDistribution
from upswing.samplers import GPSampler, RandomSampler


@pytest.mark.parametrize("sampler", [GPSampler, RandomSampler])
def test_fifty_different_mixtures_meet_a_sum_that_leaves_room(sampler):
    share = FloatDistribution(0, 1, step=0.01)
    study = upswing.create_study(
        space={"a": share, "b": share, "c": share, "flow rate": FloatDistribution(200, 1000)},
        parameter_constraints=["a + b + c == 1", "a * b <= 0.1", "sum(`flow rate`) <= 40000"],
        sampler=sampler(),
        seed=0,
    )
    batch = [tuple(trial.params.values()) for trial in study.ask_batch(50)]
    assert len(set(batch)) == 50
    assert all(abs(a + b + c - 1) < 1e-12 and a * b <= 0.1 + 1e-12 for a, b, c, _ in batch)
    assert sum(flow for *_, flow in batch) <= 40000
    assert len({mixture[:3] for mixture in batch}) > 25
