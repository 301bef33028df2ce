"""Predictions as a Dask collection, with a partition for each of X's."""

import pickle
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.dask.blocks import blocks_of, is_array
from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.schema import Schema


def lazily(
    function: Callable[..., np.ndarray],
    schema: Schema,
    X: Any,
    base_margin: Any = None,
    frame_axes: int = 0,
) -> Any:
    """Applies `function(block)`, or `function(block, base_margin=...)`, to each block of X.

    For a data frame, a result of up to `frame_axes` axes is a series or a frame with X's index.
    """
    import cloudpickle
    import dask.array as da

    graph, keys = blocks_of(X, "X")
    arguments = [[key] for key in keys]
    if base_margin is not None:
        margin_graph, margin_keys = blocks_of(_partitioned_like(X, base_margin), "base_margin")
        if len(margin_keys) != len(keys):
            raise ValueError(
                f"base_margin has {len(margin_keys)} partitions, but X has {len(keys)}."
            )
        graph |= margin_graph
        arguments = [list(pair) for pair in zip(keys, margin_keys, strict=True)]
    # One row shows the shape of the result, and any fault in the options, before any task runs.
    empty = function(ArrayTable(np.full((1, schema.n_features), np.nan), schema, np.nan))[:0]
    as_frame = not is_array(X) and empty.ndim <= frame_axes

    token = uuid.uuid4().hex
    name, model = f"xgb_numba_predict-{token}", f"xgb_numba_model-{token}"
    graph[model] = (partial(pickle.loads, cloudpickle.dumps(function)),)
    outputs = [(name, index, *[0] * (empty.ndim - 1)) for index in range(len(keys))]
    for key, own in zip(outputs, arguments, strict=True):
        graph[key] = (partial(_predict_block, empty, as_frame), model, *own)
    if as_frame:
        import dask.dataframe as dd

        return dd.from_graph(graph, _indexed(empty, X._meta), X.divisions, outputs, "predictions")
    rows = X.chunks[0] if is_array(X) else (np.nan,) * len(keys)
    return da.Array(graph, name, (rows, *((size,) for size in empty.shape[1:])), meta=empty)


def _partitioned_like(X: Any, margin: Any) -> Any:
    """Only arrays of known sizes can be cut anew without computing anything."""
    if not (is_array(X) and is_array(margin)) or np.isnan(X.shape[0] + margin.shape[0]):
        return margin
    if margin.shape[0] != X.shape[0]:
        raise ValueError(f"base_margin has {margin.shape[0]:,} rows, but X has {X.shape[0]:,}.")
    return margin.rechunk({0: X.chunks[0]})


def _predict_block(
    empty: np.ndarray, as_frame: bool, function: Any, block: Any, margin: Any = None
) -> Any:
    # An empty block whose margins are not empty goes to the function, which refuses the pair.
    if block.shape[0] == 0 and (margin is None or len(margin) == 0):
        values = empty
    elif margin is None:
        values = function(block)
    else:
        values = function(block, base_margin=margin)
    return _indexed(values, block) if as_frame else values


def _indexed(values: np.ndarray, frame: Any) -> Any:
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, frame.index, values.dtype, name="prediction")
    return pandas.DataFrame(values, frame.index, dtype=values.dtype)
