"""The `CrossCat` estimator: its settings, and the documented methods that hand on the work."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ..cluster import single_threaded
from ..errors import InputError
from ..storage import Lineage, PathLike, reserved
from ..tables.names import warn
from ..validation import whole_number
from . import arguments, persistence
from .arguments import affordable, probability, real_number, seed_of
from .posterior import checks, explanation, imputation, pooling, updating
from .posterior.consensus import DEFAULT_THRESHOLD
from .posterior.frames import FrameQueries
from .posterior.groups import Grouping
from .posterior.nearness import nearness
from .posterior.samples import Posterior, Sample
from .posterior.simulation import simulate
from .posterior.surprises import surprises
from .posterior.text import as_html
from .run.chains import Chain, ChainPlan, samples_per_chain
from .sampler.sweep import STARTS
from .schema import editing
from .schema.declarations import declared_types
from .schema.encoding import Schema, table_frame, warn_of_inapplicable

_MOST_CHAINS = 10_000


class CrossCat(BaseEstimator):
    """Find which columns of a table share a cause, and how each group of columns clusters the rows.

    Parameters
    ----------
    n_chains : int
        Independent Markov chains, each a Dask task.
    n_iter : "auto", int or list of int
        Sweeps per chain. "auto" stops once the consensus and the held-out score are level, or at a cap.
        A list gives each chain's sweeps, so ``n_iter=model.n_iter_`` repeats a run that `max_time` cut short.
    max_time : float, optional
        Seconds of sampling, after which each chain finishes its sweep and stops.
    column_types : dict, optional
        By name: "continuous", "binary", "categorical", "ordinal", "count", "date", "id", "text", "ignore", a
        list of the column's levels, or ``{"ordinal": levels}`` from least to most. Others are inferred.
    random_state : int or None
        One seed gives one answer, whatever the workers.
    missing_values : list, optional
        Further codes for a missing cell. Codes such as -999 are found without this; "not -999" keeps one, and
        "not inferred" keeps all.
    not_applicable : dict, optional
        ``{"subtype": {"kind": ["A"]}}`` says that a blank subtype is no gap where kind is A. It becomes the
        level "not applicable" or, in a column of numbers, is never filled in.
    burn_in : float
        The share of each chain's sweeps that is discarded.
    n_samples : int
        The most samples kept from all chains together, evenly thinned; but each chain keeps its last.
    init : {"scattered", "together", "apart"}
        The first views: random groups of related columns, one view, or a view per column.
    together, apart : list of lists of names, optional
        The columns of each list always share a view, or no two of them ever do.
    informative_blanks : bool or list of names, optional
        For these columns, or for all, whether a cell is blank is modelled too, as a column "NAME is blank".
    blank_means_none : list of names, optional
        In these columns a blank is no gap, but the level "none" or the number zero.
    bounds : dict, optional
        ``{"age": (0, 120)}`` keeps every prediction and draw of a column within that range. None is no limit.
    refine : bool
        Whether answers come from a joint model that goes beyond the paper's, with links between views, smooth
        relations and the table's `rules_`; and whether categories of rows are few. False gives the plain
        posterior. It may be changed after fitting.

    References
    ----------
    Mansinghka, Jonas, Petschulat, Cronin, Shafto and Tenenbaum (2009). Cross-Categorization: A Method for
    Discovering Multiple Overlapping Clusterings. NIPS workshop on nonparametric Bayes.

    Examples
    --------
    The methods' examples go on from this one.

    >>> import pandas as pd
    >>> import daskcaus as dc
    >>> table = dc.datasets.customer_table()
    >>> model = dc.CrossCat(n_chains=4).fit(table)
    >>> model.consensus_groups()
    [['age', 'income', 'children', 'housing', 'joined'], ['visits', 'basket', 'channel', 'coupons']]
    """

    _lineage = Lineage()

    def __init__(
        self,
        n_chains: int = 16,
        n_iter: int | str | Sequence[int] = "auto",
        max_time: float | None = None,
        column_types: Mapping[Any, Any] | None = None,
        random_state: int | None = 0,
        *,
        missing_values: Sequence[Any] | None = None,
        not_applicable: Mapping[Any, Mapping[Any, Any]] | None = None,
        burn_in: float = 0.5,
        n_samples: int = 128,
        init: str = "scattered",
        together: Sequence[Sequence[Any]] | None = None,
        apart: Sequence[Sequence[Any]] | None = None,
        informative_blanks: bool | Sequence[Any] | None = None,
        blank_means_none: Sequence[Any] | None = None,
        bounds: Mapping[Any, Sequence[Any]] | None = None,
        refine: bool = True,
    ) -> None:
        self.n_chains = n_chains
        self.n_iter = n_iter
        self.max_time = max_time
        self.column_types = column_types
        self.random_state = random_state
        self.missing_values = missing_values
        self.not_applicable = not_applicable
        self.burn_in = burn_in
        self.n_samples = n_samples
        self.init = init
        self.together = together
        self.apart = apart
        self.informative_blanks = informative_blanks
        self.blank_means_none = blank_means_none
        self.bounds = bounds
        self.refine = refine

    def fit(self, table: Any, y: None = None, *, checkpoint: PathLike | None = None) -> Self:
        """Sample from the posterior of a table. A warning says if an answer has not settled.

        Parameters
        ----------
        table : DataFrame, 2-D array or path
            The table as it is, with its text, dates and blanks. A file is read by `read_table`.
        y : None
            Ignored.
        checkpoint : path, optional
            A folder that keeps the chains. After an interruption, the same call goes on from there, and
            reaches the same answer.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> dc.CrossCat(n_chains=2, n_iter=20).fit(table[["age", "joined"]]).consensus_groups()
        [['age', 'joined']]
        """
        n_chains = whole_number("n_chains", self.n_chains, 1, _MOST_CHAINS)
        sweeps = arguments.sweeps_per_chain(self.n_iter, n_chains)
        n_samples = whole_number("n_samples", self.n_samples, 1)
        arguments.check_time(self.max_time)
        burn_in = real_number(
            "burn_in", self.burn_in, lambda x: 0 <= x < 1, "a share of the sweeps from 0 to below 1"
        )
        if self.init not in STARTS:
            raise InputError(f"init is {self.init!r}, but must be one of {', '.join(map(repr, STARTS))}.")
        if not isinstance(self.refine, bool | np.bool_):
            raise InputError(f"refine is {self.refine!r}, but must be True or False.")
        seed = seed_of(self.random_state)
        schema, frame = Schema.infer(
            table_frame(table),
            self.column_types,
            self.missing_values,
            self.not_applicable,
            self.blank_means_none,
            self.informative_blanks,
            self.bounds,
        )
        encoded = schema.table(frame)
        warn_of_inapplicable(schema, encoded.by_row)
        per_chain = samples_per_chain(n_samples // n_chains, len(frame), n_chains)
        together, apart = arguments.constraint_places(schema, self.together, self.apart)
        plan = ChainPlan(seed, self.init, burn_in, per_chain, together, apart)
        unfitted = Posterior(schema, frame, encoded, plan, [Chain(number) for number in range(n_chains)])
        self._adopt(unfitted.advanced(sweeps, self.max_time, checkpoint))
        self._lineage = Lineage()
        return self

    def resume(
        self,
        n_iter: int | str | Sequence[int] = "auto",
        max_time: float | None = None,
        *,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Give a fitted or loaded model more sweeps, exactly as if the first run had been longer.

        Parameters
        ----------
        n_iter : "auto", int or list of int
            How many more for each chain.
        max_time : float, optional
            Seconds of sampling, at most.
        checkpoint : path, optional
            As in `fit`.

        Returns
        -------
        self
            The model, with its longer chains.

        Examples
        --------
        >>> before = model.n_iter_[0]
        >>> model.resume(5).n_iter_[0] - before
        5
        """
        arguments.check_time(max_time)
        sweeps = arguments.sweeps_per_chain(n_iter, len(self._posterior.chains))
        return self._adopt(self._posterior.advanced(sweeps, max_time, checkpoint))

    def _adopt(self, posterior: Posterior) -> Self:
        """Called last, so that a call that fails leaves the model as it was."""
        if not posterior.steadiness.settled:
            warn(posterior.verdict)
        self._grouping = Grouping(posterior, bool(self.refine))
        self._lineage = self._lineage.changed()
        return self

    def append_rows(self, frame: Any) -> Self:
        """Add rows to the fitted table, and sweep until the chains have settled. See `changes_` afterwards.

        Parameters
        ----------
        frame : DataFrame, path, or one row as a Series or dict
            Rows keep their labels, but those that are merely numbered from 0 are numbered on from the fitted
            ones. A column that is absent is blank, and a new level joins its column.

        Returns
        -------
        self
            The updated model. If the call fails, the model is as it was.

        Examples
        --------
        >>> model.append_rows({"age": 33, "housing": "houseboat"}).changes_["change"][:2].tolist()
        ['1 row appended', "new levels: 'houseboat'"]
        """
        return self._update(editing.with_rows(*self._table, frame, updating.next_row(self._posterior)))

    def append_columns(self, frame: Any, *, column_types: Mapping[Any, Any] | None = None) -> Self:
        """Add columns to the fitted table, and sweep until the chains have settled.

        Parameters
        ----------
        frame : DataFrame or Series
            Its index names fitted rows. The new columns are blank in the others.
        column_types : dict, optional
            Declares their types, as the setting of that name does.

        Returns
        -------
        self
            The updated model. If the call fails, the model is as it was.

        Examples
        --------
        >>> _ = model.append_columns((table["basket"] * table["visits"]).rename("spent"))
        >>> print(model.columns_["group"]["spent"] == model.columns_["group"]["visits"])
        True
        """
        return self._update(editing.with_columns(*self._table, frame), column_types)

    def edit_cells(self, frame: Any, *, skip_blanks: bool = False) -> Self:
        """Replace cells of the fitted table, and sweep until the chains have settled.

        Parameters
        ----------
        frame : DataFrame
            The new values. Its index names fitted rows.
        skip_blanks : bool
            Whether a blank in `frame` leaves its cell as it is. Otherwise it empties the cell.

        Returns
        -------
        self
            The updated model. If the call fails, the model is as it was.

        Examples
        --------
        >>> model.edit_cells(pd.DataFrame({"age": [99]}, index=[3])).changes_["change"][0]
        '1 cell changed'
        """
        return self._update(editing.with_cells(*self._table, frame, skip_blanks))

    def remove_rows(self, rows: Any) -> Self:
        """Drop rows from the fitted table, keeping no cell of theirs, and sweep until the chains settle.

        Parameters
        ----------
        rows : label or list of labels
            From the table's index, or values of its id column. Where they could be either, give a Series or
            an Index named "row" or as that column is.

        Returns
        -------
        self
            The updated model. If the call fails, the model is as it was.

        Examples
        --------
        >>> len(model.remove_rows(["C00001", "C00002"]).row_clusters_)
        398
        """
        return self._update(editing.without_rows(*self._table, rows))

    @property
    def _table(self) -> tuple[Schema, pd.DataFrame]:
        schema = self._posterior.schema
        return schema, self._posterior.frame.drop(columns=[column.name for column in schema.indicators])

    def _update(self, edit: editing.Edit, column_types: Any = None) -> Self:
        names = edit.frame.columns
        declared = declared_types(self.column_types, names) | declared_types(column_types, names)
        with single_threaded():
            settings = declared, self.informative_blanks, self.bounds
            return self._adopt(updating.updated(grouping_of(self), edit, *settings))

    @property
    def changes_(self) -> pd.DataFrame:
        """What the last update did to the table, its columns and the groups, as what, name and change."""
        return updating.changes(grouping_of(self))

    def __sklearn_is_fitted__(self) -> bool:
        return "_grouping" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of the table's columns, with those that were set aside."""
        return len(self._posterior.schema.given_names)

    @property
    def _posterior(self) -> Posterior:
        return grouping_of(self).posterior

    @property
    def _queries(self) -> FrameQueries:
        return self._posterior.queries(bool(self.refine))

    @property
    def columns_(self) -> pd.DataFrame:
        """By name, each column's type, group, status and its reason, share of missing cells, and notes.

        The status is "grouped", "alone", "unstructured" (mere noise) or "set aside" (not modelled). Then come
        the closest column in `dependence_`, that strength, and whether the column's group is steady.
        """
        return grouping_of(self).column_table.copy()

    @property
    def coassignment_(self) -> pd.DataFrame:
        """The share of samples that put two modelled columns in one view: a vote, if chains are stuck."""
        names = self._posterior.schema.names
        return pd.DataFrame(self._posterior.coassignment, names, names, copy=True)

    @property
    def dependence_(self) -> pd.DataFrame:
        """How strongly two modelled columns depend on each other, from 0 to 1, as counted in the table.

        For two normal columns it is about the size of their correlation. It is 0 if chance could explain it.
        """
        names = self._posterior.schema.names
        return pd.DataFrame(self._posterior.dependence, names, names, copy=True)

    def consensus_groups(self, threshold: float = DEFAULT_THRESHOLD) -> list[list[Any]]:
        """List the groups of columns that share a cause. A column that no other predicts is in none.

        Parameters
        ----------
        threshold : float
            In a group, every pair of columns shares a view in more than this share of the samples.

        Returns
        -------
        list of lists
            Each group's names, in the order of the groups' numbers.

        Examples
        --------
        >>> model.consensus_groups(0.9)[1]
        ['visits', 'basket', 'channel', 'coupons']
        """
        real_number("threshold", threshold, lambda x: 0 <= x < 1, "a probability from 0 to below 1")
        return Grouping(self._posterior, bool(self.refine), threshold).names

    @property
    def groups_(self) -> pd.DataFrame:
        """Each group's columns, the probability of its least sure pair, n_categories and mean strength."""
        return grouping_of(self).group_table.copy()

    @property
    def row_clusters_(self) -> pd.DataFrame:
        """Each row's category in each consensus group. After a fit, the largest category is 0."""
        return grouping_of(self).row_clusters.copy()

    def describe(self, group: Any) -> pd.DataFrame:
        """Say what is typical of each of a group's categories of rows.

        Parameters
        ----------
        group : int, str or list
            A group's number, one of its columns, or any list of columns.

        Returns
        -------
        DataFrame
            By category: its size; each number's mean, each 0/1 column's share of ones, and any other column's
            commonest level; each column's number of known cells; and a summary in words.

        Examples
        --------
        >>> len(model.describe("age"))
        3
        """
        grouping = grouping_of(self)
        return grouping.describe(grouping.places_of(group))

    @property
    def rules_(self) -> pd.DataFrame:
        """What holds in every fitted row, and so in every answer: each rule's kind, columns and wording.

        A kind is "dependency", "sum", "ordering" or "exclusion". With ``refine=False`` there are none.
        """
        return self._queries.rule_table()

    @property
    def samples_(self) -> list[Sample]:
        """Thinned states after burn-in. The list ends with each chain's last state."""
        return list(self._posterior.samples)

    @property
    def log_scores_(self) -> pd.DataFrame:
        """The log score after every sweep (rows) of every chain (columns), burn-in included."""
        return self._posterior.log_scores.copy()

    @property
    def n_iter_(self) -> list[int]:
        """The sweeps that each chain has made, since the last update if there was one."""
        return [chain.n_sweeps for chain in self._posterior.chains]

    @property
    def diagnostics_(self) -> pd.Series:
        """The figures behind `settled_` and `converged_`, with the Monte Carlo errors of the answers.

        For `settled_`: group_agreement, the adjusted Rand index between the groups of disjoint halves of the
        chains; the largest coassignment_error; and the held_out_score, with its error and its recent rise.
        For `converged_`: the log score's r_hat and effective_sample_size, and the agreement on the views.
        """
        return pd.Series(self._posterior.steadiness.figures)

    @property
    def converged_(self) -> bool:
        """Whether single chains agree, on the views and on the log score. On real tables they seldom do."""
        return self._posterior.diagnosis.converged

    @property
    def settled_(self) -> bool:
        """Whether disjoint sets of chains give the same groups and held-out score, which is level."""
        return self._posterior.steadiness.settled

    def check(self, frame: Any = None, *, columns: Any = None) -> pd.DataFrame:
        """See how well each column is predicted in cells that the model has not seen.

        Parameters
        ----------
        frame : DataFrame or path, optional
            New rows, of which up to 2,000 are scored. Without it, a tenth of the fitted cells are hidden from
            a new fit. That costs a fit and an imputation, or up to three of each for under 2,500 rows.
        columns : str or list of str, optional
            The columns to score. By default, all.

        Returns
        -------
        DataFrame
            By column: its type; n_cells, the number scored; the measure, which is the mean absolute error
            in the column's units or, for levels, the Brier score from 0 to 1; the model's error; the
            linear_error of a ridge or logistic regression on the other columns; the constant_error of the
            column's median or shares; a verdict against the better of these two; and for numbers,
            coverage_50 and coverage_90, the shares of cells within the 50% and 90% intervals.

        Examples
        --------
        >>> model.check(dc.datasets.customer_table(random_state=1), columns="income")["verdict"].tolist()
        ['better']
        """
        return checks.check(self._posterior, bool(self.refine), frame, columns)

    def impute(
        self,
        frame: Any = None,
        return_confidence: bool = False,
        *,
        columns: Any = None,
        min_confidence: float | None = None,
    ) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """Fill each blank, given the rest of its row: with the median if there is an order, or else the mode.

        Parameters
        ----------
        frame : DataFrame, path, or one row as a Series or dict, optional
            New rows. By default, the fitted ones.
        return_confidence : bool
            Whether to give each cell's confidence too: the chance that a level is right, or that a number
            is within half a standard deviation of its column, on the scale modelled. A known cell has 1.
        columns : str or list of str, optional
            The only columns to fill.
        min_confidence : float, optional
            A blank stays blank where the confidence is less.

        Returns
        -------
        DataFrame, or a pair of them
            The rows, with every known cell as it was; and the confidences, if they were asked for.

        Examples
        --------
        >>> model.impute({"age": 70, "housing": None}, columns="housing")["housing"].tolist()
        ['owns']
        """
        least = probability("min_confidence", min_confidence or 0)
        filled, confidence = imputation.impute(self._queries, frame, columns, least)
        return (filled, confidence) if return_confidence else filled

    def draw(self, n: int, frame: Any = None, *, random_state: int | None = None) -> list[pd.DataFrame]:
        """Complete the table several times at random, for multiple imputation.

        Parameters
        ----------
        n : int
            How many tables.
        frame : DataFrame or path, optional
            New rows. By default, the fitted ones.
        random_state : int, optional
            By default, the draws follow from the model's seed.

        Returns
        -------
        list of DataFrame
            Each has its own draw of the model's parameters, and then a joint draw of each row's blanks.

        Examples
        --------
        >>> [int(each["age"].isna().sum()) for each in model.draw(2, table[:20])]
        [0, 0]
        """
        n = affordable(whole_number("n", n, 1), self._posterior.frame.size, "tables")
        return imputation.draw(self._queries, frame, n, self._rng(random_state))

    def pool(
        self, analysis: Callable[[pd.DataFrame], Any], n: int = 20, *, random_state: int | None = None
    ) -> pd.DataFrame:
        """Run an analysis on several completed tables from `draw`, and combine it by Rubin's rules.

        Parameters
        ----------
        analysis : callable
            Takes a table, and gives a pair, (estimates, variances), or a fitted model of statsmodels. The
            variances may be a covariance matrix.
        n : int
            How many tables.
        random_state : int, optional
            By default, the draws follow from the model's seed.

        Returns
        -------
        DataFrame
            For each estimate: its standard_error, the lower and upper ends of its 95% interval, its p_value
            against zero, its degrees_of_freedom, and the share of missing_information.

        Examples
        --------
        >>> pooled = model.pool(lambda rows: (rows["age"].mean(), rows["age"].sem() ** 2), n=5)
        >>> print(pooled["lower"][0] < table["age"].mean() < pooled["upper"][0])
        True
        """
        if not callable(analysis):
            raise InputError(f"analysis is a {type(analysis).__name__}, but must be a function of a table.")
        return pooling.pool(analysis, self.draw(whole_number("n", n, 2), random_state=random_state))

    def _rng(self, random_state: int | None) -> np.random.Generator:
        seed = self._posterior.plan.seed if random_state is None else seed_of(random_state)
        return np.random.default_rng(seed)

    def explain(self, target: Any, row: Any, *, level: Any = None) -> pd.DataFrame:
        """Say which known cells of a row moved a prediction, and how far.

        Parameters
        ----------
        target : str
            The column that is predicted. For a number, its median is explained.
        row : label, dict, Series or DataFrame
            The name of a fitted row, or one new row.
        level : optional
            The level whose probability is explained. By default, the likeliest.

        Returns
        -------
        DataFrame
            By column, the largest effect first: its value; its effect, a Shapley value; and the prediction
            once the effects so far are added to that for an empty row. Dates are in days since 1970. Its
            ``attrs`` hold the level, that baseline and the final prediction.

        Examples
        --------
        >>> model.explain("housing", {"age": 70, "basket": 14.0}).index.tolist()
        ['age', 'basket']
        """
        return explanation.explain(self._queries, target, row, level)

    def predict_proba(self, target: Any, frame: Any = None) -> pd.DataFrame:
        """Give the probability of each level of a column.

        Parameters
        ----------
        target : str
            A binary, categorical or ordinal column. A row's own value of it is ignored.
        frame : DataFrame, path, or one row as a Series or dict, optional
            New rows. By default, the fitted ones.

        Returns
        -------
        DataFrame
            Rows by levels.

        Examples
        --------
        >>> model.predict_proba("housing", {"age": 23}).idxmax(axis=1).tolist()
        ['rents']
        """
        return self._queries.predict_proba(target, frame)

    def predict_interval(self, target: Any, frame: Any = None, coverage: float = 0.9) -> pd.DataFrame:
        """Predict a number, grade or date, with an interval.

        Parameters
        ----------
        target : str
            The column. A row's own value of it is ignored.
        frame : DataFrame, path, or one row as a Series or dict, optional
            New rows. By default, the fitted ones.
        coverage : float
            The probability that an interval holds the value.

        Returns
        -------
        DataFrame
            Each row's lower end, median and upper end, in the column's own units.

        Examples
        --------
        >>> model.predict_interval("age", {"income": 16_000, "housing": "rents"})["median"].lt(30).tolist()
        [True]
        """
        real_number("coverage", coverage, lambda x: 0 < x < 1, "between 0 and 1, such as 0.9")
        return self._queries.predict_interval(target, frame, coverage)

    def logpdf(self, frame: Any = None, *, per_cell: bool = False) -> pd.Series | pd.DataFrame:
        """Give the log density of rows, in the columns' own units.

        Parameters
        ----------
        frame : DataFrame, path, or one row as a Series or dict, optional
            New rows. By default, the fitted ones, each of which is first left out.
        per_cell : bool
            Whether to give each cell's log density, given the rest of its row.

        Returns
        -------
        Series or DataFrame
            A value for each row, or for each cell.

        Examples
        --------
        >>> usual, odd = model.logpdf(pd.DataFrame({"age": [70, 70], "children": [0, 5]}))
        >>> usual > odd
        True
        """
        return self._queries.logpdf(frame, per_cell)

    def surprises(self, frame: Any = None, top: int | None = 20, *, rate: float = 0.01) -> pd.DataFrame:
        """List the cells that the rest of their rows explain worst.

        Parameters
        ----------
        frame : DataFrame or path, optional
            New rows to screen. By default, the fitted ones.
        top : int or None
            How many cells to list. None lists all that are flagged.
        rate : float
            The share of clean rows that may get a flag.

        Returns
        -------
        DataFrame
            Each cell's row, column, value and expected value; its surprise, which is how far its log density
            falls below the mean for its column; the p_value, which is the chance that a clean row has a cell
            as surprising; whether it is flagged, as that is at most `rate`; and the reason in words.
            A cell that only looks wrong beside a far worse one of its row loses its surprise.

        Examples
        --------
        >>> model.surprises({"age": 240, "visits": 3}, top=None)["reason"].tolist()
        ['above every fitted value']
        """
        top = None if top is None else whole_number("top", top, 1)
        return surprises(self._queries, self._posterior.dependence, frame, top, probability("rate", rate))

    def simulate(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        *,
        random_state: int | None = None,
        blanks: bool = False,
    ) -> pd.DataFrame:
        """Draw new rows that are like the fitted ones. They carry no guarantee of privacy: see `nearness`.

        Parameters
        ----------
        n : int
            How many rows.
        given : dict, optional
            By column, a value; a range such as ``(20, 30)``, with None for no limit; or a list of levels.
        random_state : int, optional
            By default, the draws follow from the model's seed.
        blanks : bool
            Whether to leave blanks where real rows have them.

        Returns
        -------
        DataFrame
            The modelled and the constant columns.

        Examples
        --------
        >>> print(model.simulate(100, {"age": (60, None)})["age"].min() >= 60)
        True
        """
        n = affordable(whole_number("n", n, 0), self._posterior.table.n_columns, "rows")
        return simulate(self._queries, n, given, blanks, self._rng(random_state))

    def nearness(self, frame: Any) -> pd.Series:
        """How near some rows, such as simulated ones, come to the fitted rows.

        Parameters
        ----------
        frame : DataFrame or path
            The rows to compare.

        Returns
        -------
        Series
            The share of the rows that are copies; their median distance to the nearest fitted row, which is
            Gower's on ranks, from 0 to 1; the real_distance, the same from one fitted row to the others; and
            the close_share, which lie nearer than 95% of fitted rows do. For new real rows, that is 0.05.

        Examples
        --------
        >>> print(model.nearness(model.simulate(100))["copies"])
        0.0
        """
        return nearness(self._queries, frame)

    def mutual_information(self, a: Any, b: Any) -> float:
        """Measure how much two columns tell about each other.

        Parameters
        ----------
        a, b : str
            Their names.

        Returns
        -------
        float
            In nats. It is 0 for columns that are independent.

        Examples
        --------
        >>> model.mutual_information("age", "income") > model.mutual_information("age", "basket")
        True
        """
        first, second = (self._posterior.schema.position(name, "mutual_information") for name in (a, b))
        joint = self._queries.joint
        joint.prepare()
        return joint.mutual_information(*sorted([first, second]))

    def row_similarity(self, rows: Any, context: Any = None, top: int = 10) -> pd.DataFrame:
        """Find the fitted rows that are likeliest to share a cluster with some rows.

        Parameters
        ----------
        rows : label, list of labels or DataFrame
            Labels of the index, values of the id column, or new rows.
        context : str, optional
            A column, in whose view the rows are compared. By default, all columns count equally.
        top : int
            How many neighbours to give for each row.

        Returns
        -------
        DataFrame
            The row, rank, neighbour and similarity, which is the probability of sharing a cluster.

        Examples
        --------
        >>> model.row_similarity("C00000", context="age", top=3)["rank"].tolist()
        [1, 2, 3]
        """
        return self._queries.row_similarity(rows, context, whole_number("top", top, 1))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model, all or nothing, so that `daskcaus.load` can open it. It holds the whole table.

        Parameters
        ----------
        path : path or s3:// address
            A new folder.
        overwrite : bool
            Whether to replace a model that is already there. A model that was loaded and then changed never
            replaces what another writer has saved in its place meanwhile.

        Examples
        --------
        >>> model.save("customers.model")
        >>> dc.load("customers.model").consensus_groups() == model.consensus_groups()
        True
        """
        with reserved(path, overwrite, kind="crosscat"):
            self._lineage.check(path)
            persistence.save(path, self.get_params(), self._posterior, overwrite)
            self._lineage = self._lineage.at(path)

    def _repr_html_(self) -> str | None:
        return as_html(grouping_of(self)) if self.__sklearn_is_fitted__() else None

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})


def grouping_of(model: CrossCat) -> Grouping:
    """A fitted model's groups and, through them, its posterior, for the rest of the package."""
    if not model.__sklearn_is_fitted__():
        raise NotFittedError("This CrossCat has not been fitted yet. Call fit(table) first.")
    if model._grouping.refine != bool(model.refine):
        model._grouping = Grouping(model._grouping.posterior, bool(model.refine))
    return model._grouping


def load_model(path: PathLike) -> CrossCat:
    lineage = Lineage().at(path)  # First, so that a save in between can't go unnoticed.
    settings, posterior = persistence.load(path)
    model = CrossCat(**settings)
    model._lineage = lineage
    model._grouping = Grouping(posterior, model.refine)
    return model
