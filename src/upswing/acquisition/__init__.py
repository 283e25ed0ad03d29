"""What a point is worth, given a model, and the search for the point that is worth most."""

from upswing.acquisition.cautious import Cautious
from upswing.acquisition.domain import Axis, Categories, Domain, Grid, Interval
from upswing.acquisition.pointwise import Pointwise
from upswing.acquisition.rules import EI, PI, UCB, LogEI, LogPI, Rule
from upswing.acquisition.search import Acquisition, maximize
from upswing.acquisition.tried import Tried

__all__ = [
    "EI",
    "PI",
    "UCB",
    "Acquisition",
    "Axis",
    "Categories",
    "Cautious",
    "Domain",
    "Grid",
    "Interval",
    "LogEI",
    "LogPI",
    "Pointwise",
    "Rule",
    "Tried",
    "maximize",
]
