"""Finds the best place to cut a line of bins in two, by the sum of the outputs' gains.

Four outputs at a time are followed along the whole line, so that their running sums stay in a
register. Each cut collects their scores in a quad, which is added up at the end.
"""

from typing import Any, NamedTuple

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, reordering_sums
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.lanes import store, where
from xgb_numba.jit.quads import QUAD, load_quad, to_float64
from xgb_numba.tree.fixed_point import Sums
from xgb_numba.tree.gain import unconstrained_scores
from xgb_numba.tree.splits.cuts import INDEX_BITS, INDEX_MASK, Cut, Scoring, ranked_gain, unrank
from xgb_numba.tree.vector.cells import (
    POOLED,
    add_cells,
    cell_at,
    clear_cells,
    has_rows,
    pooled_hessian,
    row_count,
    subtract_cells,
)
from xgb_numba.tree.vector.nodes import VectorNodes, weigh_children


class Line(NamedTuple):
    """The bins of one feature that hold rows of a node. Cut k sends the first k of them left."""

    node_id: int
    codes: Ints
    cells: Ints  # of all the feature's bins, by code, and then that of missing values
    cuts: range  # those to try
    max_side: int  # a cut must leave fewer bins than this on one of its sides
    is_one_hot: bool  # if so, cut k sends only the k-th bin left
    direction: int  # of the feature's monotone constraint


class Scratch(NamedTuple):
    """A thread's working space. All but the first are for each cut."""

    left: Ints  # one cell, which starts with the rows that go left at every cut
    pooled_words: Ints  # of the left side
    scores: Floats  # a quad
    left_scales: Floats  # 1 / (H + λ), where the outputs share their hessians
    right_scales: Floats


@inline
def _step(line: Line, cut: int, n_words: int, word: int, first: Any, so_far: Any) -> Any:
    """Four words of the left side of a cut, from those of the first cut and of the one before."""
    if cut == 0:
        return first
    added = load_quad(line.cells, line.codes[cut - 1] * n_words + word)
    return added + (first if line.is_one_hot else so_far)


@inline
def _list_pooled_words(line: Line, scratch: Scratch) -> None:
    """Fills `pooled_words`, and clears the scores."""
    n_words, first = len(scratch.left), scratch.left[POOLED]
    scratch.pooled_words[0] = so_far = first
    for cut in range(1, line.cuts.stop):
        added = line.cells[line.codes[cut - 1] * n_words + POOLED]
        so_far = added + (first if line.is_one_hot else so_far)
        scratch.pooled_words[cut] = so_far
    for position in range(QUAD * line.cuts.stop):
        scratch.scores[position] = 0.0


@helper
def _score_with_shared_hessians(nodes: VectorNodes, line: Line, scratch: Scratch) -> None:
    """Scores are G² / (H + λ), and a side of a cut has one H for all outputs."""
    form, n_words, reg_lambda = nodes.form, nodes.form.n_words, nodes.penalties.reg_lambda
    whole, scores = cell_at(nodes.cells, line.node_id, n_words), scratch.scores
    H = pooled_hessian(form, whole[POOLED])
    for cut in range(line.cuts.stop):
        H_left = pooled_hessian(form, scratch.pooled_words[cut])
        scratch.left_scales[cut] = 1 / (H_left + reg_lambda)
        scratch.right_scales[cut] = 1 / (H - H_left + reg_lambda)
    for word in range(0, n_words, QUAD):
        units = load_quad(form.units, word)
        G = to_float64(load_quad(whole, word)) * units
        left = first = load_quad(scratch.left, word)
        for cut in range(line.cuts.stop):
            left = _step(line, cut, n_words, word, first, left)
            G_left = to_float64(left) * units
            left_scores = G_left * G_left * scratch.left_scales[cut]
            right_scores = (G - G_left) * (G - G_left) * scratch.right_scales[cut]
            store(scores, QUAD * cut, load_quad(scores, QUAD * cut) + (left_scores + right_scores))


@inline
def _if_curved(G: Any, H: Any) -> tuple[Any, Any]:
    """An output with no positive hessian takes no step, so it scores nothing. Nor does padding."""
    return where(H > 0.0, G, 0.0), where(H > 0.0, H, 1.0)


@helper
def _score_with_own_hessians(nodes: VectorNodes, line: Line, scratch: Scratch) -> None:
    """Scores are G² / (H + λ), and each output has its own H."""
    form, n_words, scores = nodes.form, nodes.form.n_words, scratch.scores
    whole, penalties = cell_at(nodes.cells, line.node_id, n_words), nodes.penalties
    for g_word in range(0, form.gradient_words, QUAD):
        h_word = form.gradient_words + g_word
        g_units, h_units = load_quad(form.units, g_word), load_quad(form.units, h_word)
        G = to_float64(load_quad(whole, g_word)) * g_units
        H = to_float64(load_quad(whole, h_word)) * h_units
        g_left = g_first = load_quad(scratch.left, g_word)
        h_left = h_first = load_quad(scratch.left, h_word)
        for cut in range(line.cuts.stop):
            g_left = _step(line, cut, n_words, g_word, g_first, g_left)
            h_left = _step(line, cut, n_words, h_word, h_first, h_left)
            G_left, H_left = to_float64(g_left) * g_units, to_float64(h_left) * h_units
            G_right, H_right = _if_curved(G - G_left, H - H_left)
            G_left, H_left = _if_curved(G_left, H_left)
            both = unconstrained_scores(G_left, H_left, G_right, H_right, penalties)
            store(scores, QUAD * cut, load_quad(scores, QUAD * cut) + both)


@reordering_sums
def _score_with_constraints(nodes: VectorNodes, line: Line, scratch: Scratch) -> None:
    """Scores under any penalties and bounds, one output at a time. It uses up `scratch.left`."""
    left, n_words = scratch.left, len(scratch.left)
    for cut in range(line.cuts.stop):
        if cut > 1 and line.is_one_hot:
            subtract_cells(left, line.cells[line.codes[cut - 2] * n_words :])
        if cut > 0:
            add_cells(left, line.cells[line.codes[cut - 1] * n_words :])
        total = 0.0
        for output in range(nodes.form.n_outputs):
            children = weigh_children(nodes, line.node_id, left, output, line.direction)
            total += children.left_score + children.right_score
        scratch.scores[QUAD * cut] = total


@inline
def _is_large_enough(nodes: VectorNodes, pooled_word: int) -> bool:
    """As in XGBoost, `min_child_weight` is a limit on the mean of the outputs' hessians."""
    form, penalties = nodes.form, nodes.penalties
    min_hessian = max(penalties.min_child_weight, form.encoding.hessian_unit)
    has_hessian = pooled_hessian(form, pooled_word) >= min_hessian
    return has_hessian & (row_count(form, pooled_word) >= penalties.min_child_samples)


@helper
def _best_ranked_gain(nodes: VectorNodes, line: Line, scratch: Scratch) -> int:
    """The highest ranked gain among the cuts that are allowed, once they have their scores."""
    whole_word = nodes.cells[line.node_id * nodes.form.n_words + POOLED]
    own_score = nodes.tree.nodes[line.node_id].score
    best = 0
    for cut in range(line.cuts.start, line.cuts.stop):
        left_word, scores = scratch.pooled_words[cut], scratch.scores[QUAD * cut :]
        is_allowed = _is_large_enough(nodes, left_word)
        is_allowed &= _is_large_enough(nodes, whole_word - left_word)
        is_allowed &= min(cut, len(line.codes) - cut) < line.max_side
        gain = (scores[0] + scores[1]) + (scores[2] + scores[3]) - own_score
        best = max(best, ranked_gain(select(is_allowed, gain, 0.0), cut))
    return max(best, INDEX_MASK)  # which is no gain, at the first cut


@helper
def best_vector_cut(nodes: VectorNodes, scoring: Scoring, line: Line, scratch: Scratch) -> Cut:
    """The best cut, with missing rows on either side. A tie sends them right."""
    missing = line.cells[len(line.cells) - len(scratch.left) :]
    best = left_word = 0
    default_left = False
    for side in range(2 if has_rows(missing) else 1):
        clear_cells(scratch.left)
        if side == 1:
            add_cells(scratch.left, missing)
        _list_pooled_words(line, scratch)
        if not scoring.is_unconstrained:
            _score_with_constraints(nodes, line, scratch)
        elif nodes.form.has_hessians:
            _score_with_own_hessians(nodes, line, scratch)
        else:
            _score_with_shared_hessians(nodes, line, scratch)
        ranked = _best_ranked_gain(nodes, line, scratch)
        if side == 0 or ranked >> INDEX_BITS > best >> INDEX_BITS:
            best = ranked
            left_word = scratch.pooled_words[unrank(ranked)[1]]
            default_left = side == 1
    if not has_rows(missing):
        # With nothing to learn from, a missing value is most likely to be like most rows.
        H_left = pooled_hessian(nodes.form, left_word)
        default_left = 2 * H_left > nodes.tree.nodes[line.node_id].hessian
    gain, cut = unrank(best)
    return Cut(gain, cut, Sums(0, left_word), default_left)
