"""Models that are really trained, on data sets that ship with scikit-learn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, scale
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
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


def decision_tree(trial: Any) -> Any:
    return DecisionTreeRegressor(
        criterion=trial.suggest_categorical("criterion", ["squared_error", "absolute_error"]),
        max_depth=trial.suggest_int("max_depth", 1, 12),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 60, log=True),
        max_features=trial.suggest_float("max_features", 0.1, 1),
        ccp_alpha=trial.suggest_float("ccp_alpha", 1e-4, 0.3, log=True),
        random_state=0,
    )


def network(trial: Any) -> Any:
    """It diverges at high learning rates, to huge values or to an error."""
    first = trial.suggest_int("first", 4, 64, log=True)
    return MLPRegressor(
        hidden_layer_sizes=(first, trial.suggest_int("second", 2, first)),
        activation=trial.suggest_categorical("activation", ["relu", "tanh", "logistic"]),
        alpha=trial.suggest_float("alpha", 1e-4, 30, log=True),
        learning_rate_init=trial.suggest_float("learning_rate", 1e-3, 3, log=True),
        momentum=trial.suggest_float("momentum", 0, 0.99),
        solver="sgd",
        batch_size=80,
        max_iter=10,
        random_state=0,
    )


def pipeline(trial: Any) -> Any:
    """One range depends on an earlier value."""
    kept = trial.suggest_int("kept", 2, 10)
    return make_pipeline(
        SelectKBest(f_regression, k=kept),
        PCA(trial.suggest_int("components", 1, kept), whiten=True),
        PolynomialFeatures(trial.suggest_int("degree", 1, 2)),
        Ridge(trial.suggest_float("alpha", 1e-2, 1e4, log=True)),
    )


def weighted(trial: Any) -> Any:
    """Kernel ridge regression, with a weight for each of the first ten features."""
    weights = [trial.suggest_float(f"weight{k}", 0.01, 3, log=True) for k in range(10)]
    ridge = KernelRidge(trial.suggest_float("alpha", 1e-3, 10, log=True), kernel="rbf", gamma=0.2)
    return make_pipeline(FunctionTransformer(lambda x: x[:, :10] * weights), ridge)


def subset(trial: Any) -> Any:
    """Nearest neighbours, with each of the first ten features left out, kept or doubled."""
    factors = {"out": 0, "in": 1, "double": 2}
    weights = [factors[trial.suggest_categorical(f"feature{k}", list(factors))] for k in range(10)]
    neighbours = KNeighborsRegressor(9, algorithm="brute")
    return make_pipeline(FunctionTransformer(lambda x: x[:, :10] * weights), neighbours)


_KINDS = {any_model: "conditional", pipeline: "conditional", subset: "categorical"}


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
        return _KINDS.get(self.model, "live")

    def objective(self, seed: int, data: Path) -> Objective:
        x, y = getattr(datasets, f"load_{self.dataset}")(return_X_y=True)
        x, x_test, y, y_test = train_test_split(
            scale(x), scale(y), test_size=0.5, random_state=seed
        )

        def loss(trial: Any) -> float:
            model = self.model(trial)
            try:
                return mean_squared_error(y_test, model.fit(x, y).predict(x_test))
            except ValueError:  # The training diverged.
                return math.nan

        return loss
