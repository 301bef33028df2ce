"""Objects that repeat one another's keys are written and read by shorter routes."""

import contextlib
import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgb_numba.booster.files import json_text, ubjson
from xgb_numba.booster.files.fields import Rows, Runs, get_runs

ARRAYS = st.builds(np.array, st.lists(st.integers(0, 9), max_size=3), st.sampled_from("Bif"))
VALUES = st.recursive(
    ARRAYS | st.integers(-9, 9) | st.text("[$l#L", max_size=5),
    lambda inner: st.lists(st.dictionaries(st.sampled_from("abc"), inner), max_size=4),
)


def plain(value):
    if isinstance(value, Rows):
        value = value.objects()
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), max_size=5))
def test_objects_of_any_layouts_round_trip(objects):
    assert plain(ubjson.loads(ubjson.dumps({"trees": objects}))) == plain({"trees": objects})


def test_rows_are_written_as_their_objects_would_be():
    values = np.array([1.5, 2, np.inf], np.float32)
    columns = {"a": Runs(values, np.array([0, 1, 3])), "b": Rows(2, {"c": "all", "d": [4, "x"]})}
    objects = [
        {"a": values[:1], "b": {"c": "all", "d": 4}},
        {"a": values[1:], "b": {"c": "all", "d": "x"}},
    ]
    assert ubjson.dumps({"trees": Rows(2, columns)}) == ubjson.dumps({"trees": objects})
    found = json.loads(json_text.dumps({"trees": Rows(2, columns)}))
    assert found == {"trees": [each | {"a": each["a"].tolist()} for each in objects]}


def test_arrays_of_different_types_and_count_widths_are_joined():
    objects = b"{i\1a[$U#i\1\7}", b"{i\1a[$U#U\2\1\2}", b"{#i\1i\1a[$I#i\1\1\0", b"{}"
    runs = get_runs(ubjson.loads(b"[%b]" % b"".join(objects)), "a", np.int32)
    assert (runs.values.tolist(), runs.starts.tolist()) == ([7, 1, 2, 256], [0, 1, 3, 4, 4])


@pytest.mark.parametrize("count", [-(2**63), -3, -1, 3, 10**9, 2**63 - 1])
def test_a_wrong_count_in_a_repeated_object_is_refused(count):
    contents = ubjson.dumps({"trees": [{"a": np.ones(size, np.int32)} for size in (5, 2)]})
    with pytest.raises(ValueError, match="cut short"):
        ubjson.loads(
            contents.replace(b"l#L" + struct.pack(">q", 2), b"l#L" + struct.pack(">q", count))
        )


def test_damaged_rows_read_as_they_do_one_by_one():
    objects = [{"id": n, "a": np.ones(n, np.int16), "b": {"c": "x" * n}} for n in (1, 0, 2)]
    whole = ubjson.dumps({"trees": objects})
    assert isinstance(ubjson.loads(whole)["trees"], Rows)

    def outcome(contents):
        with contextlib.suppress(ValueError):
            return repr(plain(list(ubjson.loads(contents).values())))

    for at in range(whole.index(b"["), len(whole)):
        patched = (whole[:at] + bytes([byte]) + whole[at + 1 :] for byte in b"\0\1\x7f\xffUi}")
        for contents in (whole[:at], *patched):
            assert outcome(contents) == outcome(contents.replace(b"trees", b"other"))
