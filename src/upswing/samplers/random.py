"""Random search."""

from collections.abc import Sequence

from upswing.history import History
from upswing.samplers.base import BaseSampler, Plan, Request, at_random


class RandomSampler(BaseSampler):
    """Random search: each parameter is drawn independently, whatever the results so far."""

    honours_parameter_constraints = True
    plans_batches = True

    def plan(self, history: History, request: Request) -> Plan:
        if history.known_constraints:
            return self.plan_batch(history, [request])[0]
        return Plan(at_random(request.wanted, self.rng(history, request)))

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        if not history.known_constraints:
            return super().plan_batch(history, requests)
        from upswing.samplers.design import random_plans

        return random_plans(history, requests, self.rng(history, requests[0]))
