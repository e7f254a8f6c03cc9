"""A finished run, and the samples that it kept. Whatever follows from them is computed on first use."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...cluster import single_threaded
from ...storage import Checkpoint, PathLike
from ..joint.mixture import Mixture
from ..joint.plain import PlainPosterior
from ..joint.refined import RefinedModel
from ..run.chains import Chain, ChainPlan
from ..run.diagnostics import Diagnosis, coassignment
from ..run.schedule import run_chains
from ..sampler.state import State
from ..sampler.sweep import Problem
from ..schema.encoding import Schema
from ..schema.table import EncodedTable
from .categories import FEW_CATEGORIES, information_in, merged
from .consensus import central_clustering, n_reproducible
from .dependence import strengths
from .frames import FrameQueries
from .numbering import Earlier, lasting_categories
from .steadiness import Steadiness

# Queries on a large table use fewer samples, but always each chain's last.
_CELLS_QUERIED = 100_000_000
# The search for a central clustering compares every pair of them.
_CLUSTERINGS_COMPARED = 64


@dataclass(frozen=True, eq=False)
class Sample:
    """One state of one chain.

    Attributes
    ----------
    chain, sweep : int
        Chains count from 0, and sweeps from 1.
    column_views : pandas.Series
        The view of each modelled column, by name.
    row_clusters : ndarray of shape (views, rows)
    log_score : float
        The log joint density of the standardised table, both kinds of partition and the hyperparameters.
    """

    chain: int
    sweep: int
    column_views: pd.Series = field(repr=False)
    row_clusters: NDArray = field(repr=False)
    log_score: float


@dataclass
class Posterior:
    """Everything that a fit leaves behind: the table, as given and as encoded, and the chains."""

    schema: Schema
    frame: pd.DataFrame
    table: EncodedTable
    plan: ChainPlan
    chains: list[Chain]
    earlier: Earlier | None = None

    def advanced(
        self, sweeps: list[int] | None, max_time: float | None = None, folder: PathLike | None = None
    ) -> "Posterior":
        """After more sweeps, as `run_chains` makes them. `folder` keeps a checkpoint."""
        table, plan, checkpoint = self.table, self.plan, None
        if folder is not None:
            so_far = [chain.n_sweeps for chain in self.chains]
            inputs = [table.by_row, table.layout, table.constants, asdict(plan), so_far, sweeps]
            checkpoint = Checkpoint(folder, inputs)
        with single_threaded():
            problem = Problem.of(table, plan.together, plan.apart)
            return replace(self, chains=run_chains(problem, plan, self.chains, sweeps, max_time, checkpoint))

    @cached_property
    def started(self) -> list[Chain]:
        """A time limit may end a run before some chains have made a sweep."""
        return [chain for chain in self.chains if chain.n_sweeps]

    @cached_property
    def _kept(self) -> list[tuple[Chain, int, State]]:
        """Each sample's chain, sweep and state, from the earliest to each chain's last."""
        by_age = {}
        for chain in self.started:
            assert chain.state is not None
            newest_first = list((chain.samples | {chain.n_sweeps: chain.state}).items())[::-1]
            for age, (sweep, state) in enumerate(newest_first[: self.plan.samples_per_chain]):
                by_age[-age, chain.number] = chain, sweep, state
        return [by_age[key] for key in sorted(by_age)]

    def last_states(self, n: int) -> list[State]:
        return [state for *_, state in self._kept[-n:]]

    @cached_property
    def samples(self) -> list[Sample]:
        return [
            Sample(
                chain.number,
                sweep,
                pd.Series(state.views.copy(), self.schema.names),
                state.clusters.astype(np.int16),
                chain.log_scores[sweep - 1],
            )
            for chain, sweep, state in self._kept
        ]

    def queries(self, refine: bool) -> FrameQueries:
        return self._refined_queries if refine else self._plain_queries

    @cached_property
    def _plain_queries(self) -> FrameQueries:
        states = self.last_states(max(len(self.started), _CELLS_QUERIED // self.table.by_row.size))
        plain = PlainPosterior(self.schema.modelled, Mixture(self.table, states))
        return FrameQueries(self.schema, self.frame, self.numbers, plain, plain)

    @cached_property
    def _refined_queries(self) -> FrameQueries:
        # Columns are related if a test of the pair shows it, or if most chains find it.
        closeness = self.dependence + self.coassignment * (self.coassignment > 0.5)
        states = self.last_states(len(self.started))
        with single_threaded():
            joint = RefinedModel(self.schema.modelled, self.table, self.numbers, states, closeness)
        return replace(self._plain_queries, joint=joint)

    @cached_property
    def numbers(self) -> NDArray:
        return self.schema.numbers(self.frame, self.table.by_row)

    @cached_property
    def steadiness(self) -> Steadiness:
        return Steadiness(self.diagnosis)

    @property
    def verdict(self) -> str:
        return self.steadiness.in_words(self.schema.names)

    @cached_property
    def dependence(self) -> NDArray:
        with single_threaded():
            return strengths(self.table)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.chains, self.plan, self.table)

    @cached_property
    def log_scores(self) -> pd.DataFrame:
        traces = pd.DataFrame({chain.number: pd.Series(chain.log_scores) for chain in self.started})
        return traces.set_axis(traces.index + 1).rename_axis(index="sweep", columns="chain")

    @cached_property
    def coassignment(self) -> NDArray:
        """Every chain counts equally, however many sweeps it made."""
        return np.divide(sum(coassignment(chain.kept_views()) for chain in self.started), len(self.started))

    def clustering_for(self, columns: NDArray, refine: bool, earlier: NDArray | None = None) -> NDArray:
        """The most central of the clusterings that the samples give to most of these columns.

        With `refine`, its clusters are merged into a few, or into as many as the chains reproduce. An updated
        model keeps to its `earlier` categories where it can.
        """
        states = self.last_states(_CLUSTERINGS_COMPARED if earlier is None else len(self.started))
        clusterings = [each.clusters[np.bincount(each.views[columns]).argmax()] for each in states]
        central, last = central_clustering(clusterings), clusterings[-len(self.started) :]
        if refine:
            central = merged(self.table, columns, central, max(FEW_CATEGORIES, n_reproducible(central, last)))
        if earlier is None:
            return central
        return lasting_categories(central, earlier, last, partial(information_in, self.table, columns))
