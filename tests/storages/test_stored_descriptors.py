import numpy as np

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution

ROWS = np.random.default_rng(0).normal(size=(30, 200))
ROWS[3, 5] = np.nan
LIGAND = CategoricalDistribution([f"L{k}" for k in range(30)], ROWS)


def objective(trial):
    params = trial.suggest_all({"ligand": LIGAND, "x": FloatDistribution(0, 1)})
    return ROWS[int(params["ligand"][1:]), 0] + params["x"] ** 2


def test_a_stored_study_with_descriptors_resumes_bit_for_bit(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"

    def sampler():
        return upswing.samplers.GPSampler(seed=0)

    whole = upswing.create_study(sampler=sampler())
    whole.optimize(objective, n_trials=15)
    upswing.create_study(storage=url, study_name="s", sampler=sampler()).optimize(objective, 12)
    resumed = upswing.load_study(storage=url, study_name="s", sampler=sampler())
    assert resumed.trials[0].distributions["ligand"].descriptors.tobytes() == ROWS.tobytes()
    resumed.optimize(objective, n_trials=3)
    assert [t.params for t in resumed.trials] == [t.params for t in whole.trials]
