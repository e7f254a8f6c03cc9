"""Labels per patient, where a bag is one of a patient's slides or samples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import is_patient
from daskcaus.bags.readers.ids import count_matches
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import as_text
from daskcaus.tables.names import match_column, option, warn
from daskcaus.validation import quoted

from .table import BagAnnotations, BagRows, read_given_labels


class SharedColumn(NamedTuple):
    """A column that the label table shares with the bags."""

    label_column: str
    owners: pd.Series  # each bag's value, by id, under the column's name among the bags
    source: str


def read_labels(
    table: TableReader, reader: BagReader, metadata: BagRows | None, settings: ReadSettings
) -> BagAnnotations:
    """The labels by bag id, whether the table has a row per bag or one for several."""
    batch = table.read()
    if (link := _find_link(table, batch, reader, metadata, settings)) is None:
        return read_given_labels(table, batch, reader, settings)
    per_owner = read_given_labels(table, batch, reader, settings, link.label_column)
    owners = _matched_owners(link, per_owner, settings.unmatched)
    return replace(
        per_owner,
        labels=per_owner.labels.loc[owners].set_axis(owners.index),
        metadata=per_owner.metadata.loc[owners].set_axis(owners.index),
        groups=None if owners.is_unique else str(owners.name),
    )


def _find_link(
    table: TableReader, batch: Batch, reader: BagReader, metadata: BagRows | None, settings: ReadSettings
) -> SharedColumn | None:
    """The shared column that gives most bags a row, unless a column of their own ids does as well."""
    bag_columns = [*(metadata.batch.cells.column_names if metadata else ()), *reader.bag_columns]
    id_names = {reader.id_column, settings.id_column, metadata and metadata.id_column}
    own_ids = {match_column(name, table.columns) for name in id_names if name}
    if settings.label_id_column is not None:
        keys = [match_column(settings.label_id_column, table.columns)]
    elif any(own_ids):
        return None
    else:
        names = sorted(table.columns, key=lambda name: not is_patient(name))
        keys = [key for key in names if is_patient(key) or _is_key(batch.cells[key])]
    if not (shared := [key for key in keys if key and key not in own_ids and match_column(key, bag_columns)]):
        return None
    reader.survey()
    sides = [(metadata.table.name, metadata.ids, metadata.batch)] if metadata else []
    if (own := reader.per_bag_table()) is not None:
        cells = own.read()
        sides.append((reader.name, as_text(cells.cells[0]).to_pandas(), cells))
    links = []
    for key in shared:
        for source, ids, rows in sides:
            if (column := match_column(key, rows.cells.column_names)) is not None:
                owners = as_text(rows.cells[column]).to_pandas().set_axis(ids).rename(column).dropna()
                links.append(SharedColumn(key, owners[~owners.index.duplicated()], source))

    def n_bags(link: SharedColumn) -> int:
        rows = as_text(batch.cells[link.label_column]).to_pandas()
        return int(link.owners[link.owners.index.isin(reader.known_ids)].isin(rows).sum())

    if (best := max(links, key=n_bags, default=None)) is None:
        return None
    # Numbered patients match numbered slides by chance, so the shared column itself must do better.
    direct = [
        count_matches(batch.cells[name], reader.known_ids) + 0.5 * (name != best.label_column)
        for name in (shared if settings.label_id_column else table.columns)
    ]
    return None if max(direct) >= 1 and max(direct) > n_bags(best) else best


def _is_key(column: pa.ChunkedArray) -> bool:
    values = as_text(column).drop_null()
    return len(values.unique()) == len(values)


def _matched_owners(link: SharedColumn, given: BagAnnotations, policy: str) -> pd.Series:
    """The owners that have a row of labels. Bags that are left without one are dealt with by the join."""
    owners, rows = link.owners, given.labels.index
    has_row = owners.isin(rows).to_numpy(np.bool_)
    sides = [
        (owners[~has_row].unique(), f"in {link.source} with no row in {given.name}"),
        (rows.difference(owners, sort=False), f"in {given.name} with no bag in {link.source}"),
    ]
    if counts := "; ".join(f"{where}: {len(ids):,} ({quoted(ids, 10)})" for ids, where in sides if len(ids)):
        found = f"The labels are joined to the bags through {owners.name!r}, which has values {counts}."
        if policy == "error" or not has_row.any():
            advice = f", or set {option('unmatched')} to 'drop' or 'keep'" * bool(has_row.any())
            raise InputError(f"{found} Mend them{advice}.")
        warn(found)
    return owners[has_row]
