"""How much the trees use each feature."""

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.parameters import IMPORTANCE_TYPES


def feature_scores(model: Model, importance_type: str) -> dict[str, float]:
    """The score of each feature that some split uses, by name."""
    used, scores = _scores(model, importance_type)
    return dict(zip(map(model.schema.name, used.tolist()), scores.tolist(), strict=True))


def feature_importances(model: Model, importance_type: str) -> np.ndarray:
    """Every input's share of the scores, in float32. All are 0 if nothing split."""
    used, scores = _scores(model, importance_type)
    shares = np.zeros(model.schema.n_features)
    shares[used] = scores / (scores.sum() or 1)
    if model.derivation is not None:
        shares = model.derivation.credit_inputs(shares)
    return shares.astype(np.float32)


def _scores(model: Model, importance_type: str) -> tuple[np.ndarray, np.ndarray]:
    """The features in use, and their scores."""
    if importance_type not in IMPORTANCE_TYPES:
        choices = ", ".join(IMPORTANCE_TYPES)
        raise ValueError(f"importance_type must be one of {choices}, not {importance_type!r}.")
    nodes, splits = model.forest.nodes, model.forest.splits()
    features = nodes["feature"][splits]
    counts = np.bincount(features)
    used = np.flatnonzero(counts)
    if importance_type == "weight":
        return used, counts[used].astype(np.float64)
    statistic = importance_type.removeprefix("total_")  # "gain" or "cover"
    totals = np.bincount(features, nodes[statistic][splits])[used]
    if importance_type.startswith("total_"):
        return used, totals
    return used, totals / counts[used]
