"""A small network that learns to read digits. The three training scripts here share it."""

from collections.abc import Iterator, Sequence

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def network(hidden: Sequence[int], lr: float, solver: str = "adam", **options) -> MLPClassifier:
    return MLPClassifier(
        list(hidden), learning_rate_init=lr, solver=solver, random_state=0, **options
    )


def losses(model: MLPClassifier, epochs: int) -> Iterator[float]:
    """Train, and give the validation loss after each epoch."""
    features, labels = load_digits(return_X_y=True)
    x, x_val, y, y_val = train_test_split(features / 16, labels, random_state=0)
    for _ in range(epochs):
        model.partial_fit(x, y, classes=range(10))
        yield log_loss(y_val, model.predict_proba(x_val))
