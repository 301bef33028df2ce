"""Pictures of a model. matplotlib is imported only when one is drawn."""

from xgb_numba.plotting.graphviz_source import to_graphviz
from xgb_numba.plotting.importance import plot_importance
from xgb_numba.plotting.learning_curve import plot_learning_curve
from xgb_numba.plotting.tree import plot_tree

__all__ = ["plot_importance", "plot_learning_curve", "plot_tree", "to_graphviz"]
