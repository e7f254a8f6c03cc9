"""The Bags collection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from daskcaus.errors import InputError
from daskcaus.storage import PathLike, digest

from . import per_bag, per_instance, summary
from .blocks import Block, Rows, Runs, block_rows, cut
from .indexing import ById, positions_of
from .per_instance import INSTANCE_LABEL
from .source import Source
from .stream import BagStream, add_arrays
from .writer import BagWriter

if TYPE_CHECKING:
    import dask.array


class Bags:
    """An ordered collection of bags, each a 2-D array of instances by features, with labels per bag.

    Make one with `from_arrays`, `from_iterable`, `daskcaus.read_bags` or `daskcaus.open_bags`. It never
    changes. ``bags[3]`` and ``bags.loc["007"]`` give one bag as an array. A slice, a list or a mask gives
    a subset that reads nothing until it is used, so scikit-learn's splitters and searches work on it.
    """

    def __init__(
        self,
        source: Source,
        positions: NDArray | None = None,
        labels: tuple[list[str], NDArray] | None = None,
    ) -> None:
        if not isinstance(source, Source):
            raise InputError("Make bags with Bags.from_arrays, Bags.from_iterable, read_bags or open_bags.")
        self._source = source
        self._positions = positions  # in the source; None for all of its bags
        self._own_labels = labels  # names and codes that replace the source's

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
            Each bag's instances by features. A bag may be empty.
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
        """
        columns = dict(instance_columns or {})
        if instance_labels is not None:
            columns[INSTANCE_LABEL] = instance_labels
        with BagWriter() as writer:
            stream = BagStream(writer)
            add_arrays(stream, arrays, ids, columns)
            return stream.finish(labels=labels, groups=groups, metadata=metadata, feature_names=feature_names)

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
        """
        with BagWriter(path, overwrite=overwrite) as writer:
            stream = BagStream(writer)
            for item in bags.items() if isinstance(bags, Mapping) else bags:
                stream.add_item(item)
            return stream.finish(labels=labels, groups=groups, metadata=metadata, feature_names=feature_names)

    def to_zarr(self, path: PathLike, overwrite: bool = False) -> "Bags":
        """Write the collection to a folder or an s3:// address, all or nothing, and return the stored one."""
        source = self._source
        per_bag.check_ids(self.ids, len(self))  # a resample repeats bags; say so before writing them
        with BagWriter(path, overwrite=overwrite) as writer:
            writer.append(source.instances.read(0, 0))
            for runs in self._stretches(block_rows(self.n_features)):
                names = source.attributes["instance_columns"]
                columns = {name: source.instance_column(name, runs.indices()) for name in names}
                writer.append(Rows(source.instances, runs).read(), columns)
            return writer.finish(
                self.sizes,
                ids=self.ids,
                labels=self.labels,
                groups=None if source.groups is None else source.groups.iloc[self._at].set_axis(self.ids),
                metadata=self.metadata,
                feature_names=self.feature_names,
            )

    def __len__(self) -> int:
        return self._source.attributes["n_bags"] if self._positions is None else len(self._positions)

    @property
    def shape(self) -> tuple[int]:
        """The number of bags, as scikit-learn asks for it."""
        return (len(self),)

    @cached_property
    def n_instances(self) -> int:
        """The number of instances in all the bags."""
        return self._source.attributes["n_instances"] if self._positions is None else int(self.sizes.sum())

    @property
    def n_features(self) -> int:
        """The number of features of each instance."""
        return self._source.attributes["n_features"]

    @property
    def feature_names(self) -> list[str] | None:
        """The features' names, if they have any."""
        names = self._source.attributes["feature_names"]
        return None if names is None else list(names)

    @property
    def ids(self) -> pd.Index:
        """Each bag's id, as text."""
        return self._ids.view()

    @property
    def sizes(self) -> NDArray:
        """Each bag's number of instances."""
        offsets = self._source.offsets
        return offsets[1:][self._at] - offsets[:-1][self._at]

    @property
    def labels(self) -> pd.DataFrame:
        """A 0/1 column per label, indexed by bag id. NaN is unknown."""
        codes = self._label_codes
        unknown = codes == per_bag.UNKNOWN
        values = np.where(unknown, np.nan, codes) if unknown.any() else codes.astype(np.int64)
        return pd.DataFrame(values, index=self.ids, columns=self._label_names, copy=False)

    @property
    def metadata(self) -> pd.DataFrame:
        """The other columns per bag, such as patient or site, indexed by bag id."""
        return self._source.metadata.iloc[self._at].copy().set_axis(self.ids)

    @property
    def groups(self) -> NDArray | None:
        """Each bag's group, or None if the bags are independent."""
        groups = self._source.groups
        return None if groups is None else groups.iloc[self._at].to_numpy(copy=True)

    @property
    def instances(self) -> "dask.array.Array":
        """All instances by features, bag after bag, as a Dask array."""
        import dask.array

        array, location = self._source.instances, self._source.location
        stretches = self._stretches(array.rows_per_file) or [Runs(np.array([0]), np.array([0]))]
        # Named after the contents, so that a rewritten store is never served from stale results.
        name = f"instances-{digest(self._fingerprint, location and location.url)[:32]}"
        graph = {(name, i, 0): (Rows(array, runs).read,) for i, runs in enumerate(stretches)}
        chunks = (tuple(map(len, stretches)), (self.n_features,))
        return dask.array.Array(graph, name, chunks, meta=array.read(0, 0))

    @property
    def loc(self) -> ById:
        """``bags.loc[id]`` is one bag as an array, and ``bags.loc[ids]`` a subset."""
        return ById(self)

    def __getitem__(self, key: Any) -> Any:
        chosen = positions_of(key, len(self))
        in_source = chosen if self._positions is None else self._positions[chosen]
        if chosen.ndim == 0:
            start, stop = self._source.offsets[in_source : in_source + 2].tolist()
            return self._source.instances.read(start, stop).copy()
        labels = self._own_labels and (self._own_labels[0], self._own_labels[1][chosen])
        return Bags(self._source, in_source, labels)

    def __iter__(self) -> Iterator[NDArray]:
        starts, sizes = self._starts, self.sizes
        for part in cut(sizes, block_rows(self.n_features)):
            rows = Rows(self._source.instances, Runs.merged(starts[part], sizes[part])).read()
            yield from (bag.copy() for bag in np.split(rows, np.cumsum(sizes[part])[:-1]))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "Bags is not one array. Use bags.instances for the instances, list(bags) for an array per bag, "
            "or MIMLCausal's transform for a row of numbers per bag."
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Bags, (self._source, self._positions, self._own_labels)  # without what is cached

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "bags", self._fingerprint

    def __repr__(self) -> str:
        return f"<Bags: {summary.one_line(self)}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    @property
    def _at(self) -> NDArray | slice:
        return slice(None) if self._positions is None else self._positions

    @cached_property
    def _ids(self) -> pd.Index:
        return self._source.ids[self._at]

    @property
    def _starts(self) -> NDArray:
        return self._source.offsets[:-1][self._at]

    @property
    def _label_names(self) -> list[str]:
        return list(self._own_labels[0] if self._own_labels else self._source.attributes["label_names"])

    @property
    def _label_codes(self) -> NDArray:
        """Bags by labels, as int8: 1, 0, or -1 for unknown."""
        return self._own_labels[1] if self._own_labels else self._source.label_codes[self._at]

    @cached_property
    def _fingerprint(self) -> str:
        """Changes with the instances, ids, labels, groups and metadata, but not with where they are."""
        return digest(self._source.attributes["fingerprint"], self._positions, self._own_labels)

    def _with_labels(self, labels: Any) -> "Bags":
        """The same bags with other labels, given in any form that `from_arrays` takes."""
        by_id = per_bag.ids_in_index(labels) is not None
        frame = per_bag.per_bag_frame(labels, self.ids, "labels", join=by_id)
        return Bags(self._source, self._positions, (list(frame.columns), per_bag.label_codes(frame)))

    def _stretches(self, n_rows: int) -> list[Runs]:
        """All instances in order, ``n_rows`` at a time."""
        bounds = np.append(np.arange(0, self.n_instances, n_rows), self.n_instances)
        return Runs.merged(self._starts, self.sizes).split(bounds)

    def _blocks(self) -> list[Block]:
        """Cut the collection into work for tasks."""
        if self._source.location is not None:
            from daskcaus.cluster import require_visible

            require_visible(self._source.location.url)
        starts, sizes, n_rows = self._starts, self.sizes, block_rows(self.n_features)
        # Cut in its own order, each block of a large shuffled subset would read the whole store.
        order = np.argsort(starts, kind="stable") if self.n_instances > n_rows else np.arange(len(self))
        return [
            Block(at, sizes[at], Rows(self._source.instances, Runs.merged(starts[at], sizes[at])))
            for at in (order[part] for part in cut(sizes[order], n_rows))
        ]

    def _source_rows(self, bag_positions: ArrayLike, instance_positions: ArrayLike) -> NDArray:
        return self._starts[np.asarray(bag_positions, np.int64)] + np.asarray(instance_positions, np.int64)

    def _take(self, bag_positions: ArrayLike, instance_positions: ArrayLike) -> NDArray:
        """The features of some instances."""
        return self._source.instances.take(self._source_rows(bag_positions, instance_positions))

    def _instance_columns(self, bag_positions: ArrayLike, instance_positions: ArrayLike) -> pd.DataFrame:
        """The per-instance columns of some instances, a row each."""
        source, rows = self._source, self._source_rows(bag_positions, instance_positions)
        columns = {name: source.instance_column(name, rows) for name in source.attributes["instance_columns"]}
        return per_instance.columns_frame(columns, source.attributes["label_names"], len(rows))

    @property
    def _has_instance_labels(self) -> bool:
        return INSTANCE_LABEL in self._source.attributes["instance_columns"]

    def _instance_truth(self, bag_positions: ArrayLike, instance_positions: ArrayLike) -> NDArray:
        """Whether some instances have each of the collection's labels: 1, 0, or NaN for unknown."""
        rows = self._source_rows(bag_positions, instance_positions)
        values = self._source.instance_column(INSTANCE_LABEL, rows)
        names, stored = self._label_names, self._source.attributes["label_names"]
        renamed = len(names) == len(stored) and not set(names) & set(stored)
        truth = per_instance.instance_truth(values, stored or names)
        if renamed or not stored:
            return truth
        return pd.DataFrame(truth, columns=stored).reindex(columns=names).to_numpy()


def open_bags(path: PathLike) -> Bags:
    """Open a stored collection, in a folder or at an s3:// address. Its arrays are read when needed."""
    return Bags(Source.open(path))
