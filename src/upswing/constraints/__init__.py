"""Constraints on parameters that are known in advance, such as ``"a + b + c == 1"``."""

from upswing.constraints.known import Constraint, parse_constraints

__all__ = ["Constraint", "parse_constraints"]
