"""Studies: an objective's trials, and the loop that runs them."""

from upswing.analysis.estimates import Advice, Comparison, Estimate, Prediction
from upswing.history import StudyDirection
from upswing.study.callbacks import ConvergenceCallback, MaxTrialsCallback
from upswing.study.lifecycle import (
    StudySummary,
    copy_study,
    create_study,
    delete_study,
    get_all_study_names,
    get_all_study_summaries,
    load_study,
)
from upswing.study.snapshot import Snapshot
from upswing.study.study import Study

__all__ = [
    "Advice",
    "Comparison",
    "ConvergenceCallback",
    "Estimate",
    "MaxTrialsCallback",
    "Prediction",
    "Snapshot",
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
