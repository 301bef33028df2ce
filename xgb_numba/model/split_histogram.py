"""Where the trees split one feature."""

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.model.thresholds import asks_if_missing, shown_thresholds


def split_histogram(model: Model, name: str, max_bins: int | None) -> np.ndarray:
    """A row of (upper edge, number of splits) for each bin that has any."""
    schema, nodes = model.schema, model.forest.nodes
    names = [schema.name(feature) for feature in range(schema.n_features)]
    if name not in names:
        raise ValueError(f"The model has no feature named {name!r}.")
    feature = names.index(name)
    if feature in schema.n_categories:
        raise ValueError(f"Feature {name!r} is categorical, so its splits have no values.")
    thresholds = shown_thresholds(nodes[(nodes["feature"] == feature) & ~asks_if_missing(nodes)])
    n_bins = len(np.unique(thresholds))
    if max_bins is not None:
        n_bins = min(n_bins, max_bins)
    counts, edges = np.histogram(thresholds, max(n_bins, 1))
    return np.column_stack([edges[1:], counts])[counts > 0]
