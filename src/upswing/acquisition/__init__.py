"""What points are worth, given models, and the search for those that are worth most."""

from upswing.acquisition.batch import greedily, jointly
from upswing.acquisition.combine import MemberMean, average, exponentiated, total, weighed
from upswing.acquisition.domain import Axis, Categories, Domain, Grid, Interval
from upswing.acquisition.exact import Improvement
from upswing.acquisition.joint import BatchImprovement, Temperatures
from upswing.acquisition.outlook import Gate, Goal, Outlook
from upswing.acquisition.pointwise import LogBelief, Pointwise
from upswing.acquisition.region import Limits, Region
from upswing.acquisition.rivals import gibbon, jes, thompson
from upswing.acquisition.rules import EI, PI, UCB, LogEI, LogPI, Rule
from upswing.acquisition.search import Acquisition, Effort, Search
from upswing.acquisition.tried import Tried

__all__ = [
    "EI", "PI", "UCB", "Acquisition", "Axis", "BatchImprovement", "Categories", "Domain", "Effort",
    "Gate", "Goal", "Grid", "Improvement", "Interval", "Limits", "LogBelief", "LogEI", "LogPI",
    "MemberMean", "Outlook", "Pointwise", "Region", "Rule", "Search", "Temperatures", "Tried",
    "average", "exponentiated", "gibbon", "greedily", "jes", "jointly", "thompson", "total",
    "weighed",
]  # fmt: skip
