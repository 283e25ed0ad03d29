"""What to change in a study: a range or its scale, a parameter that is idle, or too much noise."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from upswing.acquisition import exponentiated
from upswing.acquisition.fantasies import folded
from upswing.analysis.comparison import true_means
from upswing.analysis.estimates import Advice
from upswing.analysis.slices import Slices
from upswing.distributions import NumericDistribution
from upswing.gp.model import over_draws
from upswing.numerics import Array
from upswing.numerics.sequences import sobol
from upswing.numerics.threads import one_blas_thread
from upswing.surrogate import StudyModel
from upswing.surrogate.metric_model import MetricModel
from upswing.surrogate.predictive import Predictive

FEWEST_TRIALS = 8
_AT_AN_END = 0.1
_INWARD = 0.2
"""Both are shares of a range. An end is compared with the point so far inside it."""
_SURE = 0.85
_MUCH = 0.5
"""In standard deviations of the levels."""
_WIDE = 100.0
"""A range whose ends differ by this factor may need a log scale."""
_CROWDED = 0.05
"""It does if its best value lies in so low a share of it."""
_IDLE = (0.02, 0.05)
"""A parameter is idle below this share of the levels' variance: anywhere, and at the leaders."""
_WELL_EXPLAINED = 0.5
_TRIALS_PER_PARAMETER = 3
_LEADERS = 5


def advise(model: StudyModel, best: Mapping[str, Any]) -> list[Advice]:
    """The advice on a study whose recommended setting is ``best``."""
    if len(model.data.rows.x) < FEWEST_TRIALS:
        return []
    adviser = _Adviser(model, best)
    with one_blas_thread:
        found = list(adviser.on_parameters())
        # On the wrong scale, a steep change looks like noise.
        return found if any(each.kind == "log" for each in found) else [*found, *adviser.on_noise()]


@dataclass(frozen=True)
class _Adviser:
    model: StudyModel
    best: Mapping[str, Any]

    def on_parameters(self) -> Iterator[Advice]:
        encoder = self.model.encoder
        unchosen = encoder.history.problem.unchosen
        for name, distribution in encoder.space.items():
            if name in unchosen or name in encoder.withdrawn or distribution.single():
                continue
            if name in self.best and self._is_idle(name):
                text = (
                    f"{name} hardly matters within its range. Fix it, at {_shown(self.best[name])} "
                    "or whatever suits you, and the others will take fewer trials."
                )
                yield Advice("fix", name, text)
            elif name in self.best and isinstance(distribution, NumericDistribution):
                yield from self._on_a_range(name, distribution)

    def on_noise(self) -> Iterator[Advice]:
        """Noise hides the gains if it is larger than the best setting's lead over a typical one."""
        model = self.model
        for name in self._objectives:
            metric = model.data.metric(name)
            x = np.unique(model.data.rows.x, axis=0)
            ranked = x[np.argsort(-model.metric(name).merits(x))]
            if len(ranked) < _LEADERS:
                continue
            means, noises = true_means(model, name, ranked[[0, 3 * len(ranked) // 4]])
            lead = np.median(metric.score(means[:, 0]) - metric.score(means[:, 1]))
            noise = noises[:, 0]
            blur = np.abs(metric.score(means[:, 0] + noise) - metric.score(means[:, 0]))
            if np.mean(2 * blur > lead) > _SURE:
                text = (
                    f"Noise hides the gains in {name}: one setting's results vary by about "
                    f"{np.median(noise):.2g}, as much as most settings differ. Run the leaders "
                    "again to confirm them, or make each result the mean of several."
                )
                yield Advice("noise", name, text)

    def _on_a_range(self, name: str, distribution: NumericDistribution) -> Iterator[Advice]:
        value = self.best[name]
        ends = np.array([distribution.low, distribution.high], float)
        first, last = distribution.to_unit(ends)
        if first == last:  # Its whole numbers are too large for a float to tell apart.
            return
        share = (self._centre[self.model.encoder.columns([name])[0]] - first) / (last - first)
        side = round(share)
        is_cut = abs(share - side) <= _AT_AN_END and self._prefers(name, ends[side], side)
        low, high = (
            _widened(distribution, side) if is_cut else (distribution.low, distribution.high)
        )
        is_crowded = _is_crowded(distribution, value, share) and self._prefers(name, value, 0)
        if is_crowded and (distribution.low > 0 or self._is_worse_below(name)):
            low = value / 10 if is_cut and value == distribution.low else distribution.low
            low = _outward(low or value / 100, math.floor, distribution)
            text = (
                f"{name} is best at {_shown(value)}, in a sliver of its range. Give it a log "
                f"scale, from {_shown(low)} to {_shown(high)}."
            )
            yield Advice("log", name, text, low, high)
        elif (low, high) != (distribution.low, distribution.high):
            end = ("lower", "upper")[side]
            text = (
                f"{name} is best at the {end} end of its range, {_shown(ends[side])}. If it can go "
                f"further, widen the range to {_shown(low)} to {_shown(high)}."
            )
            yield Advice("widen", name, text, low, high)

    def _prefers(self, name: str, value: float, side: int) -> bool:
        """Whether going inward from a value, near the end on this side, would make things worse.

        That is so if some objective would surely lose, and lose much by the middle of the range,
        while none would surely gain.
        """
        encoder = self.model.encoder
        [column] = encoder.columns([name])
        outer = encoder.encode([{name: value}])[0, column]
        strides = np.maximum([_INWARD, 0.5], 1 / encoder.space[name].size)
        places = np.append(outer, outer - strides if side else outer + strides)
        known = encoder.history.known_constraints
        slices = Slices(self.model, self._objectives[0], known, self._centre)
        points = encoder.domain.snap(slices.through_incumbent({name: places}))
        if not slices.allows(points[:1])[0]:
            return False
        fits = [self.model.metric(each) for each in self._objectives]
        chances = np.array([_chance_better(each, points[:2]) for each in fits])
        losses = np.array([each.merits(points) @ [1, 0, -1] for each in fits])
        return bool(((chances > _SURE) & (losses > _MUCH)).any() and chances.min() > 1 - _SURE)

    def _is_worse_below(self, name: str) -> bool:
        """Whether every trial with a lower value did much worse. If not, zero may be as good."""
        [column] = self.model.encoder.columns([name])
        fitted = self.model.metric(self._objectives[0])
        merits = folded(fitted.levels(fitted.observed.values), fitted.target)
        below = merits[fitted.observed.x[:, column] < self._centre[column] / 2]
        return len(below) > 0 and bool(below.max() < merits.max() - _MUCH)

    def _is_idle(self, name: str) -> bool:
        """Whether drawing it anew changes no metric, neither at random nor at the best trials."""
        model = self.model
        encoder = model.encoder
        is_bound = any(name in each.names for each in encoder.history.known_constraints)
        if is_bound or not self._is_well_modelled:
            return False
        [column] = encoder.columns([name])
        rows = model.data.rows
        tried = np.unique(rows.x[:, column])
        if encoder.domain.categorical[column]:
            is_varied = np.isin(encoder.domain.codes(column), tried).all()
        else:
            is_varied = np.ptp(tried) > 0.5
        shares = sobol(128, 2 * len(encoder.domain.axes), np.random.default_rng(0))
        anywhere, others = map(encoder.domain.spread, np.hsplit(shares, 2))
        leaders = np.resize(rows.x[rows.ranked()[:_LEADERS]], anywhere.shape)
        fits = [model.metric(metric.name) for metric in model.metrics]
        fits += filter(None, [model.inlier_classifier])
        functions = [each.process.mean for each in fits]
        if model.log_success:
            functions.append(exponentiated(model.log_success).value)
        for base, most in zip((anywhere, leaders), _IDLE, strict=True):
            moved = base.copy()
            moved[:, column] = others[:, column]
            moved = encoder.domain.snap(moved)
            if any(np.mean((f(moved) - f(base)) ** 2) / 2 > most for f in functions):
                return False
        return bool(is_varied)

    @cached_property
    def _is_well_modelled(self) -> bool:
        """Otherwise a parameter may seem idle only because nothing is known of it."""
        model = self.model
        if len(model.data.rows.x) < FEWEST_TRIALS + _TRIALS_PER_PARAMETER * len(self.best):
            return False
        names = [m.name for m in model.metrics if not m.formula and model.data.varies(m.name)]
        for fitted in map(model.metric, names):
            misses = over_draws(Predictive.left_out(fitted).mean - fitted.process.targets)
            if 1 - np.mean(misses**2) < _WELL_EXPLAINED:  # The levels have a variance of 1.
                return False
        return True

    @cached_property
    def _centre(self) -> Array:
        return self.model.encoder.encode([self.best])[0]

    @cached_property
    def _objectives(self) -> list[str]:
        return list(self.model.encoder.history.problem.objective_names)


def _chance_better(model: MetricModel, points: Array) -> float:
    """The chance that the first of two points is the better one."""
    mean, covariance = model.process.predict_jointly(points)
    contrast = np.array([1, -1])
    sd = np.sqrt(np.maximum(contrast @ covariance @ contrast, 1e-12))
    return float(special.ndtr(folded(mean, model.target) @ contrast / sd).mean())


def _is_crowded(distribution: NumericDistribution, value: float, share: float) -> bool:
    is_wide = 0 <= distribution.low <= distribution.high / _WIDE
    return is_wide and not distribution.log and value > 0 and share < _CROWDED


def _widened(distribution: NumericDistribution, side: int) -> tuple[float, float]:
    """The range, twice as wide on one side. It does not pass zero if it does not reach it now."""
    low, high = distribution.low, distribution.high
    if distribution.log:
        factor = max(math.sqrt(high / low), min(high / low, 10))
        further = high * factor if side else low / factor
    elif side:
        further = min(2 * high - low, 0 if high < 0 else math.inf)
    else:
        further = max(2 * low - high, 0 if low > 0 else -math.inf)
    if isinstance(low, int) and not side and low >= 0:  # It is a count.
        further = max(further, min(low, 1))
    if side:
        return low, _outward(further, math.ceil, distribution)
    return _outward(further, math.floor, distribution), high


def _outward(value: float, rounding: Any, distribution: NumericDistribution) -> float:
    """An end that a person would write: on the grid, or to two digits of the range."""
    if distribution.step is not None:
        steps = int((value - distribution.low) / distribution.step)
        return type(distribution.low)(f"{distribution.low + steps * distribution.step:.12g}")
    size = min(distribution.high - distribution.low, abs(value) or math.inf)
    unit = 10.0 ** (math.floor(math.log10(size)) - 1)
    return float(f"{rounding(round(value / unit, 6)) * unit:.12g}")


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
