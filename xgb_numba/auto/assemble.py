"""Joins the members' finished forests into one model."""

import dataclasses
from collections.abc import Sequence
from functools import reduce

import numpy as np

from xgb_numba.auto.columns import Columns
from xgb_numba.auto.forests import renumbered, with_category_sets
from xgb_numba.auto.names import schema_with_derived
from xgb_numba.model.derived import Derivation, Lookup
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.training.fit_config import FitConfig


def assemble(
    forests: Sequence[Forest],
    intercept: np.ndarray,
    offered: Columns,
    config: FitConfig,
    portable: bool,
) -> Model:
    """The forests are already scaled by their shares. Unused derived columns are dropped."""
    forest, table = reduce(Forest.followed_by, forests), offered.table
    columns = Columns(offered.rows)
    positions = {used: columns.add_from(offered, used) for used in forest.used_features().tolist()}
    model = Model(
        forest=renumbered(forest, positions),
        schema=table.schema,
        intercept=intercept,
        params=config.params,
        missing=config.missing,
        classes=config.classes,
        fitted_on_sparse=table.is_sparse and table.fill == 0,
        fitted_with_missing=table.is_sparse and bool(np.isnan(table.sparse_rows().data).any()),
    )
    if not columns.derived:
        return model
    if portable:
        return _without_lookups(model, columns)
    return dataclasses.replace(
        model,
        schema=schema_with_derived(columns, config),
        derivation=Derivation(tuple(columns.derived), table.schema.names is not None),
    )


def _without_lookups(model: Model, columns: Columns) -> Model:
    """The members of a portable model have no derived columns but lookups of one input."""
    numbered = enumerate(columns.derived, columns.n_inputs)
    lookups = {position: column for position, column in numbered if isinstance(column, Lookup)}
    forest = with_category_sets(model.forest, lookups, model.schema.n_categories)
    return dataclasses.replace(model, forest=forest)
