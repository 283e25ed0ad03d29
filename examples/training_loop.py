"""Tune a model that trains epoch by epoch, on a budget of epochs, with and without pruning.

A setting that was stopped may get a second chance. It then goes on from its checkpoint.
"""

import pickle
import tempfile

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import upswing

EPOCHS = 32

features, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(features / 16, labels, random_state=0)


def loss_of(model: SGDClassifier) -> float:
    return log_loss(y_test, model.predict_proba(x_test))


def objective(trial: upswing.Trial) -> float:
    model = SGDClassifier(
        "log_loss",
        alpha=trial.suggest_float("alpha", 1e-7, 1, log=True),
        eta0=trial.suggest_float("rate", 1e-4, 10, log=True),
        learning_rate="constant",
        random_state=0,
    )
    checkpoint = trial.checkpoint_dir / "model.pickle"
    done = 0
    if checkpoint.exists():
        model, done = pickle.loads(checkpoint.read_bytes())
    for epoch in range(done, EPOCHS):
        model.partial_fit(x, y, classes=range(10))
        trial.report(loss_of(model), epoch)
        trial.set_cost(epoch + 1 - done)  # A trial pays only for its own epochs.
        # A crash leaves the former checkpoint whole, since renaming is one step.
        partial = checkpoint.with_suffix(".partial")
        partial.write_bytes(pickle.dumps((model, epoch + 1)))
        partial.replace(checkpoint)
        if trial.should_prune():
            raise upswing.TrialPruned
    return loss_of(model)


if __name__ == "__main__":
    upswing.logging.set_verbosity(upswing.logging.WARNING)
    for name, pruner in {"No pruner": upswing.pruners.NopPruner(), "The default": None}.items():
        with tempfile.TemporaryDirectory() as folder:  # Name a lasting one to keep the best model.
            study = upswing.create_study(pruner=pruner, seed=0, checkpoint_root=folder)
            study.optimize(objective, max_cost=8 * EPOCHS)
            study.clear_checkpoints()  # The best trial's stays.
            best, _ = pickle.loads((study.best_trial.checkpoint_dir / "model.pickle").read_bytes())
        resumed = sum(trial.resumed_from is not None for trial in study.trials)
        print(f"{name}: {len(study.trials)} trials in {study.total_cost:.0f} epochs.")
        print(f"{resumed} went on from a checkpoint.")
        print(f"Best loss: {loss_of(best):.3f}, with {study.best_params}")
