"""A float with a normal or log-normal prior belief."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from upswing.distributions.numeric import NumericDistribution, finite

REACH = 6.0
"""How many standard deviations the range reaches to either side, unless a bound ends it sooner."""

_STANDARD = NormalDist()


def confidence(trials: int) -> float:
    """The weight of a belief after so many trials (Hvarfner et al. 2022)."""
    return min(10 / max(trials, 1), 1.0)


@dataclass(frozen=True, init=False)
class NormalDistribution(NumericDistribution):
    """A float that is believed to be near ``mu``, give or take ``sigma``; with ``log``, its log is.

    Random and start-up trials follow the belief. The GP and TPE weigh it against the results, and
    can go up to six standard deviations from it.

    ``low`` and ``high`` cut that range short, and leave the peak of the belief at ``mu``. They
    bound the value itself, also with ``log``.

    Examples:
        >>> dropout = NormalDistribution(0.1, 0.2, low=0, high=0.5)
        >>> dropout.low, dropout.high, dropout.centre
        (0.0, 0.5, 0.2)
    """

    mu: float
    sigma: float
    log: bool
    low: float
    high: float

    def __init__(
        self,
        mu: float,
        sigma: float,
        log: bool = False,
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        vars(self).update(mu=finite("mu", mu), sigma=finite("sigma", sigma))
        if self.sigma <= 0:
            raise ValueError(f"sigma must be above 0, but sigma={sigma}")
        least = self.mu - REACH * self.sigma
        most = self.mu + REACH * self.sigma
        low = -math.inf if low in (None, -math.inf) else finite("low", low)
        high = math.inf if high in (None, math.inf) else finite("high", high)
        if low > high:
            raise ValueError(f"low={low} is above high={high}")
        if log:
            if not -700 < least < most < 700:
                raise ValueError(f"mu={mu} and sigma={sigma} are too large: they describe the log")
            if high <= 0 or -math.inf < low < 0:
                raise ValueError("low and high bound the value, which is positive, and not its log")
            if max(low, 0, math.log(high)) < self.mu < high:
                raise ValueError(f"mu is the log of the likely value, so write math.log({mu})")
            least = math.exp(least)
            most = math.exp(most)
        if low > most or high < least:
            raise ValueError(f"the bounds leave out all of the belief, from {least:g} to {most:g}")
        self._set_range(max(low, least), min(high, most), log, None)

    @property
    def centre(self) -> float:
        """The place of ``mu`` in the unit interval; beyond 0 or 1 if a bound leaves it out."""
        start, length = self.edges
        return (self.mu - start) / length

    @property
    def spread(self) -> float:
        """``sigma`` as a share of the range."""
        return self.sigma / self.edges[1]

    def coordinate(self, share: float) -> float:
        if self.single():
            return 0.0
        below_low = _STANDARD.cdf(-self.centre / self.spread)
        below_high = _STANDARD.cdf((1 - self.centre) / self.spread)
        score = _STANDARD.inv_cdf(below_low + share * (below_high - below_low))
        return min(max(self.centre + self.spread * score, 0.0), 1.0)
