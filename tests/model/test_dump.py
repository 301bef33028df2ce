import json
import re
from dataclasses import replace

import numpy as np
import orjson
import pytest
import xgboost

from tests.random_models import SCHEMA, random_model
from xgb_numba.io import decode
from xgb_numba.model.dump import dump_trees, trees_to_dataframe
from xgb_numba.model.nodes import LEAF, NODE, Forest, Tree, unpack_set
from xgb_numba.model.thresholds import FLOAT32_MAX
from xgb_numba.tables.schema import Schema

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@pytest.fixture(scope="module")
def booster():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200), rng.integers(0, 9, (200, 2))])
    y = np.column_stack([X[:, 0] + X[:, 1] % 3, X[:, 2]])
    X[rng.random(X.shape) < 0.1] = np.nan
    names, types = ["a", "c", "n"], ["float", "c", "int"]
    matrix = xgboost.DMatrix(
        X, y, feature_names=names, feature_types=types, enable_categorical=True, nthread=1
    )
    return xgboost.train({"max_depth": 3, "nthread": 1}, matrix, 2)


def in_float32(dump):
    """The dump with its numbers rounded as XGBoost holds them, and without spaces."""
    return NUMBER.sub(lambda found: str(np.float32(found[0])), dump).replace(" ", "")


@pytest.mark.parametrize("with_stats", [False, True])
@pytest.mark.parametrize("form", ["text", "json", "dot"])
def test_dumps_match_xgboost(booster, form, with_stats):
    found = dump_trees(decode(booster.save_raw()), with_stats=with_stats, dump_format=form)
    expected = booster.get_dump(with_stats=with_stats, dump_format=form)
    assert list(map(in_float32, found)) == list(map(in_float32, expected))


def test_the_frame_matches_xgboost(booster):
    pd = pytest.importorskip("pandas")
    found = trees_to_dataframe(decode(booster.save_raw()))
    pd.testing.assert_frame_equal(found, booster.trees_to_dataframe(), rtol=1e-6)
    assert trees_to_dataframe(random_model(n_rounds=0)).dtypes.equals(found.dtypes)


def flatten(node):
    yield node
    for child in node.get("children", []):
        yield from flatten(child)


def test_float64_numbers_round_trip():
    model = random_model(schema=Schema(("float",)), n_rounds=1, n_splits=40)
    assert np.isneginf(model.forest.nodes["threshold"]).any()
    (text,) = dump_trees(model)
    printed = dict(re.findall(r"(\d+):(?:\[f0<|leaf=)([^\]\n]+)", text))
    for node in flatten(json.loads(dump_trees(model, dump_format="json")[0])):
        exact = model.forest.nodes[node["nodeid"]]["value" if "leaf" in node else "threshold"]
        exact = max(exact, -FLOAT32_MAX)
        assert node.get("leaf", node.get("split_condition")) == exact
        assert float(printed.pop(str(node["nodeid"]))) == exact
    assert not printed


def naive_text(model, tree, index=0, depth=0):
    def digits(number):
        return orjson.dumps(max(float(number), -FLOAT32_MAX)).decode().removesuffix(".0")

    node, start = tree.nodes[index], "\t" * depth + f"{index}:"
    cover = f",cover={digits(node['cover'])}\n"
    if node["feature"] == LEAF:
        return f"{start}leaf={digits(node['value'])}{cover}"
    left, right = node["left"], node["left"] + 1
    question, yes, no = f"<{digits(node['threshold'])}", left, right
    if node["set_words"]:
        question, yes, no = f":{{{','.join(map(str, unpack_set(node, tree.sets)))}}}", right, left
    links = f"yes={yes},no={no},missing={left if node['default_left'] else right}"
    text = f"{start}[{model.schema.name(node['feature'])}{question}] {links}"
    text += f",gain={digits(node['gain'])}{cover}"
    return text + "".join(naive_text(model, tree, child, depth + 1) for child in (left, right))


@pytest.mark.parametrize("names", [None, ("é" * 300, "a,b", "%b", "{}")])
@pytest.mark.parametrize("n_rounds", [0, 3])
def test_the_text_is_what_recursion_gives(names, n_rounds):
    model = random_model(schema=replace(SCHEMA, names=names), n_rounds=n_rounds, n_splits=60)
    expected = [naive_text(model, model.forest.tree(tree)) for tree in range(n_rounds)]
    assert dump_trees(model, with_stats=True) == expected


def test_names_stay_text():
    name = 'a", "leaf": 1}\n\t0:\\N &lt; é'
    model = random_model(schema=Schema(("float",), (name,)), n_rounds=1, n_splits=1)
    text, as_json, dot = (
        dump_trees(model, dump_format=form)[0] for form in ("text", "json", "dot")
    )
    assert json.loads(as_json)["split"] == name
    assert len(text.splitlines()) == 3
    assert r'label="a\", \"leaf\": 1}\\n\\t0:\\\\N &amp;lt; é<' in dot


@pytest.mark.parametrize("form", ["text", "json", "dot"])
def test_a_tree_deeper_than_the_recursion_limit(form):
    nodes = np.zeros(2401, NODE)
    nodes["feature"] = LEAF
    nodes["feature"][:-1:2], nodes["left"][:-1:2] = 0, np.arange(1, 2401, 2)
    forest = Forest.from_rounds([[(0, Tree(nodes, np.empty(0, np.int64)))]])
    (dump,) = dump_trees(replace(random_model(), forest=forest), dump_format=form)
    assert dump.count("leaf") == 1201


def test_a_feature_map_gives_the_names(tmp_path):
    model, path = random_model(schema=Schema(("float",) * 2)), tmp_path / "fmap.txt"
    path.write_text("0\tage\tq\n1 height q\n")
    renamed = [text.replace("f0", "age").replace("f1", "height") for text in dump_trees(model)]
    assert dump_trees(model, fmap=path) == renamed
    for contents, reason in [("0 age q\n", "1 of the 2"), ("1 age q\n", "'0 name type'")]:
        path.write_text(contents)
        with pytest.raises(ValueError, match=reason):
            dump_trees(model, fmap=path)


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="not 'yaml'"):
        dump_trees(random_model(), dump_format="yaml")
