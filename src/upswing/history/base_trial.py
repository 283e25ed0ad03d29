"""The interface that an objective sees, shared by live, fixed and finished trials."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    NormalDistribution,
)
from upswing.distributions.base import naming
from upswing.history.validation import (
    as_constraints,
    as_cost,
    as_report,
    as_standard_errors,
    as_step,
    items_of,
)

Choice = TypeVar("Choice")
FidelityRange = FloatDistribution | IntDistribution
_PLAIN = {int, float, bool, type(None)}

STANDARD_ERROR = "standard_error"
"""The system attribute that `BaseTrial.set_standard_error` sets."""


class BaseTrial(ABC):
    """What an objective calls to get its parameters. A name asked for twice gives one value."""

    device: Any = None
    """One of ``optimize(devices=...)``, which no other running trial holds. Otherwise None."""

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        """A float from ``low`` to ``high``, both included.

        ``step`` allows only ``low + k * step``, and ``log`` searches evenly over orders of
        magnitude. The two can be combined.
        """
        value: float = self.suggest(
            name, _distribution(FloatDistribution, name, low, high, log, step)
        )
        return value

    def suggest_int(
        self, name: str, low: int, high: int, *, step: int = 1, log: bool = False
    ) -> int:
        """An integer from ``low`` to ``high``, with ``step`` and ``log`` as for floats."""
        value: int = self.suggest(name, _distribution(IntDistribution, name, low, high, log, step))
        return value

    def suggest_normal(
        self,
        name: str,
        mu: float,
        sigma: float,
        *,
        low: float | None = None,
        high: float | None = None,
    ) -> float:
        """A float with a normal prior: you believe it to be near ``mu``, give or take ``sigma``.

        ``low`` and ``high`` bound the value, and leave the peak of the belief where it is.
        """
        belief = _distribution(NormalDistribution, name, mu, sigma, False, low, high)
        value: float = self.suggest(name, belief)
        return value

    def suggest_lognormal(
        self,
        name: str,
        mu: float,
        sigma: float,
        *,
        low: float | None = None,
        high: float | None = None,
    ) -> float:
        """A positive float with a log-normal prior: its natural log is likely near ``mu``.

        ``low`` and ``high`` bound the value itself, and not its log.
        """
        belief = _distribution(NormalDistribution, name, mu, sigma, True, low, high)
        value: float = self.suggest(name, belief)
        return value

    def suggest_fidelity(self, name: str, low: float, high: float) -> Any:
        """A fidelity, such as a share of the data. ``high`` is the real thing, and less is cheaper.

        Upswing tries many settings cheaply, and runs the promising ones again higher up. Only a
        trial at ``high`` can be best. With two integers as bounds, the value is an integer.
        """
        with naming(name):
            if not (isinstance(low, Real) and isinstance(high, Real)):
                raise TypeError(f"a fidelity's bounds are numbers, not {low!r} and {high!r}")
        are_whole = isinstance(low, Integral) and isinstance(high, Integral)
        kind, step = (IntDistribution, 1) if are_whole else (FloatDistribution, None)
        distribution = _distribution(kind, name, low, high, bool(low > 0), step)
        assert isinstance(distribution, FidelityRange)
        return self._suggest_fidelity(name, distribution)

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        """An older name for `suggest_float`."""
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        """An older name for `suggest_float` with ``log=True``."""
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        """An older name for `suggest_float` with ``step=q``."""
        return self.suggest_float(name, low, high, step=q)

    def suggest_categorical(self, name: str, choices: Iterable[Choice]) -> Choice:
        """One of ``choices``."""
        with naming(name):
            distribution = CategoricalDistribution(choices)
        value: Choice = self.suggest(name, distribution)
        return value

    def report(self, value: float | Sequence[float], step: int) -> None:
        """Report an intermediate value for early stopping, or one for each objective.

        The first report for a step stands.
        """
        self._report(as_step(step), as_report(value))

    @abstractmethod
    def should_prune(self) -> bool:
        """Whether the study's pruner would stop this trial. To do so, raise ``TrialPruned``."""

    def set_cost(self, cost: float) -> None:
        """Say what the trial has cost so far, in all, in any unit. The latest call stands."""
        self._set_cost(as_cost(cost))

    def set_standard_error(self, error: float | Sequence[float | None]) -> None:
        """Give the known noise of the result that is to be returned, one for each objective."""
        self._set_standard_error(list(as_standard_errors(error, len(items_of(error))) or ()))

    def set_constraint(self, key: str, value: float) -> None:
        """Report an outcome constraint, which is met at 0 and below. A key's first value stands."""
        value = as_constraints({key: value})[key]
        if key in self.constraints:
            warnings.warn(
                f"Constraint {key!r} is already set, so {value} is ignored.", stacklevel=2
            )
        else:
            self._set_constraint(key, value)

    @property
    @abstractmethod
    def checkpoint_dir(self) -> Path:
        """A folder for checkpoints, which the trials that continue this one get too."""

    if TYPE_CHECKING:
        number: int

        @property
        def resumed_from(self) -> Any: ...

        @property
        def constraints(self) -> dict[str, float]: ...

    @property
    def _trial_id(self) -> int:
        """Optuna's private name, which its callbacks and many scripts read."""
        return self.number

    @abstractmethod
    def _suggest_fidelity(self, name: str, distribution: FidelityRange) -> Any: ...

    @abstractmethod
    def _report(self, step: int, values: tuple[float, ...]) -> None: ...

    @abstractmethod
    def _set_cost(self, cost: float) -> None: ...

    @abstractmethod
    def _set_standard_error(self, errors: list[float | None]) -> None: ...

    @abstractmethod
    def _set_constraint(self, key: str, value: float) -> None: ...

    @abstractmethod
    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note of your own with the trial."""

    @abstractmethod
    def suggest(self, name: str, distribution: BaseDistribution) -> Any:
        """A value from any distribution."""

    def suggest_all(self, space: Mapping[str, BaseDistribution]) -> dict[str, Any]:
        """A value from each of these distributions, chosen together.

        A parameter whose declared ``when`` does not hold is left out.
        """
        return {name: self.suggest(name, distribution) for name, distribution in space.items()}


def _distribution(kind: type[BaseDistribution], name: str, *arguments: Any) -> BaseDistribution:
    """The distribution. An objective asks for the same ones in every trial, so they are cached."""
    is_plain = type(name) is str and _PLAIN.issuperset(map(type, arguments))
    return (_cached if is_plain else _cached.__wrapped__)(kind, name, *arguments)


@lru_cache(maxsize=1024)
def _cached(kind: type[BaseDistribution], name: str, *arguments: Any) -> BaseDistribution:
    with naming(name):
        return kind(*arguments)


def given_value(name: str, distribution: BaseDistribution, params: Mapping[str, Any]) -> Any:
    """The value that the user chose for a parameter. It is used even if it is out of range."""
    with naming(name):
        if name not in params:
            raise ValueError(f"this trial has no value for it, only for {list(params)}")
        value = distribution.cast(params[name])
    if not distribution.contains(value):
        warnings.warn(f"Parameter {name!r}: {value} lies outside {distribution}.", stacklevel=2)
    return value
