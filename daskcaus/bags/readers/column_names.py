"""Which column is what: every rule that goes by a column's name. Names are compared in folded form."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from daskcaus.tables.names import fold_name, is_named_id, name_words

_ID = r"(_?(id|name|no|number|idx|index))?"

# Tried in order: a slide's table often names the patient too, and a bag column beats any other.
BAG_IDS = [
    re.compile(rf"bags?{_ID}"),
    re.compile(rf"(slide|wsi|recording|molecule|document|doc|image|img|video|scan|clip){_ID}"),
    re.compile(rf"(sample|file|object|item|series){_ID}"),
    re.compile(rf"(patient|case|subject|participant|donor){_ID}"),
    re.compile(r"id|name"),
]
# In an atlas, a study has many donors. In radiology it is one examination, of which a patient may have many.
STUDY = re.compile(rf"study{_ID}")
NUMBERED_STUDY = re.compile(r"study_?(id|no|number|idx|index)")
ANNOTATION = re.compile(r"metadata_.+")  # CellProfiler's columns, of any type, about an image
CELL_TYPE = re.compile(r"(.*_)?(cell_?type|phenotype)(_label)?")
CLUSTER = re.compile(
    r"(.*_)?((meta)?clusters?|cell_?type|phenotype)(_label)?|leiden(_.*)?|louvain(_.*)?|phenograph"
)
MAYBE_CLASS = re.compile(r"case|subject|animal|mouse|donor")  # as in case or control, and cat or dog
GRADE = re.compile(r"(.*_)?(grade|stage|score|rating|stars|severity|level)(_.*)?")
STATUS = re.compile(r"(.*_)?(status|event)(_.*)?")  # of a follow-up
LABEL = re.compile(r"(bag_|slide_)?(labels?|class(es)?)|targets?|tags|\[.*\]")
LIST_OF_LABELS = re.compile(r"(.*_)?(labels|classes|tags|targets)|\[.*\]")
SPLIT = re.compile(r"(.*_)?(split|fold)(_?\d+)?|k=\d+|is_(train|test|val|valid)|subset|partition")
BACKGROUND = re.compile(
    r"(.*_)?id|sex|gender|age|site|cent(er|re)|hospital|batch|scanner|cohort|set|date|year"
    r"|notes?|comments?|remarks?|(file_?)?(name|path)"
)
INSTANCE_LABEL = re.compile(r"(instance|inst|patch|tile|segment|slice)_?(labels?|class)")
INSTANCE_ID = re.compile(r"(.*_)?(id|uid|uuid)|name|(instance|patch|tile|segment|conformation)(_?(id|name))?")
COORDINATES = ("coords", "coordinates")
FILE_SUFFIX = r"\.[A-Za-z]\w{1,4}$"
_NUMBERED = re.compile(r"(\D*)\d+")

# The patterns below are matched against `_words`.
_PERSON = r"patient|donor|participant|subject|subj|case|individual|indiv|person|respondent|animal|mouse"
_PATIENT = re.compile(
    rf"(metadata_)?({_PERSON})|(.+_)?({_PERSON})(_submitter|_study)?_?"
    r"(id|uid|uuid|identifier|name|no|nr|num|number|idx|index|code|barcode|key)|(p|pt|pat|usubj)_?id|mrn"
)
_LENGTH = r"[uμnmc]?m|microns?|deg|degrees"
_DURATION = r"[mnuμ]?s|secs?|seconds|mins?|minutes|h|hours|utc"
_THING = (
    r"instance|object|obj|cell|nucleus|event|track|spot|particle|patch|tile|segment|sentence|token|row|record"
    r"|image|frame|slice|page|line|fov|field|roi|serial|sequence|seq|trial|acquisition|file"
)
_PLACE = r"location|loc|cent(er|re|roid)s?|coord(inate)?s?|pos(ition)?|bounding_?box|bbox"
_FRAME = (
    rf"{_THING}|px|pxl|pix|pixels?|global|local|spatial|stage|slide|array|grid|box|min|max|start|end|in"
    r"|within|fullres"
)
_POSITION = re.compile(
    # CellProfiler's Location_Center_X, QuPath's Centroid X µm, Xenium's x_centroid, scikit-image's bbox-0
    rf"(.+_)?({_PLACE})((_.+)?_[xyzt](_.+)?|_row|_col|[xyz])|(.+_)?[xyz]_?({_PLACE})(_\D.*)?"
    r"|(.+_)?(centroid(_weighted|_local)*|bbox|coords?)_?[0-5]|coord(inate)?s|(tile|patch|pos)_?[xyz01]"
    r"|spatial_?[0-3]"
    # CosMx's x_global_px, HALO's XMin, Visium's pxl_row_in_fullres
    rf"|(({_FRAME})_)+([xyz]|row|col|column)(_({_FRAME}|{_LENGTH}))*"
    rf"|([xyz]|row|col)(_({_FRAME}|{_LENGTH}))+|z_?(level|plane|stack|index)"
    r"|[xyz](min|max)|image(row|col)|(.+_)?(latitude|longitude)(_deg(rees)?)?"
)
_CLOCK = re.compile(
    r"((start|end|begin|stop|onset|offset|event|frame|clock|wall|unix|epoch|acquisition|acq|absolute|abs|gps"
    rf"|hdr|date)_?)?(time(_?(point|step))?|date)(_(start|end|lsw|msw))?(_({_DURATION}))?"
    rf"|(.+_)?time_?stamp(_.+)?|(t|start|end|begin|stop|onset)_({_DURATION})|t_(start|end)|\w+ed_at|hdr_t"
    # How long a cell took to pass a mass cytometer's detector, which no stain decides.
    r"|event_length"
)
_SERIAL = re.compile(
    rf"(.+_)?(id|uid|uuid)|(.+_)?({_THING})_?(number|num|no|nr|index|idx|id)|.+_closest_object_number_.+"
    r"|index|idx|level_0|nr|s[lr]?_no|serial|frame|slice|fov|roi|core|section|region|codeword_index"
    # CellProfiler's bookkeeping
    r"|metadata_.+|group_(index|number)|execution_time_\d.*|track_objects_(label|parent_\w+_number)(_\d+)?"
    r"|(.+_)?parent_.*(nucle[a-z]+|cells?|cytoplasm|objects?)(_?\d+)?"
)
# With one of these, a name is of something that was measured along an axis, or from a place.
_QUANTITY = re.compile(
    r"(^|_)(velocity|vel|speed|accel(eration)?|displacement|shift|delta|diff|dist(ance)?|size|width|height"
    r"|std|sd|var(iance)?|err(or)?|spectral|freq(uency)?|per)(_|$)"
)
# Alone, one of these may be anything. Together they are axes, or the two ends of a stretch.
_AXES = [("x", "y"), ("row", "col"), ("row", "column"), ("left", "top"), ("lat", "lon"), ("lat", "lng")]
_AXES += [("lat", "long"), ("start", "end"), ("start", "stop"), ("begin", "end"), ("onset", "offset")]
_AXES += [("cx", "cy"), ("xm", "ym"), ("bx", "by"), ("feret_x", "feret_y"), ("x_x", "y_y")]  # ImageJ, CODEX
_CORNERS = [("x0", "y0"), ("x1", "y1"), ("x2", "y2")]
_FURTHER_AXES = ("z", "t", "z_z")
# Beside its mean or spread, the least and the greatest along an axis are of a signal, and no box's edges.
_AXIS_MOMENT = re.compile(r"[xyz]_?(mean|avg|std|sd)|(mean|avg|std|sd)_[xyz]")
_AXIS_EXTREME = re.compile(r"[xyz]_?(min|max)|(min|max)_[xyz]")
# These are measurements, unless they stand beside an embedding or rise within each bag.
_MAYBE_POSITION = re.compile(r"[xyz]|row|col|column|left|top|page|line|position|start|end")
_MAYBE_CLOCK = re.compile(
    rf"(elapsed(_time)?|time_.+|t|ts|(day|hour|minute|second|sec)s?|step|order|cycle|trial)(_({_DURATION}))?"
)
_WHEN = re.compile(
    r"time|date|stamp|epoch|unix|utc|clock|(^|_)(when|ts|created|updated|logged|recorded|sent|seen)(_|$)"
)
# What cytometers and their software record beside clocks and serial numbers.
_BOOKKEEPING = re.compile(
    r"time_?\(.*\)|cell_?length|hdr_(ce|se|v)|bead_?dist|bc_separation_dist|mahalanobis_dist"
)
# The fit of a Gaussian to a mass cytometer's pulse. In flow, Width alone measures the cell.
_GAUSSIAN = {"center", "offset", "width", "residual", "amplitude"}


def is_no_measurement(name: str) -> bool:
    """Whether a column's name alone says that it holds a position, a clock or a serial number."""
    words = _words(name)
    is_named_so = any(pattern.fullmatch(words) for pattern in (_POSITION, _CLOCK, _SERIAL))
    return is_named_so and not _QUANTITY.search(words)


def no_measurements(names: Sequence[str], rising: Collection[str] = ()) -> list[str]:
    """The same for the columns of numbers in one table. Those in `rising` go up within each bag."""
    words = {name: _words(name) for name in names}
    present = set(words.values())
    pairs = _AXES if "x3" in present else _AXES + _CORNERS
    axes = {axis for pair in pairs if present.issuperset(pair) for axis in pair}
    if "bz" in present:  # a magnetic field, and not ImageJ's box
        axes -= {"bx", "by"}
    if axes & {"x", "x_x"}:
        axes.update(_FURTHER_AXES)
    has_moments = any(map(_AXIS_MOMENT.fullmatch, present))
    has_embedding = bool(numbered_family(names, names))
    return [
        name
        for name, word in words.items()
        if word in axes
        or (is_no_measurement(name) and not (has_moments and _AXIS_EXTREME.fullmatch(word)))
        or (_MAYBE_POSITION.fullmatch(word) and (has_embedding or name in rising))
        or (_MAYBE_CLOCK.fullmatch(word) and name in rising)
    ]


def may_be_clock(name: str) -> bool:
    """Whether large numbers under this name are more likely Unix times than measurements."""
    words = _words(name)
    return bool(_MAYBE_CLOCK.fullmatch(words) or _WHEN.search(words))


def of_acquisition(names: Collection[str]) -> set[str]:
    """Those of an FCS file's names of channels and markers that describe the run, and not the cell."""
    gaussian = _GAUSSIAN.intersection(map(fold_name, names))
    return {
        name
        for name in names
        if is_no_measurement(name)
        or named(_BOOKKEEPING, name)
        or (len(gaussian) > 1 and fold_name(name) in gaussian)
    }


def spatial(names: Sequence[str]) -> list[str]:
    """Those that place a point. Where a table has nothing else, the points are what was measured."""
    axes = {"z", "z_z", *(axis for pair in _AXES + _CORNERS for axis in pair)}
    return [name for name in names if _words(name) in axes or _POSITION.fullmatch(_words(name))]


def numbered_family(columns: Sequence[str], numbers: Collection[str]) -> list[str]:
    """Columns such as f0, f1, f2, all of which are features if most hold numbers."""
    stems = {column: found[1] for column in columns if (found := _NUMBERED.fullmatch(fold_name(column)))}
    sizes = Counter(stems.values())
    numeric = Counter(stems[column] for column in numbers if column in stems)
    return [column for column, stem in stems.items() if 1 < sizes[stem] <= 2 * numeric[stem]]


def is_patient(name: str) -> bool:
    """Whether a column says whose a bag is."""
    return _PATIENT.fullmatch(_words(name)) is not None


def may_name_bags(name: str) -> bool:
    return any(named(pattern, name) for pattern in (*BAG_IDS, STUDY)) or is_patient(name)


def is_id(name: str) -> bool:
    """Whether a column's values are names, even if they are spelled in digits."""
    return is_named_id(name) or named(INSTANCE_ID, _words(name)) or is_patient(name)


def _words(name: str) -> str:
    """``CenterX (µm)`` as ``center_x_μm``."""
    return name_words(name.replace("#", " number"))


def named(pattern: re.Pattern[str], name: object) -> bool:
    return pattern.fullmatch(fold_name(name)) is not None
