"""How a tree is to be grown, with every parameter resolved."""

import math
from dataclasses import dataclass

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.tree.gain import Penalties

UNLIMITED = 2**31 - 1
MAX_SYMMETRIC_DEPTH = 16

# A feature with no more categories than this is never charged for sorting them.
MAX_UNCHARGED_CATEGORIES = 16


@dataclass(frozen=True, eq=False)
class TreeRules:
    max_depth: int  # this and the next may be UNLIMITED
    max_leaves: int
    best_first: bool  # or else level by level
    is_exact: bool
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int
    max_delta_step: float  # the limit on Newton steps; 0 for none
    weight_limit: float  # the limit on what a leaf rule makes of them; may be infinite
    monotone: np.ndarray  # int64 (features,)
    groups: np.ndarray | None  # uint8 (groups, features): the interaction constraints
    subsample: float
    by_gradient: bool  # whether rows are sampled by their gradients, or else uniformly
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    feature_weights: np.ndarray
    max_cat_to_onehot: int
    max_cat_threshold: int
    symmetric: bool  # whether all the nodes of a level share one split
    extra_trees: bool  # whether each feature offers just one cut, drawn at random

    def __post_init__(self) -> None:
        if self.is_exact and self.extra_trees:
            raise ValueError(
                "extra_trees tries one cut of a feature, and tree_method='exact' tries them all. "
                "Use 'hist' or 'approx'."
            )
        if not self.symmetric:
            return
        if self.is_exact:
            raise ValueError("grow_policy='symmetric' needs tree_method='hist' or 'approx'.")
        if self.max_leaves != UNLIMITED:
            raise ValueError(
                "grow_policy='symmetric' splits whole levels, so it takes no max_leaves. "
                "Use max_depth."
            )
        if self.max_depth > MAX_SYMMETRIC_DEPTH:
            raise ValueError(
                f"grow_policy='symmetric' needs a max_depth from 1 to {MAX_SYMMETRIC_DEPTH}."
            )

    @property
    def limits_features_by_node(self) -> bool:
        return min(self.colsample_bylevel, self.colsample_bynode) < 1 or self.groups is not None

    @property
    def needs_counts(self) -> bool:
        """Whether each node must know its number of rows, however many there are."""
        return self.min_child_samples > 1

    @property
    def is_unconstrained(self) -> bool:
        """Whether a score is plainly G² / (H + λ), and children need only enough hessian."""
        limits_weights = self.reg_alpha or self.max_delta_step or self.monotone.any()
        return not limits_weights and self.min_child_samples == 1

    def penalties(self) -> Penalties:
        return Penalties(
            reg_lambda=self.reg_lambda,
            reg_alpha=self.reg_alpha,
            gamma=self.gamma,
            min_child_weight=self.min_child_weight,
            min_child_samples=self.min_child_samples if self.min_child_samples > 1 else 0,
            max_delta_step=self.max_delta_step or math.inf,
        )

    def charges_categories(self, layout: Layout) -> bool:
        most = int(layout.features["n_seen_categories"].max())
        return most > MAX_UNCHARGED_CATEGORIES and most >= self.max_cat_to_onehot
