"""A study as an ordered log of events, and the state that the log folds into."""

from upswing.history.base_trial import BaseTrial
from upswing.history.history import History
from upswing.history.learning_curve import LearningCurve
from upswing.history.objective import (
    Direction,
    Metric,
    Objective,
    StudyDirection,
    Target,
    scores_of,
)
from upswing.history.observation import Measured, Measurement, Observation
from upswing.history.problem import Parameter, Problem
from upswing.history.trial import FrozenTrial, Setting, TrialState, now

__all__ = [
    "BaseTrial", "Direction", "FrozenTrial", "History", "LearningCurve", "Measured", "Measurement",
    "Metric", "Objective", "Observation", "Parameter", "Problem", "Setting", "StudyDirection",
    "Target", "TrialState", "now", "scores_of",
]  # fmt: skip
