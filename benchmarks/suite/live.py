"""Models that are really trained, on data sets that ship with scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn import datasets
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from xgboost import XGBRegressor

from benchmarks.suite.tables import Objective


def svr(trial: Any) -> Any:
    return SVR(
        C=trial.suggest_float("C", 1e-2, 1e2, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 10, log=True),
        epsilon=trial.suggest_float("epsilon", 1e-3, 1, log=True),
    )


def xgboost(trial: Any) -> Any:
    return XGBRegressor(
        n_estimators=trial.suggest_int("n_estimators", 5, 60),
        max_depth=trial.suggest_int("max_depth", 1, 6),
        learning_rate=trial.suggest_float("learning_rate", 0.01, 1, log=True),
        min_child_weight=trial.suggest_float("min_child_weight", 1, 50, log=True),
        reg_lambda=trial.suggest_float("reg_lambda", 0.01, 100, log=True),
        subsample=trial.suggest_float("subsample", 0.3, 1),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.2, 1),
        max_bin=32,
        n_jobs=1,
    )


def any_model(trial: Any) -> Any:
    match trial.suggest_categorical("model", ["svr", "ridge", "linear", "neighbours"]):
        case "svr":
            return svr(trial)
        case "ridge":
            return KernelRidge(
                trial.suggest_float("alpha", 1e-4, 100, log=True),
                kernel=trial.suggest_categorical("kernel", ["rbf", "laplacian"]),
                gamma=trial.suggest_float("width", 1e-4, 10, log=True),
            )
        case "linear":
            penalty = trial.suggest_float("penalty", 1e-3, 10, log=True)
            return ElasticNet(penalty, l1_ratio=trial.suggest_float("l1_ratio", 0.05, 1), tol=1e-2)
    weights = trial.suggest_categorical("weights", ["uniform", "distance"])
    return KNeighborsRegressor(trial.suggest_int("k", 1, 60, log=True), weights=weights)


@dataclass(frozen=True)
class Live:
    """The squared error on held-out rows. Each seed splits the data in its own way."""

    model: Callable[[Any], Any]
    dataset: str
    budget: int

    @property
    def name(self) -> str:
        return f"{self.model.__name__}_{self.dataset}"

    @property
    def kind(self) -> str:
        return "conditional" if self.model is any_model else "live"

    def objective(self, seed: int, data: Path) -> Objective:
        x, y = getattr(datasets, f"load_{self.dataset}")(return_X_y=True)
        x, x_test, y, y_test = train_test_split(
            scale(x), scale(y), test_size=0.5, random_state=seed
        )
        return lambda trial: mean_squared_error(y_test, self.model(trial).fit(x, y).predict(x_test))
