"""The training rows, in a random order that depends only on their contents and the seed."""

import dataclasses
from typing import NamedTuple

import numpy as np

from xgb_numba.boosting.source import Part
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.queries import number_queries
from xgb_numba.tables.table import Table

_MAX_RESPONSES = 8
_CELLS_AT_ONCE = 2**22


class Rows(NamedTuple):
    part: Part
    weights: np.ndarray  # with a mean of about 1
    # (rows, responses): what category means and linear fits estimate.
    responses: np.ndarray
    response_outputs: np.ndarray  # the class or the column of y that each of those stands for
    # The rows of one of the user's groups share a number. The numbers are in a random order.
    group_numbers: np.ndarray

    def take(self, chosen: np.ndarray) -> Rows:
        return self._replace(
            part=self.part.take(chosen),
            weights=self.weights[chosen],
            responses=self.responses[chosen],
            group_numbers=number_queries(self.group_numbers[chosen]),
        )


def shuffle_rows(
    part: Part, groups: np.ndarray | None, settings: Settings
) -> tuple[Rows, np.ndarray]:
    """The rows that have any weight, and the position that each had.

    They are sorted by a hash of their contents, so the order in which they came has no effect.
    """
    tie_breakers = [keys for keys in (groups, part.targets.weights) if keys is not None]
    order = np.lexsort([*tie_breakers, _row_hashes(part, settings["random_state"])])
    if part.targets.weights is not None:
        order = order[part.targets.weights[order] > 0]
    part = part.take(order)
    weights = np.ones(len(order))
    if part.targets.weights is not None:
        # The members' penalties are counted in rows, so the weights' unit must not matter.
        weights = part.targets.weights / part.targets.weights.max()
        weights /= weights.mean()
        part = Part(part.table, dataclasses.replace(part.targets, weights=weights))
    group_numbers = np.arange(len(order)) if groups is None else number_queries(groups[order])
    responses, outputs = _responses(part.targets, weights, settings)
    return Rows(part, weights, responses, outputs, group_numbers), order


def _mixed(words: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64. It keeps 0 as 0."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)


def _cell_hashes(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """These are 0 for a value of 0, so a sparse table's rows hash as its dense copy's do."""
    # Adding 0 turns -0 into 0, and `where` makes every NaN the same one.
    bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    return _mixed(_mixed(bits) * (2 * columns.astype(np.uint64) + 1))


def _row_hashes(part: Part, seed: int) -> np.ndarray:
    hashes, targets = _table_hashes(part.table), part.targets
    for values in (targets.labels, targets.base_margin):
        if values is not None:
            hashes = _mixed(hashes) + _cell_hashes(values, np.arange(values.shape[1])).sum(axis=1)
    return _mixed(hashes + _mixed(np.array([seed % 2**64], np.uint64)))


def _table_hashes(table: Table) -> np.ndarray:
    if table.is_sparse:
        rows = table.sparse_rows()
        running_sums = np.zeros(len(rows.data) + 1, np.uint64)
        np.cumsum(_cell_hashes(rows.data, rows.indices), out=running_sums[1:])
        return np.diff(running_sums[rows.indptr])
    features = np.arange(table.schema.n_features)
    step = max(_CELLS_AT_ONCE // len(features), 1)
    blocks = (table.block(start, start + step) for start in range(0, table.n_rows, step))
    return np.concatenate([_cell_hashes(block, features).sum(axis=1) for block in blocks])


def _responses(
    targets: Targets, weights: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """The labels or the commonest classes, less what the base margins already explain."""
    objective = objective_of(settings["objective"])
    outputs = np.arange(min(targets.labels.shape[1], _MAX_RESPONSES))
    responses = targets.labels[:, outputs]
    if objective.kind == "multiclass":
        class_weights = np.bincount(targets.labels[:, 0].astype(np.intp), weights)
        outputs = np.argsort(-class_weights, kind="stable")[:_MAX_RESPONSES]
        responses = (targets.labels == outputs).astype(np.float64)
    if targets.base_margin is None:
        return responses, outputs
    expected = objective.link.for_metrics(targets.base_margin)[:, outputs]
    expected = expected - np.average(expected, axis=0, weights=weights)
    variances = np.average(expected * expected, axis=0, weights=weights)
    covariances = np.average(expected * responses, axis=0, weights=weights)
    return responses - expected * covariances / np.where(variances > 0, variances, 1), outputs
