"""A stop-gap, until findings.py names `Metric` itself."""

from upswing.history import Metric

Result = Metric
