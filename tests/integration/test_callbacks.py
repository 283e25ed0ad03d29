"""Optuna's own exception and callbacks, on Upswing's trials."""

import re
from pathlib import Path

import pytest
from oracles import opened, states, succeeded

import upswing

RECIPES = Path(__file__).parents[2] / "docs/recipes.md"


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_the_boosting_callbacks_prune_wherever_the_trial_runs(executor):
    code = re.search(r"```python\n(.*?)^for ", RECIPES.read_text("utf-8"), re.DOTALL | re.M)[1]
    exec(code, recipe := {"__name__": "__main__"})
    objectives = [recipe["with_xgboost"], recipe["with_lightgbm"]]
    study = opened(None, pruner=upswing.pruners.ThresholdPruner(upper=69, n_warmup_steps=10))
    for rate in (0.1, 0.1, 0.001, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(lambda trial: objectives[trial.number % 2](trial), 4, executor=executor)
    assert states(study) == ["COMPLETE", "COMPLETE", "PRUNED", "PRUNED"]
    assert [trial.last_step for trial in study.trials] == [19, 19, 10, 10]


def test_optuna_is_imported_only_where_the_objective_imports_it(spawn):
    code = """
        def objective(trial):
            import optuna
            raise optuna.TrialPruned
        study = upswing.create_study()
        study.optimize(lambda trial: 1 / 0, 1, catch=Exception)
        study.optimize(objective, 1, executor="process", catch=Exception)
        print(*(trial.state.name for trial in study.trials), "optuna" in sys.modules)
        sys.modules["optuna_integration"] = sys.modules["optuna"] = None
        for name in ("XGBoostPruningCallback", "register_with_transformers"):
            try:
                getattr(upswing.integration, name)
            except ImportError as error:
                print(str(error).split()[-1])
    """
    expected = ["FAIL", "PRUNED", "False", "'upswing[optuna]'.", "'upswing[transformers]'."]
    assert succeeded(spawn(code)).split() == expected
