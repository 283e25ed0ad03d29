"""Holding some parameters still."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from upswing.history import History, Setting
from upswing.history.base_trial import given_value
from upswing.samplers.base import BaseSampler, Plan, Request


class PartialFixedSampler(BaseSampler):
    """Holds ``fixed_params`` still, and has ``base_sampler`` choose the rest in view of them."""

    def __init__(self, fixed_params: Mapping[str, Any], base_sampler: BaseSampler) -> None:
        super().__init__(base_sampler.seed, constraints_func=base_sampler.constraints_func)
        self.fixed_params = dict(fixed_params)
        self._base = base_sampler
        self.honours_parameter_constraints = base_sampler.honours_parameter_constraints
        self.minds_running_trials = base_sampler.minds_running_trials
        self.fits_gps = base_sampler.fits_gps
        self.plans_batches = base_sampler.plans_batches
        self.model_options = dict(base_sampler.model_options)
        self.most_objectives = base_sampler.most_objectives

    def plan(self, history: History, request: Request) -> Plan:
        return self.plan_batch(history, [request])[0]

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        request = requests[0]
        fixed = history.foreseen(self.fixed_params)
        wanted = {}
        for name, distribution in request.wanted.items():
            if name in self.fixed_params:
                fixed[name] = Setting(
                    given_value(name, distribution, self.fixed_params), distribution
                )
            else:
                wanted[name] = distribution
        rest = [replace(each, wanted=wanted, pinned=fixed | dict(each.pinned)) for each in requests]
        plans = self._base.plan_batch(history, rest) if wanted else [Plan({})] * len(rest)
        return [replace(plan, settings=plan.settings | fixed) for plan in plans]

    def is_exhausted(self, history: History) -> bool:
        return self._base.is_exhausted(history)
