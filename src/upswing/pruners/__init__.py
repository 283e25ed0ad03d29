"""Pruners: early stopping of unpromising trials. `GPPruner` is the default."""

from upswing.pruners.base import BasePruner, NopPruner, StudyView
from upswing.pruners.gp import GPPruner
from upswing.pruners.halving import HyperbandPruner, SuccessiveHalvingPruner
from upswing.pruners.patient import PatientPruner
from upswing.pruners.percentile import MedianPruner, PercentilePruner
from upswing.pruners.threshold import ThresholdPruner
from upswing.pruners.wilcoxon import WilcoxonPruner

__all__ = [
    "BasePruner",
    "GPPruner",
    "HyperbandPruner",
    "MedianPruner",
    "NopPruner",
    "PatientPruner",
    "PercentilePruner",
    "StudyView",
    "SuccessiveHalvingPruner",
    "ThresholdPruner",
    "WilcoxonPruner",
]
