"""`read_bags`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from daskcaus.errors import InputError
from daskcaus.storage import PathLike, check_writable
from daskcaus.tables.names import option, warn

from ..collection import Bags, open_bags, view_of
from ..summary import as_block, column_roles
from .appending import appended, read_like_store
from .assemble import Assembly
from .checks import reading_warnings
from .formats.detect import folders_of, in_source_folder, is_store, open_reader
from .labels.joining import LabelJoin
from .settings import NO_GROUPS, ReadSettings


def read_bags(
    source: Any,
    labels: Any = None,
    *,
    id_column: str | Sequence[str] | None = None,
    label_columns: str | Sequence[str] | None = None,
    positive: Any = None,
    groups: str | None = None,
    feature_columns: str | Sequence[str | int] | None = None,
    drop_columns: str | int | Sequence[str | int] | None = None,
    instance_labels: PathLike | None = None,
    unmatched: Literal["error", "drop", "keep"] = "error",
    store: PathLike | None = None,
    overwrite: bool = False,
    instances_in: Literal["rows", "columns"] | None = None,
    labels_in: Literal["rows", "columns"] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    label_id_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    label_header_row: int | None = None,
    label_sheet: str | None = None,
    missing_values: Any = None,
    variable: str | None = None,
    metadata: Any = None,
    features: str | None = None,
    cofactor: float | None = None,
    compensate: bool = True,
    missing_codes: Literal["error", "drop", "keep"] = "error",
    counts: bool = False,
    weights: str | None = None,
    position_columns: str | Sequence[str] | None = None,
    positions_within: str | Sequence[str] | None = None,
    image_column: str | None = None,
    append: bool = False,
) -> Bags:
    """Read bags from the files that you already have.

    Most files need only `source` and `labels`. Where one is ambiguous, an error or a warning names the
    setting that decides. What each column became is logged to ``daskcaus`` at the level INFO.

    Parameters
    ----------
    source : path, s3:// address, pandas or Dask DataFrame, or AnnData
        A table with a row per instance (CSV, TSV, Parquet, Excel, Stata, SPSS, SAS); a folder with a table,
        or an FCS, ``.h5`` or ``.npy`` file, per bag (CLAM, TRIDENT, torchmil); AnnData or MuData as
        ``.h5ad``, ``.h5mu`` or Zarr (with the ``anndata`` extra); an ARFF, MATLAB or C4.5 file; or a store.
        In a zip or tar archive of several files, name one as ``archive.zip/instances.csv``.
    labels : path, DataFrame, Series or dict, optional
        A table with a row per bag, joined by id; a Mulan XML file; or a folder of ``.npy`` labels.
        Without it, the labels are those in `source`, if it has any. A table with a row per patient is
        joined through a column that it shares with `source` or `metadata`, which becomes the `groups`.
        A relative path that leads nowhere is looked for in the folder `source`.
    id_column : str or list of str, optional
        The column that names each row's bag. For a folder, that of the label table. Several, such as a
        plate and a well, make ids such as ``P1_A01``.
    label_columns : str or list of str, optional
        The columns that are labels: 0/1, -1/+1, yes/no, a class, or a list of names. The others become
        `Bags.metadata`. Here and below, a name may be a pattern such as ``"f*"``.
    positive : str or list of str, optional
        The class or classes that count as 1, which makes a column of classes one label.
    groups : str, optional
        The column, such as a patient's id, within which bags are not independent. By default, a column
        of patients or donors, if any has several bags. "none" makes the bags independent.
    feature_columns, drop_columns : list of str or int, optional
        The only columns to take as features, and columns to leave out. Features with no names go by
        position, from 0; -1 is the last. Positions, times and serial numbers are features only if named here.
    instance_labels : str, optional
        The column, or the folder of ``.npy`` files, with each instance's label.
    unmatched : {"error", "drop", "keep"}
        What to do about bags with no row of labels and rows with no bag: refuse, leave them out, or keep
        them with unknown labels and as empty bags.
    store : path or s3:// address, optional
        Write the bags there as they are read, all or nothing. Otherwise they are held in memory or,
        past 256 MB, in a temporary store that lasts as long as they do.
    overwrite : bool
        Whether to replace a collection that is already at `store`.
    instances_in, labels_in : {"rows", "columns"}, optional
        How a MATLAB file's matrices lie, where their sizes don't show it.
    separator, decimal, encoding, header_row, sheet
        As in `read_table`. `decimal` and `encoding` hold for the label table too.
    label_id_column, label_separator, label_header_row, label_sheet
        The same settings for the label table.
    missing_values : value or list of values, optional
        Further codes, such as ``-999``, for a label that is unknown or metadata that is missing.
    variable : str, optional
        Which variable or struct of a MATLAB file has the bags, where several could.
    metadata : path or DataFrame, optional
        A table with a row per bag, such as each slide's patient and scanner. It becomes `Bags.metadata`.
    features : str, optional
        The matrix of an AnnData: "X" by default, "raw", or the key of a layer or of ``obsm``. For MuData,
        a modality comes first: "rna" or "rna/X_pca". "none" reads an AnnData or a table with no features,
        and keeps its other columns with each instance.
    cofactor : float, optional
        Replace each feature ``x`` by ``asinh(x / cofactor)``: usually 5 for mass cytometry and 150 for flow.
        The bags and any model of them remember it, and the model applies it to bags that are read without.
    compensate : bool
        Whether to apply an FCS file's spillover matrix. Pass False if its values are compensated already.
    missing_codes : {"error", "drop", "keep"}
        What to do about a code for "missing" among the features, such as -999 or one of `missing_values`:
        refuse, leave those instances out, or take it as a measurement.
    counts : bool
        Whether the table has a row per bag and a column of counts for each kind, such as a cell type. Those
        are `feature_columns`, or else all that hold numbers. A fit then needs no ``kinds``.
    weights : str, optional
        A per-instance column of whole numbers, such as a clone's size: how many instances its row stands for.
    position_columns : str or list of str, optional
        Each instance's x, y and any z, in one unit; or one column of vectors, or a key of ``obsm``. By
        default they are known by their names.
    positions_within : str or list of str, optional
        The columns that say which of its bag's images an instance lies in, or "none" if a bag is one image.
    image_column : str, optional
        The column with the path of each instance's picture, which the report and ``plot.exemplars`` then
        show. Relative paths start from the table's folder or, for a DataFrame, the working folder.
    append : bool
        Whether to add the bags to those already in `store`, all or nothing, without rewriting those. They
        need new ids, and the store's features and labels. `source` may then be a `Bags` too.

    Returns
    -------
    Bags
        In order of first appearance, with ids as text.

    Examples
    --------
    >>> import pandas as pd
    >>> import daskcaus as dc
    >>> cells = pd.DataFrame({"sample": ["a", "a", "b"], "CD3": [0.1, 2.3, 0.4], "CD20": [3.1, 0.2, 0.5]})
    >>> samples = pd.DataFrame({"sample": ["b", "a"], "relapse": ["no", "yes"]})
    >>> bags = dc.read_bags(cells, labels=samples)
    >>> bags.sizes.tolist(), bags.labels["relapse"].tolist()
    ([2, 1], [1, 0])
    """
    labels = in_source_folder(labels, source)
    metadata = in_source_folder(metadata, source)
    settings = ReadSettings.of(**locals())
    if append:
        if store is None or overwrite:
            raise InputError(
                f"{option('append')} needs store=, a store to add to, and no {option('overwrite')}."
            )
        if not isinstance(source, Bags):
            source = read_like_store(partial(_read, source), settings, store)
        return appended(store, source)
    if store is not None:
        check_writable(store, overwrite, kind="bags")
    return _read(source, settings, store, overwrite)


def _read(
    source: Any, settings: ReadSettings, store: PathLike | None = None, overwrite: bool = False
) -> Bags:
    has_tables = settings.labels is not None or settings.metadata is not None  # A DataFrame has no ==.
    if not has_tables and store is None and settings == ReadSettings() and is_store(source):
        return open_bags(source)

    reader, label_table = open_reader(source, settings)
    if settings.image_column:
        reader.column_parts = {**reader.column_parts, "image_folders": folders_of(source)}
    if settings.groups is None and reader.is_independent:
        settings = replace(settings, groups=NO_GROUPS)
    bags = Assembly(reader, LabelJoin(reader, label_table, settings), settings).build(store, overwrite)
    logging.getLogger("daskcaus").info("%s", as_block(reader.name, column_roles(view_of(bags))))
    for message in reading_warnings(bags):
        warn(message)
    return bags
