"""Plots of fitted models. Each draws on ``ax``, or on a new figure that fits, and returns the axes."""

from .report.cause_plots import causes, graph
from .report.crosscat_plots import coassignment, row_clusters, traces
from .report.instance_plots import exemplars, instance_scores
from .report.kind_plots import effects, kind_features, shares

__all__ = [
    "causes",
    "coassignment",
    "effects",
    "exemplars",
    "graph",
    "instance_scores",
    "kind_features",
    "row_clusters",
    "shares",
    "traces",
]
