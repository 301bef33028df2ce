"""Finds the best place to cut a line of bins in two, by the sum of the outputs' gains."""

from typing import Any, NamedTuple

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, reordering_sums
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.lanes import where
from xgb_numba.jit.quads import QUAD, add_up, load_quad, to_float64
from xgb_numba.tree.fixed_point import Sums
from xgb_numba.tree.splits.cuts import INDEX_BITS, INDEX_MASK, Cut, Scoring, ranked_gain, unrank
from xgb_numba.tree.vector.cells import (
    POOLED,
    CellFormat,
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

    codes: Ints
    cells: Ints  # of all the feature's bins, by code, and then that of missing values
    cuts: range  # those to try
    max_side: int  # a cut must leave fewer bins than this on one of its sides
    is_one_hot: bool  # if so, cut k sends only the k-th bin left
    direction: int  # of the feature's monotone constraint


@inline
def _both_sides(form: CellFormat, whole: Ints, left: Ints, word: int) -> tuple[Any, Any]:
    """Four words of the left side and of the right, as floats."""
    units, on_left = load_quad(form.units, word), load_quad(left, word)
    return to_float64(on_left) * units, to_float64(load_quad(whole, word) - on_left) * units


@inline
def _shared_hessian_scores(form: CellFormat, reg_lambda: float, whole: Ints, left: Ints) -> float:
    """The sum of G² / (H + λ) over sides and outputs, where a side has one H for all outputs."""
    left_squares = right_squares = load_quad(form.units, 0) * 0.0
    for word in range(0, form.gradient_words, QUAD):
        G_left, G_right = _both_sides(form, whole, left, word)
        left_squares = left_squares + G_left * G_left
        right_squares = right_squares + G_right * G_right
    left_scale = 1 / (pooled_hessian(form, left[POOLED]) + reg_lambda)
    right_scale = 1 / (pooled_hessian(form, whole[POOLED] - left[POOLED]) + reg_lambda)
    return add_up(left_squares * left_scale + right_squares * right_scale)


@inline
def _own_hessian_scores(form: CellFormat, reg_lambda: float, whole: Ints, left: Ints) -> float:
    """The same, where each output has its own H. Padding has none, and so scores nothing."""
    scores = load_quad(form.units, 0) * 0.0
    for word in range(0, form.gradient_words, QUAD):
        G_left, G_right = _both_sides(form, whole, left, word)
        H_left, H_right = _both_sides(form, whole, left, form.gradient_words + word)
        left_scores = where(H_left > 0.0, G_left * G_left / (H_left + reg_lambda), 0.0)
        right_scores = where(H_right > 0.0, G_right * G_right / (H_right + reg_lambda), 0.0)
        scores = scores + (left_scores + right_scores)
    return add_up(scores)


@reordering_sums
def _constrained_scores(nodes: VectorNodes, node_id: int, direction: int, left: Ints) -> float:
    """The sum of the scores over sides and outputs, under any penalties and bounds."""
    scores = 0.0
    for output in range(nodes.form.n_outputs):
        children = weigh_children(nodes, node_id, left, output, direction)
        scores += children.left_score + children.right_score
    return scores


@inline
def _is_large_enough(nodes: VectorNodes, pooled_word: int) -> bool:
    """As in XGBoost, `min_child_weight` is a limit on the mean of the outputs' hessians."""
    form, penalties = nodes.form, nodes.penalties
    min_hessian = max(penalties.min_child_weight, form.encoding.hessian_unit)
    has_hessian = pooled_hessian(form, pooled_word) >= min_hessian
    return has_hessian & (row_count(form, pooled_word) >= penalties.min_child_samples)


@inline
def _gain_of(
    nodes: VectorNodes, scoring: Scoring, node_id: int, direction: int, left: Ints
) -> float:
    """The gain if the rows of this cell go left, or 0 if they may not."""
    form, reg_lambda = nodes.form, nodes.penalties.reg_lambda
    whole = cell_at(nodes.cells, node_id, form.n_words)
    right_word = whole[POOLED] - left[POOLED]
    if not (_is_large_enough(nodes, left[POOLED]) & _is_large_enough(nodes, right_word)):
        return 0.0
    if not scoring.is_unconstrained:
        scores = _constrained_scores(nodes, node_id, direction, left)
    elif form.has_hessians:
        scores = _own_hessian_scores(form, reg_lambda, whole, left)
    else:
        scores = _shared_hessian_scores(form, reg_lambda, whole, left)
    return max(scores - nodes.tree.nodes[node_id].score, 0.0)


@helper
def _best_of_side(
    nodes: VectorNodes, scoring: Scoring, node_id: int, line: Line, left: Ints
) -> tuple[int, int]:
    """The highest ranked gain, and the pooled word of its left side.

    `left` starts with the rows that go left at every cut, and is used up.
    """
    n_words, n_codes = len(left), len(line.codes)
    best = best_word = 0
    for cut in range(line.cuts.stop):
        if cut > 1 and line.is_one_hot:
            subtract_cells(left, line.cells[line.codes[cut - 2] * n_words :])
        if cut > 0:
            add_cells(left, line.cells[line.codes[cut - 1] * n_words :])
        if (cut >= line.cuts.start) & (min(cut, n_codes - cut) < line.max_side):
            ranked = ranked_gain(_gain_of(nodes, scoring, node_id, line.direction, left), cut)
            best_word = select(ranked > best, left[POOLED], best_word)
            best = max(best, ranked)
    return max(best, INDEX_MASK), best_word  # That is no gain, at the first cut.


@helper
def best_vector_cut(
    nodes: VectorNodes, scoring: Scoring, node_id: int, line: Line, left: Ints
) -> Cut:
    """The best cut, with missing rows on either side. A tie sends them right.

    `left` is scratch space for one cell.
    """
    missing = line.cells[len(line.cells) - len(left) :]
    best = best_word = 0
    default_left = False
    for side in range(2 if has_rows(missing) else 1):
        clear_cells(left)
        if side == 1:
            add_cells(left, missing)
        ranked, word = _best_of_side(nodes, scoring, node_id, line, left)
        if side == 0 or ranked >> INDEX_BITS > best >> INDEX_BITS:
            best, best_word, default_left = ranked, word, side == 1
    if not has_rows(missing):
        # With nothing to learn from, a missing value is most likely to be like most rows.
        default_left = 2 * pooled_hessian(nodes.form, best_word) > nodes.tree.nodes[node_id].hessian
    gain, cut = unrank(best)
    return Cut(gain, cut, Sums(0, best_word), default_left)
