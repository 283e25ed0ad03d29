"""Plotly figures of a study. A ``target`` maps a trial to the number to draw."""

from typing import TYPE_CHECKING

from upswing.missing import refusing
from upswing.visualization.model import plot_acquisition, plot_leave_one_out, plot_model
from upswing.visualization.objectives import plot_hypervolume_history, plot_pareto_front
from upswing.visualization.parameters import (
    plot_contour,
    plot_parallel_coordinate,
    plot_param_importances,
    plot_rank,
    plot_slice,
)
from upswing.visualization.progress import (
    plot_edf,
    plot_intermediate_values,
    plot_optimization_history,
    plot_timeline,
)

__all__ = [
    "is_available",
    "plot_acquisition",
    "plot_contour",
    "plot_edf",
    "plot_hypervolume_history",
    "plot_intermediate_values",
    "plot_leave_one_out",
    "plot_model",
    "plot_optimization_history",
    "plot_parallel_coordinate",
    "plot_param_importances",
    "plot_pareto_front",
    "plot_rank",
    "plot_slice",
    "plot_timeline",
]


def is_available() -> bool:
    """Always: Plotly is installed with Upswing."""
    return True


if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)
