"""Upswing's default sampler, inside a real Optuna study."""

import secrets
from typing import Any

import optuna

from upswing.integration.optuna_mirror import Mirrors
from upswing.samplers import GPSampler
from upswing.samplers.base import unsupported
from upswing.trial.from_optuna import our_distribution


class OptunaSampler(optuna.samplers.BaseSampler):
    """For ``optuna.create_study``. It takes the options of `GPSampler`, and needs no torch."""

    def __init__(self, *, seed: int | None = None, **options: Any) -> None:
        unsupported(self, constraints_func=options.get("constraints_func"))
        self._sampler = GPSampler(seed=secrets.randbits(63) if seed is None else seed, **options)
        self.mirrors = Mirrors()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial
    ) -> dict[str, Any]:
        """None is declared: the first parameter asked for gets a plan that covers the others."""
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        wanted = {name: our_distribution(d) for name, d in search_space.items()}
        with self.mirrors.of(study, trial) as mirror:
            planned = mirror.plan(self._sampler, study, trial, wanted)
        return {name: planned[name].value for name in wanted}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: optuna.trial.FrozenTrial,
        param_name: str,
        param_distribution: Any,
    ) -> Any:
        return self.sample_relative(study, trial, {param_name: param_distribution})[param_name]
