"""The interface of an acquisition function."""

from typing import Protocol

from upswing.numerics import Array


class Acquisition(Protocol):
    """An acquisition function: what it is worth to evaluate a point. Points are rows (m, d)."""

    @property
    def logarithmic(self) -> bool:
        """Whether the values are logs of a gain, so that differences are relative."""

    def value(self, x: Array) -> Array:
        """(m,)"""

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        """(m,) and (m, d)"""

    def rough(self, x: Array) -> Array:
        """Values (m,) that need only be good enough to choose starts by."""
        return self.value(x)
