"""Plots of fitted models. Each draws on ``ax``, or on a new figure that fits, and returns the axes.

Examples
--------
The functions' examples go on from this one.

>>> import daskcaus as dc
>>> bags = dc.datasets.digit_bags(300)
>>> model = dc.MIMLCausal().fit(bags)
>>> crosscat = dc.CrossCat(n_chains=4, n_iter=20).fit(dc.datasets.customer_table())
>>> dc.plot.causes(model).figure.savefig("causes.png")
"""

from .report.cause_plots import causes, graph
from .report.cohort_plots import dose_response, survival
from .report.crosscat_plots import coassignment, row_clusters, traces
from .report.embedding_plots import embedding
from .report.instance_plots import exemplars, instance_scores
from .report.kind_plots import effects, kind_features, shares
from .report.space_plots import contact_map, contacts, kind_map, niches

__all__ = [
    "causes",
    "coassignment",
    "contact_map",
    "contacts",
    "dose_response",
    "effects",
    "embedding",
    "exemplars",
    "graph",
    "instance_scores",
    "kind_features",
    "kind_map",
    "niches",
    "row_clusters",
    "shares",
    "survival",
    "traces",
]
