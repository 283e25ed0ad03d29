"""Tune XGBoost on the breast cancer data that ship with scikit-learn."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from xgboost import XGBClassifier

import upswing

features, labels = load_breast_cancer(return_X_y=True)


def objective(trial: upswing.Trial) -> float:
    model = XGBClassifier(
        n_estimators=trial.suggest_int("n_estimators", 25, 300, step=25),
        max_depth=trial.suggest_int("max_depth", 1, 8),
        learning_rate=trial.suggest_float("learning_rate", 0.005, 0.5, log=True),
        min_child_weight=trial.suggest_float("min_child_weight", 0.1, 20, log=True),
        subsample=trial.suggest_float("subsample", 0.4, 1.0),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.1, 1.0),
        grow_policy=trial.suggest_categorical("grow_policy", ["depthwise", "lossguide"]),
        n_jobs=1,
    )
    return -cross_val_score(model, features, labels, cv=3, scoring="neg_log_loss").mean()


if __name__ == "__main__":
    upswing.logging.set_verbosity(upswing.logging.WARNING)
    study = upswing.create_study(direction="minimize", seed=0)
    study.optimize(objective, n_trials=40, show_progress_bar=True)
    print(f"Best cross-validated log loss: {study.best_value:.4f}")
    for name, value in study.best_params.items():
        print(f"  {name} = {value}")
