import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgb_numba.io import ubjson

TYPED = st.builds(np.array, st.lists(st.integers(0, 9), max_size=3), st.sampled_from("Bif"))
TEXT = st.text("[$l#LS\0é", max_size=5)
VALUES = st.recursive(
    st.one_of(TYPED, st.integers(-300, 300), TEXT),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


@settings(derandomize=True, deadline=None, max_examples=100)
@given(VALUES)
def test_any_document_round_trips(value):
    assert plain(ubjson.loads(ubjson.dumps({"a": value}))) == plain({"a": value})


def test_counts_of_any_width_and_containers_without_one():
    objects = b"{i\1a[$U#i\1\7}", b"{i\1a[$U#U\2\1\2}", b"{#i\1i\1a[$I#i\1\1\0", b"{}"
    found = ubjson.loads(b"[%b]" % b"".join(objects))
    assert [list(each.get("a", [])) for each in found] == [[7], [1, 2], [256], []]


@pytest.mark.parametrize("count", [-(2**63), -3, -1, 10**9, 2**63 - 1])
def test_a_wrong_count_is_refused(count):
    contents = ubjson.dumps({"a": np.arange(3, dtype=np.int32)})
    with pytest.raises(ValueError, match="cut short"):
        ubjson.loads(contents.replace(struct.pack(">q", 3), struct.pack(">q", count)))
