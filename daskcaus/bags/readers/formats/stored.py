"""A store of bags as a source, to give it other labels or groups, or fewer features."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from daskcaus.bags.blocks import InstanceRows, Runs, block_rows, offsets_of, split_bags
from daskcaus.bags.collection import open_bags, view_of
from daskcaus.bags.readers.base import BagReader, Piece, per_bag_table_of, take_columns
from daskcaus.bags.readers.grades import grades_of
from daskcaus.bags.readers.settings import COLUMN_PARTS, ReadSettings
from daskcaus.tables.base import TableReader


class StoredBags(BagReader):
    knows_all_ids = True
    declares_features = True

    def __init__(self, path: str, settings: ReadSettings) -> None:
        self._bags = bags = open_bags(path)
        self.name, self.known_ids, self.own_labels = path, bags.ids.tolist(), view_of(bags).label_names
        self._kept = self.choose_features(bags.feature_names, bags.n_features, settings)
        self.transform = view_of(bags).source.transform
        self.weights = view_of(bags).source.weights_column
        self.kinds = view_of(bags).source.kinds_column
        self.set_aside = view_of(bags).source.reading.get("set_aside", {})
        self.is_independent = view_of(bags).source.reading.get("is_independent", False)
        reading = view_of(bags).source.reading
        self.column_parts = {
            part: reading[part] for part in (*COLUMN_PARTS, "image_folders") if part in reading
        }
        self.grades = grades_of(bags.metadata)
        if bags.groups is not None:
            self.own_groups = str(view_of(bags).source.attributes["groups"]["name"])
        self.bag_columns = [*bags.metadata, *filter(None, [self.own_groups])]

    def pieces(self) -> Iterator[Piece]:
        stored, sizes = view_of(self._bags).source, view_of(self._bags).sizes
        offsets = offsets_of(sizes)
        for part in split_bags(sizes, block_rows(self._bags.n_features)):
            start, stop = int(offsets[part.start]), int(offsets[part.stop])
            columns = stored.instance_columns(np.arange(start, stop))
            run = Runs(np.array([start]), np.array([stop - start]))
            rows = take_columns(InstanceRows(stored.instances, run).as_stored(), self._kept)
            yield Piece(pa.array(self.known_ids[part], pa.string()), sizes[part], rows, columns)

    def per_bag_table(self) -> TableReader:
        bags = self._bags
        groups = {self.own_groups: bags.groups} if self.own_groups else {}
        return per_bag_table_of(self.name, self.known_ids, {**groups, **bags.metadata, **bags.labels})
