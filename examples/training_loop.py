"""Tune a model that trains epoch by epoch, and stop the trials that fall behind."""

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

import upswing

features, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(features / 16, labels, random_state=0)


def objective(trial: upswing.Trial) -> float:
    model = SGDClassifier(
        alpha=trial.suggest_float("alpha", 1e-6, 1, log=True),
        eta0=trial.suggest_lognormal("rate", mu=-4, sigma=1.5),
        learning_rate="constant",
        random_state=0,
    )
    for epoch in range(10):
        accuracy = model.partial_fit(x, y, classes=range(10)).score(x_test, y_test)
        trial.report(accuracy, epoch)
        if trial.should_prune():
            raise upswing.TrialPruned
    return accuracy


if __name__ == "__main__":
    study = upswing.create_study(direction="maximize", seed=0)
    study.optimize(objective, n_trials=20)
    print(f"Best accuracy: {study.best_value:.3f}, with {study.best_params}")
