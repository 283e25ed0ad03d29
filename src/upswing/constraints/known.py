"""Constraints checked against a search space."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upswing.constraints.expression import Expression
from upswing.constraints.parser import parse
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.distributions.numeric import Array

_STRICT = 1e-8
"""How far ``<`` stays from equality, as a share of the sides' usual size."""


@dataclass(frozen=True)
class Constraint:
    """``small <= large``, or with ``==`` or ``<``."""

    text: str
    small: Expression
    sign: str
    large: Expression
    scale: float = 1.0
    """The usual size of the two sides, which every tolerance is a share of."""

    @property
    def names(self) -> set[str]:
        return self.small.names | self.large.names

    @property
    def sums(self) -> bool:
        return self.small.sums or self.large.sums

    @property
    def is_linear(self) -> bool:
        return self.small.is_linear and self.large.is_linear

    def excess(self, values: Mapping[str, Array], shape: tuple[int, int]) -> Array:
        """By how much m batches of q trials miss it: (m, q), or (m, 1) if only as a whole."""
        with np.errstate(all="ignore"):
            excess: Array = (self.small(values, shape) - self.large(values, shape)) / self.scale
        return excess + _STRICT if self.sign == "<" else excess

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether one trial meets it. A sum over a batch is not a single trial's to break."""
        if self.sums:
            return True
        if not params.keys() >= self.names:
            return False
        values = {name: np.array([[params[name]]], float) for name in self.names}
        excess = self.excess(values, (1, 1)).item()
        return bool((abs(excess) if self.sign == "==" else excess) <= _STRICT / 2)


def parse_constraints(
    texts: Iterable[str], space: Mapping[str, BaseDistribution]
) -> tuple[Constraint, ...]:
    """Raises ``ValueError``, naming the text and the cause, for one that is no constraint here."""
    constraints = []
    for text in texts:
        try:
            for left, sign, right in parse(text):
                small, large = (right, left) if ">" in sign else (left, right)
                constraint = Constraint(text, small, sign.replace(">", "<"), large)
                constraints.append(_scaled(constraint, space))
        except ValueError as error:
            raise ValueError(f"Constraint {text[:200]!r}: {error}.") from None
    equalities = [c for c in constraints if c.sign == "==" and not c.is_linear]
    if equalities:
        raise ValueError(f"Constraint {equalities[0].text!r}: an equality must be linear.")
    return tuple(constraints)


def _scaled(constraint: Constraint, space: Mapping[str, BaseDistribution]) -> Constraint:
    if not constraint.names:
        raise ValueError("it names no parameter")
    rng, values, shape = np.random.default_rng(0), {}, (65, 1)
    for name in sorted(constraint.names):
        if name not in space:
            raise ValueError(f"{name!r} is not in the declared space, which has {list(space)}")
        if not isinstance(distribution := space[name], NumericDistribution):
            raise ValueError(f"{name!r} is categorical, so it has no arithmetic")
        values[name] = distribution.from_unit(rng.random(shape))
    sizes = np.abs(constraint.small(values, shape)) + np.abs(constraint.large(values, shape))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    if constraint.is_linear and not np.isfinite(constraint.excess(values, shape)).all():
        raise ValueError("its value is not a finite number")
    return replace(constraint, scale=float(sizes[len(sizes) // 2]) if len(sizes) else 1.0)
