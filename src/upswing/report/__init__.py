"""One HTML page about a study, which needs no server and no network."""

from upswing.report.page import render
from upswing.report.summary import Accuracy, accuracies, objective_names, trial_records

__all__ = ["Accuracy", "accuracies", "objective_names", "render", "trial_records"]
