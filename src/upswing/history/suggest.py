"""The interface that an objective sees, shared by live, fixed and finished trials."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from upswing.distributions.base import naming
from upswing.distributions.categorical import detached
from upswing.history.reported import as_constraints, as_report, as_step

Choice = TypeVar("Choice")


class BaseTrial(ABC):
    """Hands an objective its parameters. Asking for a name twice gives the same value."""

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        """A float from ``low`` to ``high``, both included.

        ``step`` allows only ``low + k * step``, and ``log`` searches evenly over orders of
        magnitude. The two can be combined.
        """
        with naming(name):
            distribution = FloatDistribution(low, high, log, step)
        value: float = self._suggest(name, distribution)
        return value

    def suggest_int(
        self, name: str, low: int, high: int, *, step: int = 1, log: bool = False
    ) -> int:
        """An integer from ``low`` to ``high``, with ``step`` and ``log`` as for floats."""
        with naming(name):
            distribution = IntDistribution(low, high, log, step)
        value: int = self._suggest(name, distribution)
        return value

    def suggest_categorical(self, name: str, choices: Iterable[Choice]) -> Choice:
        """One of ``choices``."""
        with naming(name):
            distribution = CategoricalDistribution(choices)
        value: Choice = detached(self._suggest(name, distribution))
        return value

    def report(self, value: float | Sequence[float], step: int) -> None:
        """Tell the pruner how the trial is doing: one value, or one for each objective.

        The first report for a step stands.
        """
        self._report(as_step(step), as_report(value))

    @abstractmethod
    def should_prune(self) -> bool:
        """Whether the study's pruner would stop this trial. To do so, raise ``TrialPruned``."""

    def set_constraint(self, key: str, value: float) -> None:
        """Report an outcome that must be at most 0. The first value for a key stands."""
        value = as_constraints({key: value})[key]
        if key in self.constraints:
            warnings.warn(
                f"Constraint {key!r} is already set, so {value} is ignored.", stacklevel=2
            )
        else:
            self._set_constraint(key, value)

    if TYPE_CHECKING:

        @property
        def constraints(self) -> dict[str, float]: ...

    @abstractmethod
    def _report(self, step: int, values: tuple[float, ...]) -> None: ...

    @abstractmethod
    def _set_constraint(self, key: str, value: float) -> None: ...

    @abstractmethod
    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note of your own with the trial."""

    @abstractmethod
    def _suggest(self, name: str, distribution: BaseDistribution) -> Any: ...


def given_value(name: str, distribution: BaseDistribution, params: dict[str, Any]) -> Any:
    """The value that the user chose for a parameter. It is used even if it is out of range."""
    with naming(name):
        if name not in params:
            raise ValueError(f"this trial has no value for it, only for {list(params)}")
        value = distribution.cast(params[name])
    if not distribution.contains(value):
        warnings.warn(f"Parameter {name!r}: {value} lies outside {distribution}.", stacklevel=2)
    return value
