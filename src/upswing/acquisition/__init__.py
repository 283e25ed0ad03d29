"""Acquisition functions on arrays, and their optimiser. Larger is better."""

from upswing.acquisition.analytic import (
    EI,
    PI,
    UCB,
    LogEI,
    LogPI,
    LogPriorWeight,
    LogWithin,
    NearTarget,
    Pointwise,
    Rule,
)
from upswing.acquisition.base import Acquisition
from upswing.acquisition.composite import MemberMean, average, exponentiated, total, weighed
from upswing.acquisition.entropy_search import gibbon, jes
from upswing.acquisition.fantasies import Gate, Goal, Outlook
from upswing.acquisition.improvement import Improvement
from upswing.acquisition.logei_family import qLogEHVI, qLogEI, qLogNEHVI, qLogNEI
from upswing.acquisition.monte_carlo import BatchImprovement, Temperatures
from upswing.acquisition.optim.batch import greedily, jointly
from upswing.acquisition.optim.domain import Axis, Categories, Domain, Grid, Interval
from upswing.acquisition.optim.region import BatchConstraints, Region
from upswing.acquisition.optim.search import Effort, Search
from upswing.acquisition.optim.tried import Tried
from upswing.acquisition.pareto_entropy import ParetoSample, pareto_jes
from upswing.acquisition.thompson_sampling import thompson

__all__ = [
    "EI", "PI", "UCB", "Acquisition", "Axis", "BatchConstraints", "BatchImprovement", "Categories",
    "Domain", "Effort", "Gate", "Goal", "Grid", "Improvement", "Interval", "LogEI", "LogPI",
    "LogPriorWeight", "LogWithin", "MemberMean", "NearTarget", "Outlook", "ParetoSample",
    "Pointwise", "Region", "Rule", "Search", "Temperatures", "Tried", "average", "exponentiated",
    "gibbon", "greedily", "jes", "jointly", "pareto_jes", "qLogEHVI", "qLogEI", "qLogNEHVI",
    "qLogNEI", "thompson", "total", "weighed",
]  # fmt: skip
