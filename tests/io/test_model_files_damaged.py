"""A damaged file gets a ValueError, or else gives a model that is safe to walk."""

import json
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.io.test_model_files import assert_same, both_encodings, with_nodes
from tests.io.test_model_files_of_xgboost import stored
from tests.random_models import random_model
from xgb_numba.io import decode, encode, json_text, load, own_attributes
from xgb_numba.io.fields import MAX_BYTES
from xgb_numba.io.pickles import pickled_state, unpickled_model
from xgb_numba.model.nodes import LEAF

pytestmark = pytest.mark.filterwarnings("ignore:XGBoost before 3.4")

OURS = {encoding: bytes(encode(random_model(n_splits=3), encoding)) for encoding in ("json", "ubj")}
SOURCES = [("3.4.1", name) for name in ("labels", "pruned", "vector", "dart", "quantiles")]
SOURCES += [("1.7.6", name) for name in ("codes", "parallel", "dart")]
FILES = {
    encoding: [data, *(stored(version, f"{name}.{encoding}") for version, name in SOURCES)]
    for encoding, data in OURS.items()
}
NUMBERS = [-2, -1, 0, 1, 2, 3, 64, 2**20, 2**31 - 1, 2**31, 2**63 - 1, 10**400, 0.5, 1e300, np.nan]
OTHERS = [None, True, "", "0", "2", "-1", "c", "[]", "9" * 30, [], [[]], [0], ["a"], {}, {"a": 1}]
DELETE = object()

fuzz = settings(derandomize=True, deadline=None, max_examples=300)


def assert_refused_or_sound(data, read=decode):
    try:
        model = read(data)
    except ValueError as error:
        # Not an accident inside NumPy, but a message of ours.
        assert "model" in str(error)  # noqa: PT017
        return
    forest, schema = model.forest, model.schema
    assert sum(len(forest.round(index)) for index in range(forest.n_rounds)) == forest.n_trees
    assert set(forest.outputs) <= set(range(model.n_outputs))
    for nodes, sets in map(forest.tree, range(forest.n_trees)):
        reached = [0]
        for index in reached:
            node = nodes[index]
            assert np.isfinite(node["value"])
            if node["feature"] != LEAF:
                assert 0 <= node["feature"] < schema.n_features
                assert node["left"] > index
                reached += [node["left"], node["left"] + 1]
            if node["set_words"]:
                assert schema.kinds[node["feature"]] == "category"
                assert 0 <= node["set_start"] < node["set_start"] + node["set_words"] <= len(sets)
        assert sorted(reached) == list(range(len(nodes)))


def places(value):
    """Every (container, key) in a document, with at most four items of each list."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, key
            yield from places(value[key])


def mutate(document, data):
    choices = list(places(document))
    container, key = choices[data.draw(st.randoms(use_true_random=True)).randrange(len(choices))]
    value = data.draw(st.sampled_from([*NUMBERS, *OTHERS, DELETE]))
    if value is DELETE:
        del container[key]
    else:
        container[key] = value
    return json.dumps(document).encode()


def overwrite(contents, data):
    position = data.draw(st.randoms(use_true_random=True)).randrange(len(contents))
    patch = data.draw(st.binary(min_size=1, max_size=4))
    return contents[:position] + patch + contents[position + len(patch) :]


@fuzz
@given(st.sampled_from(FILES["json"]), st.data())
def test_any_changed_value(contents, data):
    assert_refused_or_sound(mutate(json.loads(contents), data))


@fuzz
@given(st.sampled_from(FILES["ubj"] + FILES["json"][:2]), st.data())
def test_any_changed_bytes(contents, data):
    assert_refused_or_sound(overwrite(contents, data))


@fuzz
@given(st.booleans(), st.data())
def test_any_change_to_our_attributes_under_a_matching_digest(in_header, data):
    document = json.loads(OURS["json"])
    _, header, trees, of_trees, _ = own_attributes.read_own_attributes(
        document["learner"]["attributes"]
    )
    if in_header:
        header = mutate(json.loads(header), data)
    else:
        trees = overwrite(trees, data)
    own_attributes.add_own_attributes(document, header, trees, of_trees)
    assert_refused_or_sound(json_text.dumps(document))


@both_encodings
@pytest.mark.filterwarnings("error")
def test_no_flipped_bit_changes_the_model_silently(encoding):
    model = replace(random_model(n_splits=3), attributes={"best_iteration": "1"})
    contents, rng, n_loaded = encode(model, encoding), np.random.default_rng(0), 0
    for position, bit in rng.integers([len(contents), 8], size=(700, 2)).tolist():
        damaged = contents.copy()
        damaged[position] ^= 1 << bit
        try:
            found = decode(damaged)
        except ValueError:
            continue
        assert_same(found, model)
        n_loaded += 1
    # In JSON, a change to a number's last digit may leave the same float32.
    assert n_loaded <= (10 if encoding == "json" else 0)


def test_a_number_in_place_of_each_field():
    document = json.loads(stored("1.7.6", "dart.json"))
    for container, key in list(places(document)):
        original, container[key] = container[key], -2
        assert_refused_or_sound(json.dumps(document).encode())
        container[key] = original


@both_encodings
def test_a_truncated_or_extended_file(encoding):
    contents = OURS[encoding]
    for size in range(0, len(contents), 17):
        with pytest.raises(ValueError, match="model file"):
            decode(contents[:size])
    with pytest.raises(ValueError, match="model file"):
        decode(contents + b"{}")


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("feature", 4, "feature that the model lacks"),
        ("feature", -2, "feature that the model lacks"),
        ("left", 0, "before its parent"),
        ("left", 14, "outside its tree"),
        ("left", 3, "no parent, or several"),
        ("value", np.inf, "not finite"),
        ("threshold", np.nan, "threshold is NaN"),
        ("set_words", -1, "set lies outside"),
    ],
)
def test_an_unsound_root(field, value, reason):
    model = random_model()
    values = model.forest.nodes[field].copy()
    values[0] = value
    unsound = with_nodes(model, **{field: values})
    with pytest.raises(ValueError, match=reason):
        unpickled_model(pickled_state(unsound))
    with pytest.raises(ValueError, match=reason):
        encode(unsound, "ubj")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (own_attributes.VERSION, "4", "format version 4.*Upgrade"),
        (own_attributes.VERSION, "1", "damaged"),
        (own_attributes.TREES, "AA?A", "damaged"),
        (own_attributes.TREES, "AAAA", "damaged"),
        (own_attributes.HEADER, "é", "damaged"),
    ],
)
def test_our_attributes_from_the_future_or_damaged(name, text, reason):
    document = json.loads(OURS["json"])
    document["learner"]["attributes"][name] = text
    with pytest.raises(ValueError, match=reason):
        decode(json.dumps(document).encode())


def with_count(name):
    count = f'"{name}":"'.encode()
    return stored("1.7.6", "codes.json").replace(count, count + b"99999999")


HUGE = b"L" + struct.pack(">q", 10**9)


@pytest.mark.parametrize(
    "contents",
    [
        *(b"{i\1a" + value + HUGE for value in (b"[#", b"[$Z#", b"[$d#", b"{#", b"S")),
        *map(with_count, ["num_trees", "num_nodes", "num_feature", "size_leaf_vector"]),
        with_count("num_target").replace(b"99999999", b"999999"),
        b"{i\1a" + b"[" * 100_000,
        b'{"a":' + b"[" * 100_000,
    ],
    ids=lambda contents: f"{len(contents)} bytes",
)
def test_huge_counts_and_deep_nesting_are_refused_in_little_memory(contents):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="Invalid model file"):
            decode(contents)
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "large.ubj").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than"):
        load(tmp_path / "large.ubj")


@pytest.mark.parametrize("start", [b"binf", struct.pack("<f", 0.5)])
def test_the_legacy_binary_format_is_refused_by_name(start):
    with pytest.raises(ValueError, match="legacy binary"):
        decode(start + bytes(200))
