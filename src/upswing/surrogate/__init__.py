"""The surrogate model of a study: its training data, its fitting schedule and its predictions."""

from upswing.surrogate.model import ModelList, ModelOptions, StudyModel
from upswing.surrogate.predictive import PredictiveInterval
from upswing.surrogate.training_data import FEWEST_TRIALS, TrainingData

__all__ = [
    "FEWEST_TRIALS",
    "ModelList",
    "ModelOptions",
    "PredictiveInterval",
    "StudyModel",
    "TrainingData",
]
