"""The options of the default sampler, which `GPSampler` describes."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal

from upswing.exceptions import missing_extra
from upswing.history.validation import as_values
from upswing.samplers.base import BaseSampler, ConstraintsFunc, unsupported

IMPROVEMENTS = ("logei", "ei", "logpi", "pi")
_ACQUISITIONS = (*IMPROVEMENTS, "ucb", "thompson", "gibbon", "jes")
DOSABLE = 0.02
"""Settings that differ by less than this share of every range are twins in a lab."""
_STARTUP = 10
_STARTUP_IF_AVERAGING = 3


class GPOptions(BaseSampler):
    """A sampler with checked options, which is all that the policy needs to know of it."""

    def __init__(
        self,
        *,
        seed: int | None = None,
        acquisition: str = "logei",
        batch: str | None = None,
        xi: float | None = None,
        kappa: float | None = None,
        n_startup_trials: int | None = None,
        deterministic_objective: bool = False,
        constraints_func: ConstraintsFunc | None = None,
        reference_point: Sequence[float] | None = None,
        trust_region: bool = False,
        saas: bool | Literal["nuts"] = False,
        spacing: float | None = None,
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
        if saas not in (False, True, "nuts"):
            raise ValueError(f"saas is False, True or 'nuts', not {saas!r}.")
        if saas == "nuts" and not find_spec("nutpie"):  # Now, and not after the initial design.
            raise missing_extra("saas='nuts'", "nuts")
        batches = ("joint", "greedy") if acquisition in ("logei", "ei") else ("greedy",)
        if batch not in (None, *batches):
            raise ValueError(f"With {acquisition!r}, batch is one of {batches}, not {batch!r}.")
        self.acquisition = acquisition
        self.needs_one_draw = acquisition in ("thompson", "gibbon", "jes")
        """Whether the acquisition samples whole functions, which takes one Matérn kernel."""
        self.batch = batch or batches[0]
        self.xi = 0.0 if xi is None else xi
        self.kappa = 2.0 if kappa is None else kappa
        self.averages = not (self.needs_one_draw or saas or trust_region)
        """Whether it averages over the hyperparameters, and so can learn from very few trials."""
        usual = _STARTUP_IF_AVERAGING if self.averages else _STARTUP
        self.n_startup_trials = usual if n_startup_trials is None else n_startup_trials
        self.deterministic_objective = deterministic_objective
        self.reference_point = None if reference_point is None else as_values(reference_point)
        self.trust_region = trust_region
        self.saas = saas
        self.spacing = spacing
        self.model_options = {
            "deterministic": deterministic_objective,
            "saas": bool(saas),
            "fully_bayesian": saas == "nuts",
        }
        for name in ("xi", "kappa", "n_startup_trials"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a number from 0 up, not {getattr(self, name)}.")
        if spacing is not None and not 0 <= spacing < 1:
            raise ValueError(f"spacing is a share of a range, from 0 to below 1, not {spacing}.")
        if not all(map(math.isfinite, self.reference_point or ())):
            raise ValueError(f"reference_point must be finite, not {self.reference_point}.")
