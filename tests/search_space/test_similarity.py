import itertools
import math
from decimal import Decimal

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.distributions.union import union
from upswing.gp.kernel import correlations
from upswing.samplers import GPSampler
from upswing.search_space.similarity import positions

NAMES = [f"L{k}" for k in range(40)]
SIZE = dict(zip(NAMES, np.random.default_rng(0).permutation(40) / 39, strict=True))
X = FloatDistribution(0, 1)


def distances(choices, descriptors=None):
    return pdist(positions(CategoricalDistribution(choices, descriptors)).rows, "sqeuclidean")


def ligands(names=NAMES):
    return CategoricalDistribution(names, SIZE)


def loss(ligand, x=0.5):
    return (SIZE[ligand] - 0.7) ** 2 + 0.1 * (x - 0.5) ** 2


def studied(rows, space, function):
    study = upswing.create_study(sampler=GPSampler(seed=0))
    for row in rows:
        params = dict(zip(space, row, strict=True))
        trial = upswing.trial.create_trial(params=params, distributions=space, value=function(*row))
        study.add_trial(trial)
    return study


def predicted(study, name, values):
    return np.array([each.value[0] for each in study.predict([{name: v} for v in values])])


@pytest.mark.parametrize(
    "levels",
    [
        [16, 32, 64],
        [0, 1e-4, 1e-3],
        [0.9, 0.99, 0.999],
        [-1, 3, 5, 10],
        [-100, -10, 0, 10, 100],
        [1, 2, math.inf],
        [1e-320, 1, 1e308],
        [1, 10, 10**400],
        [2**60, 2**60 + 1, 2**60 + 2],
        [Decimal("0.1"), np.float32(0.2), np.int64(1)],
    ],
)
def test_numbers_lie_in_order_with_no_gap_that_dwarfs_another(levels):
    listed = [*levels[1:], levels[0]]
    gaps = np.diff(np.roll(positions(CategoricalDistribution(listed)).rows[:, 0], 1))
    assert gaps.min() > gaps.max() / 3


def test_close_levels_lie_closer_than_distant_ones():
    low, middle, high = np.diff(positions(CategoricalDistribution([20, 50, 52, 80])).rows[:, 0])
    assert 2 * middle < min(low, high)


@pytest.mark.parametrize(
    "choices", [[1, 2], [True, 2, 3], [None, 2, 3], ["1", "2", "3"], [math.nan, 1, 2], [1, 1.0, 2]]
)
def test_other_lists_have_no_order(choices):
    assert positions(CategoricalDistribution(choices)) is None


def test_descriptors_that_are_all_constant_count_as_none():
    blank = [[1, None]] * 3
    assert positions(CategoricalDistribution(["a", "b", "c"], blank)) is None
    np.testing.assert_array_equal(distances([1, 2, 4], blank), distances([1, 2, 4]))


def test_distances_are_those_of_standardised_columns_whatever_clutters_them(rng):
    clean = rng.normal(size=(40, 3))
    expected = pdist(clean, "seuclidean") ** 2
    copies = clean[:, :1] * rng.normal(size=600) + 7
    constants = np.tile([0, 5, np.nan], (40, 1))
    rounding = rng.choice([0.3, 0.1 + 0.2], (40, 1))
    cluttered = np.hstack([constants, clean * [1e300, -1e-300, 1], copies, rounding])
    np.testing.assert_allclose(distances(NAMES, cluttered), expected / expected.mean(), 1e-6)


def test_choices_with_no_known_descriptor_are_like_no_other(rng):
    table = rng.normal(size=(40, 4))
    table[:2] = np.nan
    assert squareform(distances(NAMES, table))[0, 1:].min() > 0.4


def test_a_union_keeps_only_rows_that_are_on_the_same_scale():
    now = CategoricalDistribution(["a", "b"], [1, 2])
    older = [(["c", "a"], [3, 1]), (["d", "a"], [40, 10]), (["e"], [[5, 5]]), (["f"], None)]
    whole = union(now, *(CategoricalDistribution(*each) for each in older))
    assert whole.choices == tuple("abcdef")
    np.testing.assert_array_equal(whole.descriptors[:, 0], [1, 2, 3, np.nan, np.nan, np.nan])


def test_untried_choices_are_predicted_from_their_descriptors():
    study = studied([[name] for name in NAMES[:14]], {"ligand": ligands()}, loss)
    truth = list(map(loss, NAMES[14:]))
    assert np.abs(predicted(study, "ligand", NAMES[14:]) - truth).mean() < 0.2 * np.std(truth)


def test_untried_numbers_are_predicted_from_their_neighbours():
    sizes = [2**k for k in (7, 2, 9, 0, 4, 11, 1, 6, 10, 3, 8, 5, 12)]
    tried = [[size] for size in sizes if size not in (8, 512)]
    study = studied(tried, {"size": CategoricalDistribution(sizes)}, math.log2)
    np.testing.assert_allclose(predicted(study, "size", [8, 512]), [3, 9], atol=0.4)


def test_the_order_of_seeds_is_dropped_once_the_results_deny_it(rng):
    luck = dict(zip(range(100, 112), rng.random(12) * np.resize([1, -1], 12), strict=True))
    space = {"seed": CategoricalDistribution(luck), "x": X}
    study = studied([(s, rng.random()) for s in [*luck] * 4], space, lambda s, x: luck[s] + x)
    kernel = study.snapshot().model().metric("value").process.kernel
    itself, neighbour, farthest = correlations(
        kernel, np.array([[0, 0.5]]), np.c_[[0, 1, 11], [0.5] * 3]
    )[0]
    assert (neighbour - farthest) / (itself - farthest) < 0.3


def test_retired_choices_teach_the_model_about_added_ones():
    study = studied([[name] for name in NAMES[:14]], {"ligand": ligands(NAMES[:14])}, loss)
    trial = study.ask({"ligand": ligands(NAMES[:13:-1])})
    assert trial.params["ligand"] in sorted(NAMES[14:], key=loss)[:3]


@pytest.mark.parametrize(
    "options", [{}, {"acquisition": "thompson"}, {"saas": True}, {"trust_region": True}]
)
def test_batches_find_the_best_of_many_choices_without_trying_most(options):
    study = upswing.create_study(sampler=GPSampler(seed=0, **options))
    study.declare_space({"ligand": ligands(), "x": X})
    for _ in range(4):
        for trial in study.ask_batch(5):
            study.tell(trial, loss(**trial.params), cost=1 + SIZE[trial.params["ligand"]])
    assert np.median([abs(SIZE[t.params["ligand"]] - 0.7) for t in study.trials[-5:]]) < 0.12


def test_a_pool_with_two_noisy_objectives_is_searched_between_their_optima(rng):
    study = upswing.create_study(directions=["minimize"] * 2, sampler=GPSampler(seed=0))
    study.declare_space({"ligand": ligands(), "x": X})
    pool = [{"ligand": name, "x": x} for name, x in itertools.product(NAMES, [0.2, 0.5])]
    for _ in range(4):
        for trial in study.ask_batch(5, candidates=pool):
            gaps = SIZE[trial.params["ligand"]] - np.array([0.6, 0.8])
            study.tell(trial, list(gaps**2 + rng.normal(0, 0.002, 2)))
    assert all(0.5 < SIZE[trial.params["ligand"]] < 0.9 for trial in study.trials[-5:])


def test_descriptors_work_in_a_branch():
    def objective(trial):
        if trial.suggest_categorical("metal", ["none", "Pd"]) == "none":
            return 0.3 + trial.suggest("x", X)
        return loss(trial.suggest("ligand", ligands()))

    study = upswing.create_study(sampler=GPSampler(seed=0))
    study.optimize(objective, n_trials=20)
    assert study.best_params["ligand"] == min(NAMES, key=loss)


def test_descriptors_work_across_lists_that_depend_on_another_choice():
    lists = {"Ni": NAMES[:20], "Pd": NAMES[20:]}

    def objective(trial):
        metal = trial.suggest_categorical("metal", list(lists))
        return loss(trial.suggest("ligand", ligands(lists[metal])))

    study = upswing.create_study(sampler=GPSampler(seed=0))
    study.optimize(objective, n_trials=16)
    assert study.best_params["ligand"] == min(NAMES, key=loss)
    assert np.median([trial.value for trial in study.trials[4:10]]) < 0.01


def test_worker_processes_share_one_table_and_the_study_exports_to_optuna():
    pytest.importorskip("optuna")
    distribution, study = ligands(), upswing.create_study()
    study.optimize(lambda t: len(t.suggest("ligand", distribution)), n_trials=3, trial_timeout=60)
    assert study.trials[2].distributions["ligand"].descriptors is distribution.descriptors
    theirs = upswing.integration.to_optuna(study)
    assert [t.params for t in theirs.trials] == [t.params for t in study.trials]


def test_importances_follow_the_descriptors(rng):
    rows = zip(rng.choice(NAMES, 30).tolist(), rng.random(30), strict=True)
    study = studied(rows, {"ligand": ligands(), "x": X}, lambda name, x: 2 * SIZE[name] + x)
    importances = upswing.importance.get_param_importances(study)
    assert importances["ligand"] == pytest.approx(0.8, abs=0.04)
