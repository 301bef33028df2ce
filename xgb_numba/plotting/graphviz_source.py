"""One tree as Graphviz source."""

from collections.abc import Mapping
from typing import Any

from xgb_numba.model.dump import FeatureMap
from xgb_numba.plotting.tree_text import chosen_tree, tree_captions


def to_graphviz(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, str] | None = None,
    leaf_node_params: Mapping[str, str] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Describes one tree as a ``graphviz.Source``, which a notebook draws.

    Parameters
    ----------
    booster, fmap, num_trees, yes_color, no_color, with_stats, tree_idx
        As in `plot_tree`.
    rankdir : {"TB", "LR", "BT", "RL"}, default "TB"
        The direction from the root to the leaves.
    condition_node_params, leaf_node_params : dict, optional
        Any of Graphviz's node attributes, for the splits and for the leaves.
    **kwargs
        Any of Graphviz's graph attributes.
    """
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("to_graphviz needs graphviz: pip install 'xgb_numba[plot]'.") from error
    tree, schema = chosen_tree(booster, fmap, tree_idx, num_trees)
    attributes = {"rankdir": rankdir or "TB"} | {name: str(value) for name, value in kwargs.items()}
    graph = graphviz.Digraph(graph_attr=attributes)
    for index, caption in enumerate(tree_captions(tree, schema, with_stats)):
        # Graphviz would read backslashes, HTML entities and tags in the user's names and labels.
        label = graphviz.escape(caption.text.replace("&", "&amp;"))
        style = leaf_node_params if caption.is_leaf else condition_node_params
        graph.node(str(index), label, **(style or {}))
        if caption.parent >= 0:
            color = caption.edge_color(yes_color, no_color)
            graph.edge(str(caption.parent), str(index), caption.answer, color=color)
    return graphviz.Source(graph.source)
