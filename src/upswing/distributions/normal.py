"""A float with a normal or log-normal prior belief."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from upswing.distributions.numeric import NumericDistribution, finite

REACH = 6.0
"""How many standard deviations the range reaches to either side."""


def confidence(trials: int) -> float:
    """The weight of a belief after so many trials (Hvarfner et al. 2022)."""
    return min(10 / max(trials, 1), 1.0)


@dataclass(frozen=True, init=False)
class NormalDistribution(NumericDistribution):
    """A float that is believed to be near ``mu``, give or take ``sigma``; with ``log``, its log is.

    Random and start-up trials follow the belief. The GP and TPE weigh it against the results, and
    can go up to six standard deviations from it.
    """

    mu: float
    sigma: float
    log: bool

    def __init__(self, mu: float, sigma: float, log: bool = False) -> None:
        vars(self).update(mu=finite("mu", mu), sigma=finite("sigma", sigma))
        if self.sigma <= 0:
            raise ValueError(f"sigma must be above 0, but sigma={sigma}")
        low, high = self.mu - REACH * self.sigma, self.mu + REACH * self.sigma
        if log and not -700 < low < high < 700:
            raise ValueError(f"mu={mu} and sigma={sigma} are too large: they describe the log")
        self._set_range(math.exp(low) if log else low, math.exp(high) if log else high, log, None)

    def coordinate(self, share: float) -> float:
        return 0.5 + NormalDist().inv_cdf(min(max(share, 1e-9), 1 - 1e-9)) / (2 * REACH)
