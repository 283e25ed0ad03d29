"""Tune a model that trains epoch by epoch, on a budget of epochs, with and without pruning."""

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import upswing

EPOCHS = 32

features, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(features / 16, labels, random_state=0)


def objective(trial: upswing.Trial) -> float:
    model = SGDClassifier(
        "log_loss",
        alpha=trial.suggest_float("alpha", 1e-7, 1, log=True),
        eta0=trial.suggest_float("rate", 1e-4, 10, log=True),
        learning_rate="constant",
        random_state=0,
    )
    for epoch in range(EPOCHS):
        model.partial_fit(x, y, classes=range(10))
        loss = log_loss(y_test, model.predict_proba(x_test))
        trial.report(loss, epoch)
        trial.set_cost(epoch + 1)
        if trial.should_prune():
            raise upswing.TrialPruned
    return loss


if __name__ == "__main__":
    upswing.logging.set_verbosity(upswing.logging.WARNING)
    for name, pruner in {"No pruner": upswing.pruners.NopPruner(), "The default": None}.items():
        study = upswing.create_study(pruner=pruner, seed=0)
        study.optimize(objective, max_cost=8 * EPOCHS)
        print(f"{name}: {len(study.trials)} trials in {study.total_cost:.0f} epochs.")
        print(f"Best loss: {study.best_value:.3f}, with {study.best_params}")
