"""Random search."""

from collections.abc import Sequence

from upswing.history import History, Setting
from upswing.samplers.base import BaseSampler, Plan, Request


class RandomSampler(BaseSampler):
    """Draws each parameter independently, whatever the results so far."""

    honours_parameter_constraints = True

    def plan(self, history: History, request: Request) -> Plan:
        if history.known_constraints:
            return self.plan_batch(history, [request])[0]
        rng = self.rng(history, request)
        return Plan({n: Setting(d.quantile(rng.random()), d) for n, d in request.wanted.items()})

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        if not history.known_constraints:
            return super().plan_batch(history, requests)
        from upswing.samplers.design import random_plans

        return random_plans(history, requests, self.rng(history, requests[0]))
