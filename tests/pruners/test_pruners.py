"""Pruners, against Optuna's own on the same curves."""

import math
import warnings

import numpy as np
import optuna
import pytest
from oracles import states

import upswing

PRUNERS = {
    "median, as it comes": lambda p: p.MedianPruner(),
    "nop": lambda p: p.NopPruner(),
    "median": lambda p: p.MedianPruner(2, 3, 2, n_min_trials=3),
    "percentile": lambda p: p.PercentilePruner(25.0, n_startup_trials=8),
    "halving": lambda p: p.SuccessiveHalvingPruner(),
    "halving, set": lambda p: p.SuccessiveHalvingPruner(1, 2, 1, bootstrap_count=2),
    "hyperband": lambda p: p.HyperbandPruner(),
    "hyperband, set": lambda p: p.HyperbandPruner(2, 20, 2, bootstrap_count=1),
    "threshold": lambda p: p.ThresholdPruner(-1.5, 1.0, 2, 3),
    "patient": lambda p: p.PatientPruner(None, 2, min_delta=0.1),
    "patient median": lambda p: p.PatientPruner(p.MedianPruner(), 1),
    "wilcoxon": lambda p: p.WilcoxonPruner(p_threshold=0.2, n_startup_steps=4),
    "wilcoxon, long": lambda p: p.WilcoxonPruner(n_startup_steps=14),
}
LONGEST = {"wilcoxon": 8}
"""With ties, SciPy tries all 2^n signs of up to 13 cases. The long one covers its other method."""


def decisions(library, name, direction, seed):
    """Curves with ties, NaNs, missing steps and different lengths."""

    def objective(trial):
        rng = np.random.default_rng([seed, trial.number])
        level = rng.normal()
        steps = np.flatnonzero(
            rng.random(rng.integers(15, 21) + 6 * ("long" in name)) < 0.8
        ).tolist()
        for step in steps[: LONGEST.get(name)]:
            trial.report(
                math.nan if rng.random() < 0.01 else round(level + rng.normal(0, 0.4), 1), step
            )
            if trial.should_prune():
                raise library.TrialPruned
        return level

    pruner = PRUNERS[name](library.pruners)
    study = library.create_study(study_name="s", direction=direction, pruner=pruner)
    with warnings.catch_warnings(action="ignore"):
        study.optimize(objective, 40)
    return [(trial.state.name, trial.last_step, trial.value) for trial in study.trials]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize(("direction", "seed"), [("minimize", 0), ("maximize", 1)])
@pytest.mark.parametrize("name", PRUNERS)
def test_it_decides_as_optuna_does(name, direction, seed):
    ours = decisions(upswing, name, direction, seed)
    assert ours == decisions(optuna, name, direction, seed)
    assert any(state == "PRUNED" for state, _, _ in ours) == (name != "nop")


@pytest.mark.parametrize("name", ["median, as it comes", "halving"])
def test_with_several_objectives_only_a_trial_that_trails_in_all_is_pruned(name):
    pruner = PRUNERS[name](upswing.pruners)
    study = upswing.create_study(directions=["minimize", "maximize"], pruner=pruner)
    reports = iter([*[(k, k) for k in (0, 1, 2, 8, 9)], (9, 0), (-1, -1), (20, 20), (5, 5)])

    def objective(trial):
        trial.report(values := next(reports), 1)
        if trial.should_prune():
            raise upswing.TrialPruned
        return values

    study.optimize(objective, 9)
    assert states(study) == [*["COMPLETE"] * 5, "PRUNED", *["COMPLETE"] * 3]
    assert study.trials[5].values == [9, 0]


@pytest.mark.parametrize("objectives", [1, 2])
@pytest.mark.parametrize("name", ["median, as it comes", "halving", "hyperband", "wilcoxon"])
def test_a_constant_handicap_of_a_measured_condition_changes_no_decision(name, objectives):
    def outcome(handicap):
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            for step in range(5):
                loss = x * (1 + 1 / (step + 1)) + handicap * trial.params["wet"]
                trial.report([loss] * objectives if objectives > 1 else loss, step)
                if trial.should_prune():
                    raise upswing.TrialPruned
            return [loss] * objectives

        study = upswing.create_study(
            directions=["minimize"] * objectives,
            space={"wet": upswing.distributions.IntDistribution(0, 1)},
            sampler=upswing.samplers.RandomSampler(0),
            pruner=PRUNERS[name](upswing.pruners),
        )
        for wet in (0, 1):
            study.optimize(objective, 12, given={"wet": wet})
        return states(study)[12:]

    assert (harder := outcome(10)) == outcome(-10)
    assert {*harder} == {"COMPLETE", "PRUNED"}


def test_with_no_objective_no_trial_is_pruned():
    problem = upswing.Problem(metrics=[upswing.Metric("mass", max=1)])
    study = upswing.create_study(problem=problem, pruner=upswing.pruners.PatientPruner(None, 0))
    assert not study.ask().should_prune()


@pytest.mark.parametrize("lure", [-500, upswing.Measurement(0, bound="at least")])
def test_the_paired_test_takes_no_impossible_result_or_open_bound_for_the_best(lure):
    problem = upswing.Problem(metrics=[upswing.Metric("loss", "minimize", range=(0, 10))])
    study = upswing.create_study(problem=problem, pruner=upswing.pruners.WilcoxonPruner())
    verdicts = []
    for level, result in [(0, lure), (5, 5), (3, 3), (4, 4)]:
        trial = study.ask()
        for case in range(8):
            trial.report(level + case / 100, case)
        verdicts.append(trial.should_prune())
        study.tell(trial, {"loss": result})
    assert verdicts == [False, False, False, True]
