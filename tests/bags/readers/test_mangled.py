"""Whatever is done to a file, reading it gives a result or our own error."""

import contextlib

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import daskcaus as dc

from .test_text_formats import HEAD, NAMES

pytestmark = pytest.mark.timeout(120)
FILES = {
    "a.csv": 'bag,f0,f1,note,label\na,1.5,2,"x, y",1\na,2.5,3,z,1\nb,0.5,4,,0\nc,7,1,w,0\n',
    "a.arff": HEAD + 'a,"1,2\\n3,4",1,0\n{0 b,1 "5,6",3 1}\nc,\'7,8\',?,1,{2}\n',
    "a.data": "a,i,1,2,1.\na,j,3,4,0.\nb,k,5,6,0.\n",
    "a.names": NAMES,
}
PIECES = [*"\"',;:.%#?{}[]@\\|\t\n\r\0 -0é", "1e999", "nan", "@end", "@data", "class", "bag", "\udcff", ""]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 0, 1, 2, 9, 30, 999]), st.sampled_from(PIECES)),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", FILES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(edits=edits)
@example(edits=[(0.0, 999, "")])
def test_a_mangled_file_is_read_or_refused(name, write, recwarn, edits):
    text = FILES[name]
    for share, n_deleted, inserted in edits:
        at = int(share * len(text))
        text = text[:at] + inserted + text[at + n_deleted :]
    write("a.data", FILES["a.data"]), write("a.names", NAMES)
    path = write(name, text.encode(errors="surrogateescape"))
    with contextlib.suppress(dc.DaskcausError):
        bags = dc.read_bags(path)
        assert bags.n_instances > 0 and len(bags.labels) == len(bags)
    with contextlib.suppress(dc.DaskcausError):
        assert name != "a.csv" or len(dc.read_table(path)) > 0
