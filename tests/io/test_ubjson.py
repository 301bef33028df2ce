"""Long lists are written and read by kernels, which must agree with the general routes."""

import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.random_models import random_model
from xgb_numba.io import ubjson
from xgb_numba.io.tree_arrays import ARRAYS, FIELDS, SETTINGS, TreeArrays
from xgb_numba.io.write_forest import forest_arrays

TYPED = st.builds(np.array, st.lists(st.integers(0, 9), max_size=3), st.sampled_from("Bif"))
TEXT = st.text("[$l#LS\0é", max_size=5)
LISTS = [st.lists(items, min_size=6, max_size=12) for items in (TEXT, st.integers(-1, 300))]
VALUES = st.recursive(
    st.one_of(TYPED, st.integers(-9, 9), TEXT, *LISTS),
    lambda inner: st.lists(st.dictionaries(st.sampled_from("abc"), inner), max_size=4),
)


def random_arrays(**options):
    model = random_model(**options)
    return forest_arrays(model.forest, model.schema)[0]


def objects_of(trees):
    """The list that `TreeArrays` stands for."""
    runs = {name: np.split(trees[name], trees.starts(name)[1:-1]) for name in ARRAYS}
    return [
        {"id": counts[FIELDS["id"]], "tree_param": {n: str(counts[FIELDS[n]]) for n in SETTINGS}}
        | {name: runs[name][tree] for name in ARRAYS}
        for tree, counts in enumerate(trees.counts.tolist())
    ]


def plain(value):
    if isinstance(value, TreeArrays):
        value = objects_of(value)
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    return list(map(plain, value)) if isinstance(value, list) else value


def outcome(contents):
    with contextlib.suppress(ValueError):
        return repr(plain(list(ubjson.loads(contents).values())))


def damaged(whole, start):
    for at in range(start, len(whole)):
        yield whole[:at]
        yield from (whole[:at] + bytes([byte]) + whole[at + 1 :] for byte in b"\0\1\x7f\xffUi}")


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), max_size=5))
def test_objects_of_any_layouts_round_trip(objects):
    assert plain(ubjson.loads(ubjson.dumps({"trees": objects}))) == plain({"trees": objects})


def test_trees_are_written_as_their_objects_would_be():
    trees = random_arrays(n_rounds=12, n_splits=60)
    assert ubjson.dumps({"trees": trees}) == ubjson.dumps({"trees": objects_of(trees)})


@pytest.mark.parametrize("order", [list, sorted], ids=["ours", "XGBoost's"])
def test_both_orders_of_keys_are_read_by_the_kernel(order):
    objects = [dict(order(tree.items())) for tree in objects_of(random_arrays(n_splits=60))]
    found = ubjson.loads(ubjson.dumps({"trees": objects}))["trees"]
    assert isinstance(found, TreeArrays)
    assert plain(found) == plain(objects)


def test_counts_of_any_width_and_containers_without_one():
    objects = b"{i\1a[$U#i\1\7}", b"{i\1a[$U#U\2\1\2}", b"{#i\1i\1a[$I#i\1\1\0", b"{}"
    found = ubjson.loads(b"[%b]" % b"".join(objects))
    assert [list(each.get("a", [])) for each in found] == [[7], [1, 2], [256], []]


@pytest.mark.parametrize("count", [-(2**63), -3, -1, 10**9, 2**63 - 1])
def test_a_wrong_count_in_a_tree_is_refused(count):
    contents = ubjson.dumps({"trees": random_arrays(n_splits=1)})
    with pytest.raises(ValueError, match="cut short"):
        ubjson.loads(
            contents.replace(b"l#L" + struct.pack(">q", 3), b"l#L" + struct.pack(">q", count))
        )


def test_damaged_trees_read_as_they_do_one_by_one():
    whole = ubjson.dumps({"trees": random_arrays(n_rounds=1, n_splits=2)})
    for contents in damaged(whole, whole.index(b"[")):
        assert outcome(contents) == outcome(contents.replace(b"trees", b"other"))


@pytest.mark.parametrize("items", [list(range(8)), ["", "é", "ab", "S"] * 2])
def test_damaged_lists_read_as_they_do_one_by_one(items, monkeypatch):
    files = list(damaged(ubjson.dumps({"a": items}), 1))
    found = list(map(outcome, files))
    monkeypatch.setattr(ubjson.read, "read_scalars", lambda *args: None)
    assert found == list(map(outcome, files))
