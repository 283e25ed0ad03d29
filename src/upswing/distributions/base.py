"""What every distribution offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self


class BaseDistribution(ABC):
    """An immutable set of values, with a way of spreading samples over it."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """What a parameter must stay for the whole study, in words. Its range may change."""

    @property
    @abstractmethod
    def size(self) -> int | float:
        """The number of distinct values; infinity for a continuous range."""

    @abstractmethod
    def quantile(self, share: float) -> Any:
        """The value with this share of the distribution, from 0 to 1, below it."""

    @abstractmethod
    def value_at(self, coordinate: float) -> Any:
        """The number at this place in the unit interval, or the choice of this index."""

    @abstractmethod
    def cast(self, value: Any) -> Any:
        """A user's value as this distribution hands it out. A number may lie out of range.

        Raises ``ValueError`` if the value is not of this kind.
        """

    @abstractmethod
    def contains(self, value: Any) -> bool:
        """Whether a value that has been through `cast` is one of this distribution's."""

    @abstractmethod
    def to_internal_repr(self, param_value_in_external_repr: Any) -> float:
        """A value as a float: a number itself, or the index of a choice."""

    @abstractmethod
    def to_external_repr(self, param_value_in_internal_repr: float) -> Any:
        """The inverse of `to_internal_repr`."""

    @abstractmethod
    def levels(self) -> list[Any]:
        """Every value, if there are finitely many."""

    def spans(self, value: Any) -> bool:
        """Like `contains`, but a number may lie between the levels of a grid."""
        return self.contains(value)

    def single(self) -> bool:
        """Whether there is only one value."""
        return self.size == 1

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def check_distribution_compatibility(
    dist_old: BaseDistribution, dist_new: BaseDistribution
) -> None:
    """Raise ``ValueError`` unless one parameter may have both distributions in one study."""
    if dist_old.kind != dist_new.kind:
        raise ValueError(
            f"it is {dist_old.kind} in this study and cannot become {dist_new.kind}; "
            "use a new name for it"
        )


def check_is_distribution(distribution: object) -> None:
    """Raise ``TypeError`` for anything else, such as a pair of bounds."""
    if not isinstance(distribution, BaseDistribution):
        raise TypeError(f"{distribution!r} is not one of upswing.distributions")


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a parameter's name in front of any complaint about its range or value."""
    if not isinstance(name, str):
        raise TypeError(f"A parameter's name must be a string, not {name!r}.")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Parameter {name!r}: {error}.") from None
    except TypeError as error:
        raise TypeError(f"Parameter {name!r}: {error}.") from None
