"""A store of bags as a source, to give it other labels or groups, or fewer features."""

from collections.abc import Iterator

import pyarrow as pa

from daskcaus.bags.blocks import Runs, block_rows, split_bags
from daskcaus.bags.collection import open_bags, view_of
from daskcaus.bags.readers.base import BagReader, Piece, per_bag_table_of, take_columns
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.tables.base import TableReader
from daskcaus.tables.columnar import grades_of


class StoredBags(BagReader):
    knows_all_ids = True
    declares_features = True

    def __init__(self, path: str, settings: ReadSettings) -> None:
        self._bags = bags = open_bags(path)
        self._stored = stored = view_of(bags).source
        self.name = path
        self.known_ids = bags.ids.tolist()
        self.own_labels = view_of(bags).label_names
        self._kept = self.choose_features(bags.feature_names, bags.n_features, settings)
        self.transform = stored.transform
        self.weights = stored.weights_column
        self.kinds = stored.kinds_column
        self.set_aside = stored.reading.get("set_aside", {})
        self.is_independent = stored.reading.get("is_independent", False)
        self.column_parts = stored.column_parts
        self.grades = grades_of(bags.metadata.dtypes)
        self.own_groups = None if stored.groups is None else str(stored.groups.name)
        self.bag_columns = [*bags.metadata, *filter(None, [self.own_groups])]

    def pieces(self) -> Iterator[Piece]:
        starts, sizes = view_of(self._bags).starts, view_of(self._bags).sizes
        for part in split_bags(sizes, block_rows(self._bags.n_features)):
            rows, columns = self._stored.take(Runs.merged(starts[part], sizes[part]))
            ids = pa.array(self.known_ids[part], pa.string())
            yield Piece(ids, sizes[part], take_columns(rows, self._kept), columns)

    def per_bag_table(self) -> TableReader:
        bags = self._bags
        groups = {self.own_groups: bags.groups} if self.own_groups else {}
        return per_bag_table_of(self.name, self.known_ids, {**groups, **bags.metadata, **bags.labels})
