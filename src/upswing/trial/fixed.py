"""A trial that needs no study."""

from collections.abc import Mapping
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.distributions.categorical import detached
from upswing.history import FrozenTrial, TrialState, now
from upswing.history.base_trial import FidelityRange, given_value


class FixedTrial(FrozenTrial):
    """Hands an objective the given values, to test it or to rerun the best settings.

    ``params`` and ``distributions`` fill up as the objective asks. A fidelity that is not given is
    at its top.

    Examples:
        >>> FixedTrial({"x": 0.25}).suggest_float("x", 0, 1)
        0.25
    """

    def __init__(self, params: Mapping[str, Any], number: int = 0) -> None:
        super().__init__(number, TrialState.RUNNING, started=now())
        self._given = dict(params)

    def set_system_attr(self, key: str, value: Any) -> None:
        """As `Trial.set_system_attr`, so that an objective with artifacts can be tested."""
        self.system_attrs[key] = value

    def _suggest_fidelity(self, name: str, distribution: FidelityRange) -> Any:
        self._given.setdefault(name, distribution.high)
        return self.suggest(name, distribution)

    def suggest(self, name: str, distribution: BaseDistribution) -> Any:
        self.params[name] = given_value(name, distribution, self._given)
        self.distributions[name] = distribution
        return detached(self.params[name])
