"""The options of the default sampler. What it does with them is in `policy`."""

import math

from upswing.history import History
from upswing.samplers.base import BaseSampler, Plan, Request

_ACQUISITIONS = ("logei", "ei", "logpi", "pi", "ucb")


class GPSampler(BaseSampler):
    """Bayesian optimisation with a Gaussian process.

    Args:
        seed: Used in place of the study's seed.
        acquisition: ``"logei"``, ``"ei"``, ``"logpi"``, ``"pi"`` or ``"ucb"``.
        xi: For all but UCB, the margin by which a point must beat the best to count, in standard
            deviations of the transformed values. Larger explores more. The default is 0.
        kappa: For UCB, the weight of the uncertainty. Larger explores more. The default is 2.
        n_startup_trials: How many complete trials come from a Sobol design, before the model.
        deterministic_objective: Take the values as exact, and learn no noise.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        acquisition: str = "logei",
        xi: float | None = None,
        kappa: float | None = None,
        n_startup_trials: int = 10,
        deterministic_objective: bool = False,
    ) -> None:
        super().__init__(seed)
        if acquisition not in _ACQUISITIONS:
            raise ValueError(f"acquisition is one of {_ACQUISITIONS}, not {acquisition!r}.")
        if (xi if acquisition == "ucb" else kappa) is not None:
            raise ValueError("kappa goes with acquisition='ucb', and xi with the others.")
        self.acquisition = acquisition
        self.xi = 0.0 if xi is None else xi
        self.kappa = 2.0 if kappa is None else kappa
        self.n_startup_trials = n_startup_trials
        self.deterministic_objective = deterministic_objective
        for name in ("xi", "kappa", "n_startup_trials"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a number from 0 up, not {getattr(self, name)}.")

    def plan(self, history: History, request: Request) -> Plan:
        # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
        from upswing.samplers.gp.policy import Policy

        return Policy(self, history, request).plan()
