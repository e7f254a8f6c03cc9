"""The names that people give to columns and classes. All are compared in folded form."""

import re

from daskcaus.tables.names import fold_name

_ID = r"(_?(id|name|no|number|idx|index))?"

# Tried in order: a slide's table often names the patient too, and a bag column beats any other.
BAG_IDS = [
    re.compile(rf"bags?{_ID}"),
    re.compile(rf"(slide|wsi|recording|molecule|document|doc|image|img|video|scan|study|clip){_ID}"),
    re.compile(rf"(sample|file|object|item|series){_ID}"),
    re.compile(rf"(patient|case|subject|participant|donor){_ID}"),
    re.compile(r"id|name"),
]
PATIENT = re.compile(rf"(patient|subject|participant|donor|case|individual){_ID}|(person|pat)_?id|pid|mrn")
LABEL = re.compile(r"(bag_|slide_)?(labels?|class(es)?)|targets?|tags|\[.*\]")
LIST_OF_LABELS = re.compile(r"(.*_)?(labels|classes|tags|targets)|\[.*\]")
SPLIT = re.compile(r"(.*_)?(split|fold)(_?\d+)?|k=\d+|is_(train|test|val|valid)|subset|partition")
BACKGROUND = re.compile(
    r"(.*_)?id|sex|gender|age|site|cent(er|re)|hospital|batch|scanner|cohort|set|date|year"
    r"|notes?|comments?|remarks?|(file_?)?(name|path)"
)
INSTANCE_LABEL = re.compile(r"(instance|inst|patch|tile|segment|slice)_?(labels?|class)")
INSTANCE_ID = re.compile(r"(.*_)?(id|uid|uuid)|name|(instance|patch|tile|segment|conformation)(_?(id|name))?")
POSITION = re.compile(
    r"(coords?|pos|tile|patch)_?[xyz01]|[xyz]_?(coord|pos)|coords|coordinates|index|level_0"
    r"|(instance|patch|tile|segment|row)_?(index|idx|no|number)"
)
# These are features in a table of measurements, and positions beside an embedding.
MAYBE_POSITION = re.compile(
    r"[xyz]|row|col|column|left|top|page|line|position|frame|time|timestamp|(start|end)(_?(time|s|sec|ms))?"
)
# Matched anywhere in a name whose words are parted by underscores. They draw a warning, and stay features.
NO_MEASUREMENT = re.compile(
    r"(^|_)(location|cent(er|re|roid)|coord(inate)?s?|pos(ition)?|bounding_box|bbox)(_.+)?_[xyz0-3](_|$)"
    r"|(^|_)[xyz]_(location|cent(er|re|roid)|coord(inate)?|pos(ition)?)(_|$)|^(lat|lon|lng|latitude|longitude)$"
    r"|^(time|frame|date)(_?(stamp|point|s|ms|sec|idx|index))?$|timestamp|(^|_)(unix|epoch)_time"
    r"|^(metadata|parent|serial)(_|$)|(^|_)(object|image|cell|event|track|row|serial)_(number|no|num|id|index)$"
)
FILE_SUFFIX = r"\.[A-Za-z]\w{1,4}$"
NUMBERED = re.compile(r"(\D*)\d+")

YES = {"1", "yes", "y", "true", "t", "positive", "pos", "present", "ja", "oui", "wahr", "vrai"}
NO = {"0", "-1", "no", "n", "false", "f", "negative", "neg", "absent", "nein", "non", "falsch", "faux"}
UNKNOWN = {"unknown", "unlabelled", "unlabeled"}
NEGATIVE_CLASS = re.compile(
    r"(.*_)?(normal|healthy|control|benign|negative|neg|background|wild_?type|wt|none|other)(_.*)?|(no|not)_.+|non.+"
)


def named(pattern: re.Pattern[str], name: object) -> bool:
    return pattern.fullmatch(fold_name(name)) is not None
