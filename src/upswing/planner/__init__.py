"""The planner: how far each trial runs, and which settings get a second chance, under a budget."""

from upswing.planner.assignment import Allowance, Assignment
from upswing.planner.policy import assign

__all__ = ["Allowance", "Assignment", "assign"]
