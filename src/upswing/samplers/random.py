"""Random search."""

from upswing.history import History, Setting
from upswing.samplers.base import BaseSampler, Plan, Request


class RandomSampler(BaseSampler):
    """Draws each parameter independently, whatever the results so far."""

    def plan(self, history: History, request: Request) -> Plan:
        rng = self.rng(history, request)
        return Plan({n: Setting(d.quantile(rng.random()), d) for n, d in request.wanted.items()})
