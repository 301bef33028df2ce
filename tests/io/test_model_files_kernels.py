"""The kernels of model files, each against a slow and obvious twin."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.io.test_model_files import with_nodes
from tests.io.test_model_files_of_xgboost import ARCHIVES, stored
from tests.io.test_ubjson import objects_of, random_arrays
from tests.random_models import random_model
from xgb_numba.io import encode, json_text, load, ubjson
from xgb_numba.io.patch import write_patch
from xgb_numba.io.stated import stated_nodes
from xgb_numba.io.thresholds import flip_points
from xgb_numba.io.tree_arrays import ARRAYS, TreeArrays
from xgb_numba.io.write_forest import forest_arrays
from xgb_numba.model.nodes import LEAF, NODE

often = settings(derandomize=True, deadline=None, max_examples=300)


def as_json(objects):
    document = {"a": 1, "trees": objects}
    return json.dumps(document, default=np.ndarray.tolist, separators=(",", ":")).encode()


def typed(trees):
    """Of trees as either route reads them, with each array as its bytes."""
    if isinstance(trees, TreeArrays):
        trees = objects_of(trees)
    return [
        tree | {name: np.array(tree[name], dtype).tobytes() for name, dtype in ARRAYS.items()}
        for tree in trees
    ]


def assert_read_as_python_reads(text):
    """Returns whether the kernel took the trees."""
    try:
        trees = json_text.loads(text).get("trees")
    except ValueError:
        with pytest.raises(json.JSONDecodeError):
            json.loads(text)
        return False
    if isinstance(trees, TreeArrays):
        assert typed(trees) == typed(json.loads(text)["trees"])
    return isinstance(trees, TreeArrays)


def test_a_stored_file_is_written_again_byte_for_byte():
    path = Path(__file__).parent.with_name("models") / "format-2.ubj"
    assert encode(load(path), "ubj", warn=False) == path.read_bytes()


@pytest.mark.parametrize("version", [path.stem.removeprefix("xgboost-") for path in ARCHIVES])
def test_the_trees_of_each_xgboost_take_the_quick_route(version):
    for suffix, loads in (("json", json_text.loads), ("ubj", ubjson.loads)):
        booster = loads(stored(version, f"codes.{suffix}"))["learner"]["gradient_booster"]
        assert isinstance(booster["model"]["trees"], TreeArrays)


def test_json_trees_are_written_as_their_objects_would_be():
    trees = random_arrays(n_rounds=12, n_splits=60)
    assert np.isinf(trees["split_conditions"]).any()
    assert typed(json.loads(json_text.dumps({"trees": trees}))["trees"]) == typed(trees)


def test_float32_values_of_every_size_are_read_from_json():
    trees = random_arrays(n_rounds=20, n_splits=200)
    bits = np.random.default_rng(0).integers(0x0800_0000, 0x7F80_0000, len(trees["base_weights"]))
    trees["base_weights"][:] = bits.astype(np.uint32).view(np.float32)
    found = json_text.loads(json_text.dumps({"a": 1, "trees": trees}))["trees"]
    assert isinstance(found, TreeArrays)
    assert typed(found) == typed(trees)


def test_json_with_spaces_and_the_digits_of_float64_takes_the_quick_route():
    text = as_json(objects_of(random_arrays(n_splits=60))).replace(b",0.", b", 0.")
    assert assert_read_as_python_reads(text)


STUMP = as_json(objects_of(random_arrays(n_rounds=1, n_splits=0)))
NUMBERS = st.from_regex(r"-?[0-9]{1,19}(\.[0-9]{0,19})?([eE][-+]?[0-9]{0,2})?", fullmatch=True)


@often
@given(NUMBERS.filter(lambda number: number != "-0") | st.text("-+.eE01, ", max_size=5))
@example("33554450")  # midway between two float32 values
@example("7.038531e-26")
@example("3.4028236e38")
@example("1e-9223372036854775808")
@example("2147483648")
@example("256")
@example("-Infinity")
@example("NaN")
@example("-NaN")
def test_any_number_in_any_array(number):
    for name in ("sum_hessian", "split_indices", "default_left"):
        start = STUMP.index(f'"{name}":['.encode()) + len(name) + 4
        assert_read_as_python_reads(
            STUMP[:start] + number.encode() + STUMP[STUMP.index(b"]", start) :]
        )


def test_damaged_json_trees_are_read_as_python_reads_them():
    whole = as_json(objects_of(random_arrays(n_rounds=2, n_splits=1)))
    for at in range(len(whole)):
        assert not assert_read_as_python_reads(whole[:at])
        for byte in b'1,]}"-e':
            assert_read_as_python_reads(whole[:at] + bytes([byte]) + whole[at + 1 :])


def test_the_stated_nodes_are_the_arrays():
    trees = random_arrays(n_splits=30)
    is_leaf, conditions = trees["left_children"] == -1, trees["split_conditions"]
    nodes = np.zeros(len(is_leaf), NODE)
    nodes["feature"] = np.where(is_leaf, LEAF, trees["split_indices"])
    nodes["threshold"] = nodes["threshold32"] = np.where(is_leaf, 0, conditions)
    nodes["value"] = np.where(is_leaf, conditions, 0)
    nodes["left"], nodes["default_left"] = trees["left_children"], trees["default_left"]
    nodes["weight"], nodes["gain"] = trees["base_weights"], trees["loss_changes"]
    nodes["cover"] = trees["sum_hessian"]
    assert stated_nodes(trees).tobytes() == nodes.tobytes()


@pytest.mark.parametrize("n_rounds", range(5))
@pytest.mark.parametrize("fields", [{}, {"cover": 3, "gain": np.nan, "threshold32": np.nan}])
def test_a_patch_has_the_words_that_differ(n_rounds, fields):
    model = with_nodes(random_model(n_rounds=n_rounds, n_splits=30), **fields)
    forest, (trees, _) = model.forest, forest_arrays(model.forest, model.schema)
    words = forest.nodes.view("<u4").reshape(-1, 18)
    differs = words != stated_nodes(trees).view("<u4").reshape(-1, 18)
    differs[:, 16:] = False
    parts = np.packbits(differs), words[differs], forest.set_starts, forest.sets
    assert write_patch(forest, trees) == b"".join(part.tobytes() for part in parts)


def test_flip_points_at_the_ends_of_each_binade():
    powers = np.arange(256, dtype=np.int64) << 23
    bits = np.clip(powers[:, None] + [-1, 0, 1], 0, powers[-1]).ravel()
    thresholds = np.concatenate([bits, bits | 1 << 31]).astype(np.uint32).view(np.float32)
    points = flip_points(thresholds)
    with np.errstate(over="ignore", under="ignore"):
        for values in (points, np.nextafter(points, -np.inf)):
            assert ((values < points) == (values.astype(np.float32) < thresholds)).all()
