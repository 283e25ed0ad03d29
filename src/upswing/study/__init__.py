"""Studies: an objective's trials, and the loop that runs them."""

from upswing.history import StudyDirection
from upswing.samplers.estimates import Estimate, Prediction
from upswing.study.create import create_study
from upswing.study.study import Study

__all__ = ["Estimate", "Prediction", "Study", "StudyDirection", "create_study"]
