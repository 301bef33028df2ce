"""A number that tells whether a partition has the same rows each time that Dask computes it."""

import numpy as np

from xgb_numba.boosting.source import Part
from xgb_numba.tables.table import Table

_CELLS_AT_ONCE = 2**20
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(part: Part) -> int:
    """It is the sum of a hash of each row, with its labels, weight and margins.

    A Dask shuffle gives a partition the same rows in another order, which a sum does not notice.
    """
    hashes, targets = _mixed(_sum_feature_bits(part.table)), part.targets
    for values in (targets.labels, targets.weights, targets.base_margin, targets.queries):
        if values is not None:
            hashes = _mixed(hashes + _sum_bits(values.reshape(len(hashes), -1)))
    return int(hashes.sum())


def _sum_feature_bits(table: Table) -> np.ndarray:
    """Summing is several times quicker than hashing each cell, and any one change shows in it."""
    if table.is_sparse:
        rows = table.sparse_rows()
        running_sums = np.zeros(len(rows.data) + 1, np.uint64)
        np.cumsum(_mixed(_bits(rows.data) + rows.indices.astype(np.uint64)), out=running_sums[1:])
        return np.diff(running_sums[rows.indptr])
    step = max(_CELLS_AT_ONCE // table.schema.n_features, 1)
    blocks = (table.block(start, start + step) for start in range(0, table.n_rows, step))
    return np.concatenate(list(map(_sum_bits, blocks)))


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def _sum_bits(values: np.ndarray) -> np.ndarray:
    """Of each row. A column has its own odd factor, so that a value's place counts too."""
    bits = _bits(values)
    factors = np.arange(1, 2 * bits.shape[1], 2, dtype=bits.dtype)
    return np.einsum("rc,c->r", bits, factors).astype(np.uint64)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    numbers = (numbers ^ (numbers >> 32)) * _ODD_MULTIPLIER
    return numbers ^ (numbers >> 29)
