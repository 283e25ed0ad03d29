"""BoTorch, used as its own tutorials use it. Points lie in the unit cube, and larger is better."""

from typing import Any

import numpy as np


def fitted_model(x: np.ndarray, y: np.ndarray) -> Any:
    """A new SingleTaskGP of the values y (n, outputs)."""
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.tensor(x), torch.tensor(y))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def optimised(acquisition: Any, q: int, d: int) -> np.ndarray:
    """The best batch (q, d) from 10 restarts among 512 samples."""
    import torch
    from botorch.optim import optimize_acqf

    bounds = torch.tensor([[0.0] * d, [1.0] * d], dtype=torch.float64)
    return optimize_acqf(acquisition, bounds, q=q, num_restarts=10, raw_samples=512)[0].numpy()


def next_batch(x: np.ndarray, y: np.ndarray, q: int) -> np.ndarray:
    """One step of the usual loop, with LogEI or joint qLogEI, for the values y (n,)."""
    from botorch.acquisition import LogExpectedImprovement, qLogExpectedImprovement

    improvement = LogExpectedImprovement if q == 1 else qLogExpectedImprovement
    return optimised(improvement(fitted_model(x, y[:, None]), best_f=y.max()), q, x.shape[1])


def best_for_task_zero(x: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> int:
    """The candidate of highest LogEI under a MultiTaskGP. The last column of x holds the task."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import MultiTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = MultiTaskGP(torch.tensor(x), torch.tensor(y[:, None]), -1, output_tasks=[0])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    improvement = LogExpectedImprovement(model, best_f=y[x[:, -1] == 0].max())
    return int(improvement(torch.tensor(candidates[:, None])).argmax())


def twin(process: Any) -> Any:
    """The BoTorch model that equals one of Upswing's Gaussian processes."""
    import torch
    from botorch.models import SingleTaskGP
    from gpytorch import constraints, kernels, likelihoods

    x, y = torch.tensor(process.columns.T), torch.tensor(process.targets[:, None])
    own, parts = process.kernel, []
    for nu, share in ((2.5, 1 - own.roughness), (1.5, own.roughness)):
        if share:
            parts.append(kernels.ScaleKernel(kernels.MaternKernel(nu, ard_num_dims=x.shape[1])))
            parts[-1].double()
            parts[-1].base_kernel.lengthscale = torch.tensor(own.lengthscales * (nu / 2.5) ** 0.5)
            parts[-1].outputscale = torch.tensor(own.variance * share, dtype=torch.float64)
    kernel = sum(parts[1:], parts[0])
    likelihood = likelihoods.GaussianLikelihood(noise_constraint=constraints.Positive())
    model = SingleTaskGP(x, y, likelihood=likelihood, covar_module=kernel, outcome_transform=None)
    likelihood.noise = torch.tensor(process.noise, dtype=torch.float64)
    model.mean_module.constant = torch.tensor(process.prior_mean, dtype=torch.float64)
    return model.eval()
