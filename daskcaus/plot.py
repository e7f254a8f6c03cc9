"""Plots of fitted models. Each draws on ``ax``, or on a new figure that fits, and returns the axes."""

from .report.cause_plots import causes, graph
from .report.crosscat_plots import coassignment, row_clusters, traces
from .report.instance_plots import exemplars, instance_scores

__all__ = ["causes", "coassignment", "exemplars", "graph", "instance_scores", "row_clusters", "traces"]
