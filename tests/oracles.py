"""Slow, plain versions of what the engine does quickly, and small problems to try it on."""

import time
from types import SimpleNamespace

import numpy as np
import psutil

import upswing
from upswing.gp import GaussianProcess, Matern


def finite_differences(function, x, step=1e-6):
    """The gradient in the last axis of x, of a function that maps that axis to a number."""
    shifts = step * np.eye(x.shape[-1])
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in shifts], axis=-1)


def matern(kernel, a, b):
    gaps = a[:, None] - b[None]
    gaps = np.where(kernel.categorical, gaps != 0, gaps)
    t = np.sqrt(5 * ((gaps / kernel.lengthscales) ** 2).sum(axis=-1))
    rough, smooth = (1 + t) * np.exp(-t), (1 + t + t**2 / 3) * np.exp(-t)
    return kernel.variance * (kernel.roughness * rough + (1 - kernel.roughness) * smooth)


def posterior(model, points):
    """The textbook joint mean and covariance."""
    kernel, x = model.kernel, model.columns.T
    cross = matern(kernel, points, x)
    gain = np.linalg.solve(matern(kernel, x, x) + model.noise * np.eye(len(x)), cross.T).T
    mean = model.prior_mean + gain @ (model.targets - model.prior_mean)
    return mean, matern(kernel, points, points) - gain @ cross.T


def toy_model(rng, n=15, d=3, noise=1e-3, x=None):
    x = rng.random((n, d)) if x is None else x
    d = x.shape[1]
    y = np.sin(x @ rng.normal(0, 3, d)) + np.sqrt(noise) * rng.normal(size=len(x))
    kernel = Matern(rng.uniform(0.4, 0.9, d), 1.3, np.zeros(d, bool))
    return GaussianProcess.given(x, y, kernel, noise, prior_mean=-0.2)


def peer_case():
    """The models and points on which BoTorch's values were recorded."""
    rng = np.random.default_rng(4)
    x = rng.random((10, 3))
    return SimpleNamespace(
        x=x,
        exact=[toy_model(rng, x=x, noise=1e-6) for _ in range(3)],
        noisy=[toy_model(rng, x=x, noise=0.05) for _ in range(2)],
        points=rng.random((4, 3)),
        batch=rng.random((3, 3)),
        normals=rng.standard_normal((64, 3)),
        reference=np.array([-1.2, -1.1, -1.3]),
        optima=rng.random((3, 3)),
        maxima=np.array([1.3, 1.6, 2.1]),
    )


def unit_point(trial, d):
    return np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(d)])


def bowl(trial, centre=(0.3, 0.6, 0.45)):
    return float(((unit_point(trial, len(centre)) - centre) ** 2).sum())


def run(objective, n_trials, seed=0, **options):
    """A finished study, checked to have never fallen back from its model."""
    study = upswing.create_study(seed=seed, **options)
    study.optimize(objective, n_trials)
    assert not any("fallback" in trial.system_attrs for trial in study.trials)
    return study


def settings_of(study):
    return [tuple(trial.params.items()) for trial in study.trials]


def opened(storage, **options):
    """The study "s" of a storage, which is created if need be."""
    options.setdefault("sampler", upswing.samplers.RandomSampler())
    return upswing.create_study(storage=storage, study_name="s", load_if_exists=True, **options)


def states(study):
    return [trial.state.name for trial in study.trials]


def succeeded(process):
    """What a process printed, once it has ended well."""
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
