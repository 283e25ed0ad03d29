"""Training saved by each library's default sampler and pruner, and the quality that is left.

python -m benchmarks.pruning --data FOLDER
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import upswing

Training = Callable[[Any, int], Iterator[float]]
"""Takes a trial and a seed, and yields the loss after each step."""


def recorded_curves(data: Path) -> Training:
    """Fine-tuning for translation. The loss is minus the BLEU score."""
    frame = pd.read_csv(data / "hpo_llm_lora_fr_en_curves.csv").sort_values("checkpoint")
    levels = {name: sorted(set(frame[name])) for name in frame.columns[:5]}
    curves = frame.groupby(list(levels))["bleu"].apply(list).to_dict()

    def train(trial: Any, seed: int) -> Iterator[float]:
        key = [trial.suggest_categorical("basemodel", levels["basemodel"])]
        key += [
            each[trial.suggest_int(name, 0, len(each) - 1)] for name, each in [*levels.items()][1:]
        ]
        return (-bleu for bleu in curves[tuple(key)])

    return train


def live_network() -> Training:
    """One hidden layer on handwritten digits, for 20 epochs. The loss is the held-out log loss."""
    digits, labels = load_digits(return_X_y=True)

    def train(trial: Any, seed: int) -> Iterator[float]:
        x, x_test, y, y_test = train_test_split(
            digits / 16, labels, train_size=400, test_size=400, random_state=seed
        )
        rate, decay = (
            trial.suggest_float("rate", 1e-3, 3, log=True),
            trial.suggest_float("decay", 1e-6, 0.1, log=True),
        )
        momentum, width = (
            trial.suggest_float("momentum", 0, 0.99),
            trial.suggest_int("width", 4, 64, log=True),
        )
        rng = np.random.default_rng(seed)
        weights = [rng.normal(0, 0.15, (64, width)), rng.normal(0, 0.15, (width, 10))]
        speeds = [0.0, 0.0]

        def forward(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = (hidden := np.tanh(inputs @ weights[0])) @ weights[1]
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            return hidden, odds / odds.sum(axis=1, keepdims=True)

        for _ in range(20):
            for rows in rng.permutation(400).reshape(4, -1):
                hidden, chances = forward(x[rows])
                error = (chances - np.eye(10)[y[rows]]) / len(rows)
                slopes = [x[rows].T @ (error @ weights[1].T * (1 - hidden**2)), hidden.T @ error]
                for k in range(2):
                    speeds[k] = momentum * speeds[k] - rate * (slopes[k] + decay * weights[k])
                    weights[k] += speeds[k]
            yield float(-np.log(forward(x_test)[1][np.arange(400), y_test] + 1e-12).mean())

    return train


def progress(library: Any, train: Training, trials: int, seed: int) -> np.ndarray:
    """After each trial: the steps trained so far, and the best loss. (trials, 2)"""
    steps, rows = 0, []

    def objective(trial: Any) -> float:
        nonlocal steps
        best = np.inf
        for step, loss in enumerate(train(trial, seed)):
            steps, best = steps + 1, min(best, loss)
            trial.report(loss, step)
            if trial.should_prune():
                raise library.TrialPruned
        return best

    kind = upswing.samplers.GPSampler if library is upswing else optuna.samplers.TPESampler
    study = library.create_study(sampler=kind(seed=seed))
    study.optimize(objective, trials, callbacks=[lambda s, _: rows.append((steps, s.best_value))])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    data = parser.parse_args().data
    for library in (upswing, optuna):
        library.logging.set_verbosity(logging.ERROR)
    print(
        "| Task | Library | Steps in 40 trials | Best loss | Steps to the worse of the two ends |"
    )
    for task, train in (("LoRA", recorded_curves(data)), ("Digits", live_network())):
        runs = {
            m.__name__: [progress(m, train, 40, s) for s in range(20)] for m in (upswing, optuna)
        }
        targets = np.max([[run[-1, 1] for run in each] for each in runs.values()], axis=0)
        for name, each in runs.items():
            needed = [
                run[np.argmax(run[:, 1] <= t), 0] for run, t in zip(each, targets, strict=True)
            ]
            columns = [*np.transpose([run[-1] for run in each]), needed]
            cells = (f"{np.mean(c):.4g} ± {np.std(c, ddof=1) / len(c) ** 0.5:.2g}" for c in columns)
            print(f"| {task} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
