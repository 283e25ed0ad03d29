"""The options of the default sampler. What it does with them is in `policy`."""

import math
from collections.abc import Sequence

from upswing.history import History
from upswing.history.reported import as_values
from upswing.samplers.base import BaseSampler, ConstraintsFunc, Plan, Request, unsupported

IMPROVEMENTS = ("logei", "ei", "logpi", "pi")
_ACQUISITIONS = (*IMPROVEMENTS, "ucb", "thompson", "gibbon", "jes")


class GPSampler(BaseSampler):
    """Bayesian optimisation with Gaussian processes.

    Args:
        seed: Used in place of the study's seed.
        acquisition: ``"logei"`` is whichever member of the LogEI family fits the study. The
            others are ``"ei"``, ``"logpi"``, ``"pi"``, ``"ucb"``, ``"thompson"``, ``"gibbon"``
            and ``"jes"``.
        batch: ``"greedy"`` picks a batch's points one after another. ``"joint"``, the default for
            LogEI and EI, then moves them all together.
        xi: For EI, PI and their logs, the margin by which a point must beat the best to count, in
            standard deviations of the transformed values. The default is 0.
        kappa: For UCB, the weight of the uncertainty. The default is 2.
        n_startup_trials: How many complete or pruned trials come from a Sobol design.
        deterministic_objective: Take the values as exact, and learn no noise.
        constraints_func: Maps a complete trial to outcomes that must be at most 0.
        reference_point: With several objectives, the worst value of each that is of any interest.
        trust_region: Search only a box around the best point, which grows and shrinks (TuRBO-1).
        saas: Assume that few of the parameters matter (an ensemble with the SAAS prior).
        warn_independent_sampling: The model covers every parameter, so nothing warns.
    """

    honours_parameter_constraints = True
    plans_batches = True
    takes_candidates = True
    minds_running_trials = True

    def __init__(
        self,
        *,
        seed: int | None = None,
        acquisition: str = "logei",
        batch: str | None = None,
        xi: float | None = None,
        kappa: float | None = None,
        n_startup_trials: int = 10,
        deterministic_objective: bool = False,
        constraints_func: ConstraintsFunc | None = None,
        reference_point: Sequence[float] | None = None,
        trust_region: bool = False,
        saas: bool = False,
        independent_sampler: None = None,
        warn_independent_sampling: bool = True,
    ) -> None:
        super().__init__(seed, constraints_func=constraints_func)
        unsupported(self, independent_sampler=independent_sampler)
        if acquisition not in _ACQUISITIONS:
            raise ValueError(f"acquisition is one of {_ACQUISITIONS}, not {acquisition!r}.")
        if kappa is not None and acquisition != "ucb":
            raise ValueError("kappa goes with acquisition='ucb'.")
        if xi is not None and acquisition not in IMPROVEMENTS:
            raise ValueError(f"xi goes with the acquisitions {IMPROVEMENTS}.")
        batches = ("joint", "greedy") if acquisition in ("logei", "ei") else ("greedy",)
        if batch not in (None, *batches):
            raise ValueError(f"With {acquisition!r}, batch is one of {batches}, not {batch!r}.")
        self.acquisition = acquisition
        self.batch = batch or batches[0]
        self.xi = 0.0 if xi is None else xi
        self.kappa = 2.0 if kappa is None else kappa
        self.n_startup_trials = n_startup_trials
        self.deterministic_objective = deterministic_objective
        self.reference_point = None if reference_point is None else as_values(reference_point)
        self.trust_region = trust_region
        self.saas = saas
        for name in ("xi", "kappa", "n_startup_trials"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a number from 0 up, not {getattr(self, name)}.")
        if not all(map(math.isfinite, self.reference_point or ())):
            raise ValueError(f"reference_point must be finite, not {self.reference_point}.")

    def plan(self, history: History, request: Request) -> Plan:
        return self.plan_batch(history, [request])[0]

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
        from upswing.samplers.gp.policy import Policy

        objectives = len(history.directions)
        if self.reference_point is not None and not 1 < len(self.reference_point) == objectives:
            raise ValueError(
                "reference_point needs one value for each of several objectives, but it has "
                f"{len(self.reference_point)} and the study has {objectives} objective(s)."
            )
        return Policy(self, history, requests).plans()
