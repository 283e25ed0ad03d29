"""The interface of an acquisition function."""

from typing import Protocol

from upswing.numerics import Array


class Acquisition(Protocol):
    """An acquisition function, which is larger where an evaluation promises more."""

    @property
    def logarithmic(self) -> bool:
        """Whether the values are logs of a gain, so that differences are relative."""

    def value(self, x: Array) -> Array:
        """The values (m,) at the points x (m, d)."""

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        """The values (m,) and their gradients (m, d) at the points x (m, d)."""

    def rough(self, x: Array) -> Array:
        """A cheap approximation (m,) of `value`, for choosing the optimiser's starts."""
        return self.value(x)
