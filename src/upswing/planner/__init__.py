"""The planner: how far each trial runs, and which settings get a second chance, under a budget."""

from upswing.planner.assignment import Allowance, Assignment, assign

__all__ = ["Allowance", "Assignment", "assign"]
