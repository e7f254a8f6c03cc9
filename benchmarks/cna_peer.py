"""cna's side of `benchmarks.studies spiked`. It runs under a Python that has cna 0.2.6, and no daskcaus."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from cna.tools import nam
from cna.tools._association import _association
from cna.tools._nam import _resid_nam
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors
from umap.umap_ import fuzzy_simplicial_set

N_NEIGHBOURS = 15


def graph_of(cells):
    """The graph that `scanpy.pp.neighbors` makes by default, from exact neighbours. Copies share a search."""
    distinct, which, copies = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    distances, near = NearestNeighbors(n_neighbors=N_NEIGHBOURS).fit(distinct).kneighbors(distinct)
    members = np.split(np.argsort(which), np.cumsum(copies)[:-1])
    neighbours = np.array([np.concatenate([members[at] for at in row])[:N_NEIGHBOURS] for row in near])
    lengths = np.array([np.repeat(*row)[:N_NEIGHBOURS] for row in zip(distances, copies[near], strict=True)])
    # A cell's distance from its copies is only rounding error.
    lengths[which[neighbours] == np.arange(len(distinct))[:, None]] = 0
    known = {"knn_indices": neighbours[which], "knn_dists": lengths[which]}
    return fuzzy_simplicial_set(cells, N_NEIGHBOURS, None, None, **known)[0].tocsr()


def associations(graph, owners, labellings):
    """The steps of `cna.tl.association`, at its defaults, without its slow annotation of each cell."""
    abundances, _ = nam(AnnData(obs=pd.DataFrame({"bag": owners}), obsp={"connectivities": graph}), "bag")
    own = _resid_nam(abundances, None, None)
    axes = (own.namresid_sampleXpc.values, own.namresid_svs.values, own.namresid_nbhdXpc.values)
    for y in labellings:
        yield _association(axes, own.namresid, own.M, own.r, y.astype(float), np.ones(len(y)), None, seed=0)


def populations(graph, result):
    """Each cell's connected set of neighbourhoods of one sign that pass an FDR of 0.05, or else -1."""
    numbers = np.full(graph.shape[0], -1)
    for sign in (1, -1) if result.fdr_5p_t else ():
        cells = np.flatnonzero(sign * result.ncorrs >= result.fdr_5p_t)
        _, own = connected_components(graph[cells][:, cells], directed=False)
        numbers[cells] = numbers.max() + 1 + own
    return numbers


def main(folder):
    warnings.simplefilter("ignore")
    for path in sorted(folder.glob("*/question.npz")):
        asked = np.load(path)
        graph = graph_of(asked["instances"])
        results = list(associations(graph, asked["owners"], asked["labellings"]))
        found = [populations(graph, result) for result in results]
        np.savez(path.with_name("answer.npz"), populations=found, p_values=[result.p for result in results])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
