"""The Bags collection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from daskcaus.errors import InputError
from daskcaus.storage import PathLike, digest
from daskcaus.validation import require_extra

from . import per_bag, summary
from .annotated import annotated_instances
from .arrays import BagArrays
from .blocks import InstanceRows, Runs, block_rows, split_bags
from .counts import arrays_of_counts
from .indexing import ById, chosen_positions
from .per_instance import INSTANCE_LABEL
from .stream import BagStream, add_arrays
from .view import BagView
from .writer import BagWriter

if TYPE_CHECKING:
    import anndata
    import dask.array


class Bags:
    """An ordered collection of bags, each a 2-D array of instances by features, with labels per bag.

    Make one with `from_arrays`, `from_counts`, `from_iterable`, `daskcaus.read_bags` or `daskcaus.open_bags`.
    It never changes. ``bags[3]`` and ``bags.loc["007"]`` give one bag as an array. A slice, a list or a mask
    gives a subset that reads nothing until it is used, so scikit-learn's splitters and searches work on it.
    Sparse instances are held and stored sparse, and made dense only as they are read.

    Examples
    --------
    The methods' examples go on from this one.

    >>> import numpy as np
    >>> import daskcaus as dc
    >>> bags = dc.Bags.from_arrays({"a": np.ones((2, 3)), "b": np.zeros((5, 3))}, labels=[1, 0])
    >>> len(bags), bags.n_instances, bags.loc["b"].shape
    (2, 7, (5, 3))
    """

    def __init__(
        self,
        source: BagArrays,
        positions: NDArray | None = None,
        labels: tuple[list[str], NDArray] | None = None,
    ) -> None:
        if not isinstance(source, BagArrays):
            raise InputError("Make bags with Bags.from_arrays, Bags.from_iterable, read_bags or open_bags.")
        self._view = BagView(source, positions, labels)

    @classmethod
    def from_arrays(
        cls,
        arrays: Iterable[ArrayLike] | Mapping[Any, ArrayLike],
        labels: Any = None,
        ids: Any = None,
        instance_labels: Any = None,
        *,
        groups: Any = None,
        metadata: Any = None,
        feature_names: Sequence[str] | None = None,
        instance_columns: Mapping[str, Any] | None = None,
    ) -> "Bags":
        """Copy bags into a collection in memory.

        Parameters
        ----------
        arrays : list of 2-D arrays or DataFrames, or a dict of them by id
            Each bag's instances by features. A bag may be empty. If the first bag with instances is a
            SciPy sparse matrix, the collection stays sparse.
        labels : DataFrame, Series or array, optional
            A row per bag and a 0/1 column per label; a blank is unknown. A table that is indexed by bag
            id is joined by id, and any other by position. So are ``groups`` and ``metadata``.
        ids : list, optional
            Kept as text. By default, the index of ``labels`` if it is text, or else "0", "1", ...
        instance_labels : list with an array per bag, optional
            Each instance's label name, or a 0/1 column per label. Only used to score key instances.
        groups : a value per bag, or the name of a ``metadata`` column, optional
            Bags of one group, such as one patient's slides, are not treated as independent.
        metadata : DataFrame, optional
            Other columns per bag.
        feature_names : list of str, optional
            By default, the columns of the DataFrames.
        instance_columns : dict from a name to a list with an array per bag, optional
            Numbers or text to show beside key instances. Positions go under the name "coords".

        Returns
        -------
        Bags
            The collection.

        Examples
        --------
        >>> dc.Bags.from_arrays([[[0.5, 1.0]], [[2.0, 0.1]]], feature_names=["CD3", "CD20"]).n_features
        2
        """
        columns = dict(instance_columns or {})
        if instance_labels is not None:
            columns[INSTANCE_LABEL] = instance_labels
        with BagWriter() as writer:
            stream = BagStream(writer)
            add_arrays(stream, arrays, ids, columns)
            return Bags(stream.finish(labels, groups, metadata, feature_names))

    @classmethod
    def from_counts(
        cls, frame: Any, labels: Any = None, *, groups: Any = None, metadata: Any = None
    ) -> "Bags":
        """Make bags of a table of counts. They give the answers of the instances that were counted.

        Parameters
        ----------
        frame : DataFrame
            A row per bag, indexed by its id, and a column of whole numbers for each kind, such as a cell
            type. A fit takes those for its ``kinds``.
        labels, groups, metadata
            As in `from_arrays`.

        Returns
        -------
        Bags
            The collection. A bag has one weighted row for each kind that it holds.

        Examples
        --------
        >>> import pandas as pd
        >>> counts = pd.DataFrame({"T cell": [900, 40], "B cell": [300, 0]}, index=["a", "b"])
        >>> dc.Bags.from_counts(counts, labels=[1, 0]).sizes.tolist()
        [1200, 40]
        """
        return Bags(arrays_of_counts(frame, labels, groups, metadata))

    @classmethod
    def from_iterable(
        cls,
        bags: Iterable[Any],
        path: PathLike | None = None,
        *,
        labels: Any = None,
        groups: Any = None,
        metadata: Any = None,
        feature_names: Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> "Bags":
        """Write bags to a store as they come, holding only a few at a time.

        Parameters
        ----------
        bags : iterable
            Each item is a 2-D array, ``(id, array)``, ``(id, array, labels)``, or a dict with the key
            "instances" and any of "id", "labels", "instance_labels" and "instance_columns". A bag's
            labels are a dict from names to 0/1, a row of 0/1, or one 0/1.
        path : path or s3:// address, optional
            Where to write, all or nothing. Without it, the collection is built in memory.
        labels, groups, metadata, feature_names
            As in `from_arrays`.
        overwrite : bool
            Whether to replace a collection that is already at ``path``.

        Returns
        -------
        Bags
            The collection, which reads from the store if there is one.

        Examples
        --------
        >>> slides = ((f"slide {n}", np.ones((100, 8)), {"tumour": n % 2}) for n in range(4))
        >>> dc.Bags.from_iterable(slides, "slides.zarr").labels["tumour"].tolist()
        [0, 1, 0, 1]
        """
        with BagWriter(path, overwrite=overwrite) as writer:
            stream = BagStream(writer)
            for item in bags.items() if isinstance(bags, Mapping) else bags:
                stream.add_item(item)
            return Bags(stream.finish(labels, groups, metadata, feature_names))

    def to_zarr(self, path: PathLike, overwrite: bool = False) -> "Bags":
        """Write the collection to a store, all or nothing.

        Parameters
        ----------
        path : path or s3:// address
            A new folder.
        overwrite : bool
            Whether to replace a collection that is already there.

        Returns
        -------
        Bags
            The same collection, which now reads from the store.

        Examples
        --------
        >>> bags.to_zarr("two.zarr").ids.tolist()
        ['a', 'b']
        """
        source = self._view.source
        per_bag.check_ids(self.ids, len(self))  # a resample repeats bags; say so before writing them
        groups = None if source.groups is None else source.groups.iloc[self._view.at].set_axis(self.ids)
        with BagWriter(path, overwrite=overwrite) as writer:
            writer.append(source.instances.read(0, 0))
            for runs in self._view.row_runs(block_rows(self.n_features)):
                writer.append(*source.take(runs))
            written = writer.finish(
                self._view.sizes,
                ids=self.ids,
                labels=self.labels,
                groups=groups,
                metadata=self.metadata,
                feature_names=self.feature_names,
                reading=source.reading,
                weights=source.weights_column,
                kinds=source.kinds_column,
            )
        return Bags(written)

    def to_anndata(self, model: Any = None) -> "anndata.AnnData":
        """The instances as an AnnData in memory, for scanpy. It needs the ``anndata`` extra.

        Parameters
        ----------
        model : fitted MIMLCausal, optional
            Adds each instance's kind and scores.

        Returns
        -------
        AnnData
            ``X`` has the features, and is sparse if the bags are. ``obs`` has each instance's ``bag`` and
            ``position``, its own columns, and its bag's metadata and labels. With a model, it also has
            the name of its ``kind``, its ``prototype``, and a ``<label>_score`` from
            `MIMLCausal.instance_scores`. Cells that came from an AnnData keep their names, so
            ``adata.obs["kind"] = bags.to_anndata(model).obs["kind"]`` lines up.

        Examples
        --------
        >>> bags.to_anndata().obs["bag"].tolist()
        ['a', 'a', 'b', 'b', 'b', 'b', 'b']
        """
        if model is not None and not hasattr(model, "assign"):
            raise InputError(f"to_anndata takes a fitted MIMLCausal, not a {type(model).__name__}.")
        require_extra("anndata", "anndata", "to_anndata")
        per_bag_columns = [self.metadata, self.labels]
        if model is None:
            return annotated_instances(self._view, per_bag_columns, pd.DataFrame())
        assigned, scores = model.assign(self), model.instance_scores(self).add_suffix("_score")
        kinds = pd.Categorical.from_codes(assigned["kind"], model.kinds_["name"])
        findings = scores.assign(kind=kinds, prototype=assigned["prototype"].to_numpy())
        return annotated_instances(self._view, per_bag_columns, findings[["kind", "prototype", *scores]])

    def __len__(self) -> int:
        return len(self._view)

    @property
    def shape(self) -> tuple[int]:
        """The number of bags, as scikit-learn asks for it."""
        return (len(self),)

    @property
    def n_instances(self) -> int:
        """The number of instances in all the bags. A row with a weight counts as that many."""
        return self._view.n_weighted

    @property
    def n_features(self) -> int:
        """The number of features of each instance."""
        return self._view.source.attributes["n_features"]

    @property
    def feature_names(self) -> list[str] | None:
        """The features' names, if they have any."""
        names = self._view.source.attributes["feature_names"]
        return None if names is None else list(names)

    @property
    def ids(self) -> pd.Index:
        """Each bag's id, as text."""
        return self._view.ids.view()

    @property
    def sizes(self) -> NDArray:
        """Each bag's number of instances. A row with a weight counts as that many."""
        return self._view.totals

    @property
    def labels(self) -> pd.DataFrame:
        """A 0/1 column per label, indexed by bag id. NaN is unknown."""
        codes = self._view.label_codes
        unknown = codes == per_bag.UNKNOWN
        values = np.where(unknown, np.nan, codes) if unknown.any() else codes.astype(np.int64)
        return pd.DataFrame(values, index=self.ids, columns=self._view.label_names, copy=False)

    @property
    def metadata(self) -> pd.DataFrame:
        """The other columns per bag, such as patient or site, indexed by bag id."""
        return self._view.source.metadata.iloc[self._view.at].copy().set_axis(self.ids)

    @property
    def groups(self) -> NDArray | None:
        """Each bag's group, or None if the bags are independent."""
        groups = self._view.source.groups
        return None if groups is None else groups.iloc[self._view.at].to_numpy(copy=True)

    @property
    def instances(self) -> "dask.array.Array":
        """All instances by features, bag after bag, as a Dask array."""
        import dask.array

        array, location = self._view.source.instances, self._view.source.location
        row_runs = self._view.row_runs(array.rows_per_file) or [Runs(np.array([0]), np.array([0]))]
        # Named after the contents, so that a rewritten store is never served from stale results.
        name = f"instances-{digest(self._view.fingerprint, location and location.url)[:32]}"
        graph = {(name, i, 0): (InstanceRows(array, runs).read,) for i, runs in enumerate(row_runs)}
        chunks = (tuple(map(len, row_runs)), (self.n_features,))
        return dask.array.Array(graph, name, chunks, meta=array.read(0, 0))

    @property
    def loc(self) -> ById:
        """``bags.loc[id]`` is one bag as an array, and ``bags.loc[ids]`` a subset."""
        return ById(self._view.ids, self.__getitem__)

    def __getitem__(self, key: Any) -> Any:
        view, chosen = self._view, chosen_positions(key, len(self))
        in_source = chosen if view.positions is None else view.positions[chosen]
        if chosen.ndim == 0:
            start, stop = view.source.offsets[in_source : in_source + 2].tolist()
            return view.source.instances.read(start, stop).copy()
        labels = view.own_labels and (view.own_labels[0], view.own_labels[1][chosen])
        return Bags(view.source, in_source, labels)

    def __iter__(self) -> Iterator[NDArray]:
        starts, sizes = self._view.starts, self._view.sizes
        for part in split_bags(sizes, block_rows(self.n_features)):
            rows = InstanceRows(self._view.source.instances, Runs.merged(starts[part], sizes[part])).read()
            yield from (bag.copy() for bag in np.split(rows, np.cumsum(sizes[part])[:-1]))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "Bags is not one array. Use bags.instances for the instances, list(bags) for an array per bag, "
            "or MIMLCausal's transform for a row of numbers per bag."
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        view = self._view
        return Bags, (view.source, view.positions, view.own_labels)  # without what is cached

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "bags", self._view.fingerprint

    def __repr__(self) -> str:
        return f"<Bags: {summary.one_line(self._view)}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self._view)


def view_of(bags: Bags) -> BagView:
    """The package's way into a collection: its label codes, its blocks and its per-instance columns."""
    return bags._view


def with_labels(bags: Bags, labels: Any) -> Bags:
    """The same bags with other labels, given in any form that `Bags.from_arrays` takes."""
    view, by_id = view_of(bags), per_bag.ids_in_index(labels) is not None
    frame = per_bag.per_bag_frame(labels, bags.ids, "labels", join=by_id)
    return Bags(view.source, view.positions, (list(frame.columns), per_bag.label_codes(frame)))


def open_bags(path: PathLike) -> Bags:
    """Open a stored collection. Its instances are read only when they are needed.

    Parameters
    ----------
    path : path or s3:// address
        The store's folder.

    Returns
    -------
    Bags
        The collection.

    Examples
    --------
    >>> import daskcaus as dc
    >>> _ = dc.datasets.digit_bags(20).to_zarr("digits.zarr")
    >>> len(dc.open_bags("digits.zarr"))
    20
    """
    return Bags(BagArrays.open(path))
