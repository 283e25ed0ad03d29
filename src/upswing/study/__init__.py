"""Studies: an objective's trials, and the loop that runs them."""

from upswing.history import StudyDirection
from upswing.samplers.estimates import Estimate, Prediction
from upswing.study.callbacks import ConvergenceCallback, MaxTrialsCallback
from upswing.study.create import create_study
from upswing.study.stored import (
    StudySummary,
    copy_study,
    delete_study,
    get_all_study_names,
    get_all_study_summaries,
    load_study,
)
from upswing.study.study import Study

__all__ = [
    "ConvergenceCallback",
    "Estimate",
    "MaxTrialsCallback",
    "Prediction",
    "Study",
    "StudyDirection",
    "StudySummary",
    "copy_study",
    "create_study",
    "delete_study",
    "get_all_study_names",
    "get_all_study_summaries",
    "load_study",
]
