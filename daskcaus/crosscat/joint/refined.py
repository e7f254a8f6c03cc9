"""The refined joint distribution: independent blocks of related columns, within the table's rules.

A block is an average of Gaussian mixture copulas, each of whose clusters start from one chain's. So columns
may depend on each other within a cluster, and across the paper's views.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...cluster import fan_out, share
from ..sampler.state import State
from ..schema.column import Column
from ..schema.table import EncodedTable
from .block import ColumnBlock
from .codings import LARGEST
from .latent import LatentSpace
from .model import JointModel, Rows, information_of
from .normals import Components, NormalMixture, bootstrapped
from .rule_search import find_rules
from .rules import limits_of
from .sampling import sample_block
from .starts import fit_from_chain, most_components, n_mixtures, related_blocks, strata_for

_MOST_ROWS = 10_000
_LEAST_ROWS = 2000
_CELLS_LEARNED = 500_000
_N_FOLDS = 5
# The fold of a row that the model has not seen.
_UNSEEN = -1
_EFFORT_OF_A_FOLD = 1 / 4
_VALUES_AT_ONCE = 4_000_000


class RefinedModel(JointModel):
    """A fitted row's own cells are scored by blocks that were fitted without its fold of the rows."""

    covers_on_average = True

    def __init__(
        self,
        columns: list[Column],
        table: EncodedTable,
        numbers: NDArray,
        states: list[State],
        closeness: NDArray,
    ) -> None:
        self.columns = columns
        self.table = table
        self._states = states
        self._closeness = closeness
        n_learned = np.clip(_CELLS_LEARNED // len(columns), _LEAST_ROWS, _MOST_ROWS)
        self._learned = np.random.default_rng(0).permutation(len(numbers))[:n_learned]
        self._folds = np.full(len(numbers), _UNSEEN)
        self._folds[self._learned] = np.arange(len(self._learned)) * _N_FOLDS // len(self._learned)
        self._places = related_blocks(table, closeness)
        numbers = np.clip(numbers, -LARGEST, LARGEST)
        self.rules, self.breach_rate = find_rules(columns, numbers, self._places)
        self._homes = {
            place: (block, within)
            for block, places in enumerate(self._places)
            for within, place in enumerate(places.tolist())
        }
        self._spaces = [self._space(places, numbers) for places in self._places]
        self._mixtures: list[list[NormalMixture]] = []
        self._blocks: dict[int, list[ColumnBlock]] = {}
        n_outcomes = sum(len(self.grid(place)) for place in range(len(columns)))
        self.rows_per_block = int(np.clip(_VALUES_AT_ONCE // n_outcomes, 16, 500))

    def _space(self, places: NDArray, numbers: NDArray) -> LatentSpace:
        rules = [
            replace(rule, places=tuple(self._homes[place][1] for place in rule.places))
            for rule in self.rules
            if rule.places[0] in places
        ]
        columns = [self.columns[place] for place in places]
        return LatentSpace(columns, numbers[np.ix_(self._learned, places)], rules)

    def prepare(self, positions: NDArray | None = None) -> None:
        needed = [] if positions is None else np.unique(self._folds[positions]).tolist()
        folds = sorted({_UNSEEN, *needed} - set(self._blocks))
        if not folds:
            return
        jobs = {}
        table = self.table.take(self._learned)
        states = [replace(state, clusters=state.clusters[:, self._learned]) for state in self._states]
        for block, (places, space) in enumerate(zip(self._places, self._spaces, strict=True)):
            own_table = table.of_columns(places)
            closeness = self._closeness[np.ix_(places, places)]
            intervals = share(space.fitted)
            most = min(n_mixtures(space.fitted), len(states))
            n_components = most_components(own_table, space.fitted)
            for fold in folds:
                rows = np.flatnonzero(self._folds[self._learned] != fold)
                n = most if fold == _UNSEEN else max(1, round(most * _EFFORT_OF_A_FOLD))
                for chain, strata in enumerate(strata_for(own_table, closeness, n), (fold + 1) * n):
                    state = states[chain % len(states)]
                    state = replace(state, views=state.views[places], hypers=state.hypers[places])
                    seed = fold + 1, block, chain
                    jobs[fold, block, chain] = state, strata, intervals, rows, n_components, seed
        found: dict[int, list[list[NormalMixture]]] = {fold: [[] for _ in self._places] for fold in folds}
        for key, mixture in zip(jobs, fan_out(fit_from_chain, jobs.values(), stage="Refining"), strict=True):
            found[key[0]][key[1]].append(mixture)
        self._mixtures = found.get(_UNSEEN, self._mixtures)
        for fold, by_block in found.items():
            self._blocks[fold] = list(map(ColumnBlock, self._spaces, map(Components.averaged, by_block)))

    def _parts(
        self, rows: Rows, is_seen: NDArray | bool = True
    ) -> Iterator[tuple[NDArray, NDArray, ColumnBlock]]:
        """Some rows, some columns, and the block that answers for them."""
        folds = np.full(len(rows.numbers), _UNSEEN)
        if rows.positions is not None:
            folds = np.where(is_seen, self._folds[rows.positions], folds)
        for fold in np.unique(folds).tolist():
            some = np.flatnonzero(folds == fold)
            for places, block in zip(self._places, self._blocks[fold], strict=True):
                yield some, places, block

    def grid(self, column: int) -> NDArray:
        block, within = self._homes[column]
        described = self.columns[column]
        if described.has_levels:
            return self._spaces[block].values(within)
        edges = self._spaces[block].edges(within)
        return np.floor(edges) if described.type == "count" else described.modelled(edges)

    def curves(self, rows: Rows, wanted: NDArray) -> dict[int, NDArray]:
        numbers = np.where(wanted, np.nan, rows.numbers)
        asked = np.flatnonzero(wanted.any(axis=0)).tolist()
        result = {place: np.empty((len(numbers), len(self.grid(place)))) for place in asked}
        for some, places, block in self._parts(rows, (wanted & ~np.isnan(rows.numbers)).any(axis=1)):
            some = some[wanted[np.ix_(some, places)].any(axis=1)]
            own = wanted[np.ix_(some, places)]
            if len(some):
                for within, masses in block.masses(numbers[np.ix_(some, places)], own).items():
                    result[places[within]][some[own[:, within]]] = block.space.as_curves(within, masses)
        return {place: curves[wanted[:, place]] for place, curves in result.items()}

    def possible(self, column: int, values: NDArray, numbers: NDArray) -> NDArray:
        block, within = self._homes[column]
        return np.clip(self._spaces[block].rounded(within, values), *limits_of(self.rules, numbers, column))

    def log_density(self, rows: Rows) -> NDArray:
        result = np.zeros(len(rows.numbers))
        for some, places, block in self._parts(rows):
            result[some] += block.log_density(rows.numbers[np.ix_(some, places)])
        return result

    def cell_log_densities(self, rows: Rows) -> NDArray:
        result = np.empty(rows.numbers.shape)
        for some, places, block in self._parts(rows):
            result[np.ix_(some, places)] = block.cell_log_densities(rows.numbers[np.ix_(some, places)])
        return result

    def log_slopes(self, numbers: NDArray) -> NDArray:
        result = np.empty(numbers.shape)
        for places, space in zip(self._places, self._spaces, strict=True):
            result[:, places] = space.log_factors(numbers[:, places])[1]
        return result

    def sample(self, numbers: NDArray, which: NDArray, rng: Generator) -> NDArray:
        result = np.empty((len(which), len(self.columns)))
        for places, block in zip(self._places, self._blocks[_UNSEEN], strict=True):
            result[:, places] = sample_block(block, numbers[:, places], which, rng)
        return result

    def posterior_draw(self, rng: Generator) -> JointModel:
        blocks = [
            ColumnBlock(space, bootstrapped(mixtures[rng.integers(len(mixtures))], space.fitted, rng))
            for space, mixtures in zip(self._spaces, self._mixtures, strict=True)
        ]
        drawn = copy(self)
        drawn._blocks = {_UNSEEN: blocks}
        return drawn

    def mutual_information(self, first: int, second: int) -> float:
        home, one = self._homes[first]
        other_home, other = self._homes[second]
        if home != other_home:
            return 0.0
        block = self._blocks[_UNSEEN][home]
        values = block.space.values(one)
        places = np.arange(len(self._places[home]))
        numbers = np.full((len(values), len(places)), np.nan)
        marginal = block.masses(numbers[:1], places[None] == one)[one][0]
        if one == other:
            return information_of(np.diag(marginal))
        numbers[:, one] = values
        given = block.masses(numbers, np.tile(places == other, (len(values), 1)))[other]
        return information_of(marginal[:, None] * given)
