"""Models to tune that give a loss after each step of training, or have a cost, or both."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import xgboost
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import train_test_split

from benchmarks.suite.learners import agent_forest

Params = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """A numeric parameter, which is an integer if its bounds are."""

    low: float
    high: float
    log: bool = False

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def sample(self, rng: np.random.Generator) -> float:
        ends = np.array([self.low, self.high]) + np.array([-0.5, 0.5]) * self.is_integer
        value = np.exp(rng.uniform(*np.log(ends))) if self.log else rng.uniform(*ends)
        return round(value) if self.is_integer else float(value)


@dataclass(frozen=True)
class Training:
    """A search space, and what comes of training with one setting from it."""

    space: dict[str, Range | list[str]]
    train: Callable[[Params], tuple[Iterable[float], np.ndarray | None]]
    """Gives the loss after each step and, if they are known, the seconds up to each step."""
    steps: float
    """The mean length of a whole run. With only one step, there is no curve to report."""
    keeps_best: bool = False
    """Whether the result is the least loss, rather than the last."""
    truth: Callable[[Params], float] | None = None
    """Where training is noisy, a setting's mean result."""

    def suggest(self, trial: Any) -> Params:
        def value(name: str, domain: Range | list[str]) -> Any:
            if isinstance(domain, list):
                return trial.suggest_categorical(name, domain)
            suggest = trial.suggest_int if domain.is_integer else trial.suggest_float
            return suggest(name, domain.low, domain.high, log=domain.log)

        return {name: value(name, domain) for name, domain in self.space.items()}

    def sample(self, rng: np.random.Generator) -> Params:
        return {
            name: str(rng.choice(domain)) if isinstance(domain, list) else domain.sample(rng)
            for name, domain in self.space.items()
        }

    def result(self, losses: list[float]) -> float:
        return min(losses) if self.keeps_best else losses[-1]

    def outcome(self, params: Params) -> float:
        """The result of a whole run, or infinity if it diverges."""
        result = self.result([float(loss) for loss in self.train(params)[0]])
        return math.inf if math.isnan(result) else result

    def baseline(self, seed: int) -> Params:
        """The truly best of 20 random settings."""
        rng = np.random.default_rng([seed, 1])
        return min((self.sample(rng) for _ in range(20)), key=self.truth or self.outcome)

    @cached_property
    def seconds(self) -> float:
        """The mean time of a whole run, over random settings."""
        rng = np.random.default_rng(0)
        return float(np.mean([self.train(self.sample(rng))[1][-1] for _ in range(300)]))


@cache
def lcbench(task: int, data: Path) -> Training:
    """An OpenML task of LCBench, through YAHPO Gym's surrogate. The loss is minus the accuracy."""
    tasks = json.loads((data / "curves" / "lcbench_tasks.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    surrogate = onnxruntime.InferenceSession(data / "curves" / "lcbench.onnx", options)
    epochs = range(1, 53)
    position = np.full((len(epochs), 1), tasks.index(str(task)), np.int32)
    space = {
        "batch_size": Range(16, 512, log=True),
        "learning_rate": Range(1e-4, 0.1, log=True),
        "momentum": Range(0.1, 0.99),
        "weight_decay": Range(1e-5, 0.1),
        "num_layers": Range(1, 5),
        "max_units": Range(64, 1024, log=True),
        "max_dropout": Range(0.0, 1.0),
    }

    def train(params: Params) -> tuple[np.ndarray, np.ndarray]:
        setting = [params[name] for name in space]
        x = np.array([[epoch, *setting] for epoch in epochs], np.float32)
        outputs = surrogate.run(None, {"x_cat": position, "x_cont": x})[0].astype(float)
        # The surrogate does not know that time never runs backwards.
        return -outputs[:, 1], np.maximum.accumulate(outputs[:, 0])

    return Training(space, train, len(epochs))


def _forest_weights(x: np.ndarray, y: np.ndarray) -> Callable[[Any], np.ndarray]:
    """The weight of each row of x in a forest's prediction of y at a point."""
    forest = ExtraTreesRegressor(48, random_state=0).fit(x, y)
    leaves = forest.apply(x)

    def weights(point: Any) -> np.ndarray:
        row = np.array([point], np.float32)
        shared = leaves == [tree.tree_.apply(row)[0] for tree in forest.estimators_]
        return shared @ (1 / shared.sum(axis=0)) / len(forest)

    return weights


@cache
def taskset(task: str, data: Path) -> Training:
    """A text classifier of TaskSet. A curve is NaN from where most of its neighbours diverged."""
    with np.load(data / "curves" / "taskset.npz") as arrays:
        # The first loss was measured before any training.
        settings, losses = arrays[f"{task}/settings"], arrays[f"{task}/loss"][:, 1:].astype(float)
    settings[:, 1:3] = 1 - settings[:, 1:3]
    # With a cap, and in logs, a diverged run does not swamp its neighbours.
    logs, diverged = np.log(np.fmin(losses, 10)), np.isnan(losses).astype(float)
    weights = _forest_weights(np.log(settings), logs[:, 9::10])
    space = {
        "learning_rate": Range(1e-8, 10.0, log=True),
        "one_minus_beta1": Range(1e-4, 1.0, log=True),
        "one_minus_beta2": Range(1e-6, 1.0, log=True),
        "epsilon": Range(1e-10, 1e3, log=True),
        "l1": Range(1e-8, 10.0, log=True),
        "l2": Range(1e-8, 10.0, log=True),
        "linear_decay": Range(1e-7, 1e-4, log=True),
        "exponential_decay": Range(1e-6, 1e-3, log=True),
    }

    def train(params: Params) -> tuple[np.ndarray, None]:
        shares = weights(np.log([params[name] for name in space]))
        return np.where(shares @ diverged > 0.5, np.nan, np.exp(shares @ logs)), None

    return Training(space, train, losses.shape[1])


@cache
def deepar(task: str, data: Path) -> Training:
    """A forecasting task, with a time and no curve. The table's settings are logs already."""
    frame = pd.read_csv(data / "related" / "deepar.csv")
    frame = frame[frame["task"] == task]
    settings = frame.filter(like="hp_")
    logs = np.log(frame[["metric_CRPS", "metric_time"]].to_numpy())
    space = {name: Range(float(x.min()), float(x.max())) for name, x in settings.items()}
    for_loss, for_time = (_forest_weights(settings.to_numpy(), column) for column in logs.T)

    def train(params: Params) -> tuple[np.ndarray, np.ndarray]:
        point = [params[name] for name in space]
        return np.exp(for_loss(point) @ logs[:, :1]), np.exp(for_time(point) @ logs[:, 1:])

    return Training(space, train, 1)


@cache
def lora(data: Path) -> Training:
    """Fine-tuning for translation, in runs that stopped early. The loss is minus the BLEU score."""
    frame = pd.read_csv(data / "hpo_llm_lora_fr_en_curves.csv").sort_values("checkpoint")
    levels = {name: sorted(set(frame[name])) for name in frame.columns[1:5]}
    curves = frame.groupby(["basemodel", *levels])["bleu"].apply(list).to_dict()
    space = {"basemodel": sorted(set(frame["basemodel"]))}
    space |= {name: Range(0, len(values) - 1) for name, values in levels.items()}

    def train(params: Params) -> tuple[np.ndarray, None]:
        key = (params["basemodel"], *(values[params[name]] for name, values in levels.items()))
        return -np.array(curves[key]), None

    return Training(space, train, len(frame) / len(curves), keeps_best=True)


def agent(task: str, seed: int, data: Path) -> Training:
    """A reinforcement learner of ARLBench, with ten checkpoints. The loss is minus the return.

    A forest interpolates the mean curve. The noise is that of one seed at a neighbouring setting.
    """
    forest = agent_forest(task, data)
    with np.load(data / "curves" / "arlbench.npz") as tables:
        returns = tables[f"{task}/returns"].astype(float)
    # A diverged run has no return, or one like -1e20 that would swamp its neighbours.
    losses = -np.fmax(returns, np.nanquantile(returns, 0.1, axis=(0, 1)))
    means = losses.mean(axis=1)
    columns = forest.columns
    space = {c.name: Range(float(c.levels[0]), float(c.levels[-1]), c.log) for c in columns}

    def train(params: Params) -> tuple[np.ndarray, None]:
        setting = np.array([params[name] for name in space])
        rows = forest.neighbours(setting.tolist())
        rng = np.random.default_rng([seed, *setting.view(np.uint64)])
        neighbour = rng.choice(rows)
        return means[rows].mean(axis=0) + rng.choice(losses[neighbour]) - means[neighbour], None

    def truth(params: Params) -> float:
        return float(means[forest.neighbours([params[name] for name in space]), -1].mean())

    return Training(space, train, losses.shape[-1], truth=truth)


@cache
def schedules(data: Path) -> Training:
    """A language model under the schedules that were each recorded at the same five rates."""
    frame = pd.read_csv(data / "curves" / "llm_schedules.csv").sort_values("step")
    curves = frame.groupby(["schedule", "learning_rate"])["loss"].apply(np.array).to_dict()
    rates = sorted(set(frame["learning_rate"]))[:5]
    names = sorted(set(frame["schedule"]))
    space = {
        "schedule": [name for name in names if all((name, rate) in curves for rate in rates)],
        "rate": Range(0, len(rates) - 1),
    }
    return Training(space, lambda p: (curves[p["schedule"], rates[p["rate"]]], None), 50)


def network(has_schedule: bool, seed: int) -> Training:
    """One hidden layer, really trained on handwritten digits. The loss is the held-out log loss.

    With a schedule, the rate warms up for a tenth of the run, and then decays along a cosine.
    """
    digits, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        digits / 16, labels, train_size=400, test_size=400, random_state=seed
    )
    epochs = 20
    done = (np.arange(4 * epochs) + 0.5) / (4 * epochs)
    cosine = (1 + np.cos(np.pi * (done - 0.1) / 0.9)) / 2
    schedule = np.where(done < 0.1, done / 0.1, cosine) if has_schedule else np.ones(len(done))

    def losses(rate: float, decay: float, momentum: float, width: int) -> Iterator[float]:
        rng = np.random.default_rng(seed)
        weights = [rng.normal(0, 0.15, (64, width)), rng.normal(0, 0.15, (width, 10))]
        speeds = [0.0, 0.0]
        rates = iter(rate * schedule)

        def forward(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = (hidden := np.tanh(inputs @ weights[0])) @ weights[1]
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            return hidden, odds / odds.sum(axis=1, keepdims=True)

        for _ in range(epochs):
            for rows in rng.permutation(400).reshape(4, -1):
                hidden, chances = forward(x[rows])
                error = (chances - np.eye(10)[y[rows]]) / len(rows)
                slopes = [x[rows].T @ (error @ weights[1].T * (1 - hidden**2)), hidden.T @ error]
                now = next(rates)
                for k in range(2):
                    speeds[k] = momentum * speeds[k] - now * (slopes[k] + decay * weights[k])
                    weights[k] += speeds[k]
            yield -np.log(forward(x_test)[1][np.arange(400), y_test] + 1e-12).mean()

    space = {
        "rate": Range(1e-3, 3.0, log=True),
        "decay": Range(1e-6, 0.1, log=True),
        "momentum": Range(0.0, 0.99),
        "width": Range(4, 64, log=True),
    }
    return Training(space, lambda params: (losses(**params), None), epochs)


def boosting(seed: int) -> Training:
    """XGBoost, really trained on the breast cancer data. The loss is the held-out log loss."""
    x, x_test, y, y_test = train_test_split(
        *load_breast_cancer(return_X_y=True), test_size=0.5, random_state=seed
    )
    seen, held_out = xgboost.DMatrix(x, y, nthread=1), xgboost.DMatrix(x_test, y_test, nthread=1)
    fixed = {"objective": "binary:logistic", "max_bin": 32, "nthread": 1, "seed": seed}
    rounds = 30

    def losses(params: Params) -> Iterator[float]:
        booster = xgboost.Booster(fixed | params, [seen, held_out])
        for number in range(rounds):
            booster.update(seen, number)
            yield float(booster.eval(held_out).rpartition(":")[2])

    space = {
        "learning_rate": Range(0.01, 1.0, log=True),
        "max_depth": Range(1, 6),
        "min_child_weight": Range(0.1, 30.0, log=True),
        "reg_lambda": Range(0.01, 100.0, log=True),
        "subsample": Range(0.3, 1.0),
        "colsample_bytree": Range(0.1, 1.0),
    }
    return Training(space, lambda params: (losses(params), None), rounds)


def warm_up(task: int, longest: float, data: Path) -> Training:
    """LCBench with a made-up warm-up, which lasts for up to the share ``longest`` of a run.

    The accuracy rises from zero while it lasts, and the longest one cuts the error by a third.
    """
    plain = lcbench(task, data)
    elapsed = np.arange(1, plain.steps + 1) / plain.steps

    def train(params: Params) -> tuple[np.ndarray, None]:
        error = (100 + plain.train(params)[0]) * (1 - params["warm_up"] / longest / 3)
        return (error - 100) * np.minimum(elapsed / params["warm_up"], 1) ** 2, None

    return Training(plain.space | {"warm_up": Range(0.01, longest)}, train, plain.steps)


def low_rate(steps: int, power: float, seed: int) -> Training:
    """Made-up noisy curves with a cosine decay of the learning rate.

    The loss falls to a floor, as the summed rate to the minus ``power``. A high rate, little
    dropout and a narrow model all get there sooner, and have a higher floor. The seed moves the
    best setting.
    """
    shift = np.random.default_rng(seed).uniform(-1, 1, 4)
    cosine = (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2

    def losses(rate: float, last_rate: float, dropout: float, width: int, l2: float) -> np.ndarray:
        schedule = last_rate + (1 - last_rate) * cosine
        speed = rate * 10 ** (4.2 + 0.3 * shift[0]) * (1 - dropout) * (64 / width) ** 0.5
        progress = speed * np.cumsum(schedule) / steps / power
        floor = (
            0.3
            + 0.3 * np.log10(rate / 1e-4)
            + 0.03 * schedule
            + 0.6 * (dropout - 0.4 - 0.1 * shift[1]) ** 2
            + 0.06 * (np.log10(width) - 2.4 - 0.3 * shift[2]) ** 2
            + 0.01 * (np.log10(l2) + 4 - shift[3]) ** 2
        )
        setting = np.array([rate, last_rate, dropout, width, l2])
        noise = np.random.default_rng([seed, *setting.view(np.uint64)]).normal(0, 0.003, steps)
        return (floor + 2 * (1 + progress) ** -power) * np.exp(noise)

    space = {
        "rate": Range(1e-4, 0.1, log=True),
        "last_rate": Range(0.0, 1.0),
        "dropout": Range(0.0, 0.7),
        "width": Range(16, 1024, log=True),
        "l2": Range(1e-7, 0.1, log=True),
    }
    return Training(space, lambda params: (losses(**params), None), steps)
