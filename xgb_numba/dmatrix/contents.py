"""A table's values and bins, in the forms that XGBoost's getters return."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from xgb_numba.binning.choose import choose_layout, features_at_once
from xgb_numba.binning.layout import Layout
from xgb_numba.binning.weights import WeightScale
from xgb_numba.jit.maths import exact_sum
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

_CELLS_AT_ONCE = 2**22


def present_values(table: Table) -> sparse.csr_matrix:
    """The values that are not missing, with zeros stored and missing values left out."""
    if table.is_sparse:
        entries = table.sparse_rows().tocoo()
        # Where an absent entry is 0, a missing value has to stay as a stored NaN.
        is_kept = ~np.isnan(entries.data) | (table.fill == 0)
        positions = entries.row[is_kept], entries.col[is_kept]
        return sparse.csr_matrix((entries.data[is_kept], positions), entries.shape)
    parts = [sparse.csr_matrix((0, table.schema.n_features), dtype=table.dtype)]
    for block in blocks(table):
        is_present = ~np.isnan(block)
        parts.append(sparse.csr_matrix((block[is_present], is_present.nonzero()), block.shape))
    return sparse.vstack(parts, format="csr")


def count_present(table: Table) -> int:
    def count_in_batch(rows: slice, batch: Table) -> int:
        arrays = [batch.sparse_rows().data] if batch.is_sparse else blocks(batch)
        return sum(int(np.count_nonzero(~np.isnan(array))) for array in arrays)

    return sum(table.map_batches(count_in_batch))


def blocks(table: Table) -> Iterator[np.ndarray]:
    """All the values of a dense table, some rows at a time."""
    n_rows_at_once = max(_CELLS_AT_ONCE // table.schema.n_features, 1)
    for start in range(0, table.n_rows, n_rows_at_once):
        yield table.block(start, start + n_rows_at_once)


@dataclass
class _TableFacts:
    schema: Schema
    n_rows: int
    is_sparse: bool
    fill: float
    features_at_once: int


def layout_of(table: Table, weights: np.ndarray | None, max_bin: int, pool: ThreadPool) -> Layout:
    """The bins that training would choose."""
    n_weighted = table.n_rows if weights is None else int(np.count_nonzero(weights))
    if not n_weighted:
        raise ValueError("A DMatrix has bins only if it has a row with a weight above 0.")
    if weights is not None:
        scale = WeightScale.of(exact_sum(weights), float(weights.max()), n_weighted)
        weights = scale.whole_weights(weights)

    def reduce(function: Callable[..., Any], combine: Callable[[list[Any]], Any]) -> Any:
        return function(table, weights, pool)

    at_once = features_at_once(table, pool)
    facts = _TableFacts(table.schema, table.n_rows, table.is_sparse, table.fill, at_once)
    return choose_layout(reduce, facts, max_bin)


def bin_boundaries(layout: Layout, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Where each feature's boundaries start, and all features' boundaries end to end."""
    boundaries = [
        np.arange(schema.n_categories[feature], dtype=np.float64)
        if feature in schema.n_categories
        else np.concatenate([[-np.inf], layout.edges(feature), [np.inf]])
        for feature in range(schema.n_features)
    ]
    starts = np.cumsum([0, *map(len, boundaries)], dtype=np.uint64)
    return starts, np.concatenate(boundaries)
