"""Path-dependent TreeSHAP, as the integral of a gradient.

Let each feature be known with probability t. A known feature sends a row its own way, and an
unknown one sends it both ways in proportion to cover. The tree's expected value is then linear
in each feature's t, and a feature's Shapley value is the integral, over a common t from 0 to 1,
of the derivative by its own t (Owen's multilinear extension). Mixed second derivatives give the
interactions. These are polynomials, so Gauss-Legendre quadrature is exact.

At a split, a row goes left with probability `left_share + known * lean`, where

- `lean` is (1 if the row's own way is left, else 0) - left_share; or 0 if the row disagrees with
  an earlier split on this feature, since the feature must then be unknown;
- `known` is t / (t + earlier_share * (1 - t)): the chance that the feature is known, given that
  the row passed those earlier splits. Its derivative by t is `slope`.

One walk finds all derivatives. On the way down it computes the probability of reaching each node,
and on the way up each node's expected value. A split adds to its feature
`reach * (left value - right value) * slope * lean`. Nothing is divided by a cover or by a
probability, so empty nodes and deep trees need no care.

Every row takes the same steps, so rows go through side by side, in groups of LANES.
"""

from typing import Any, NamedTuple

import numpy as np

from xgb_numba.explain.prepared import PreparedForest, share_past
from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import bits_of, reinterpret, select
from xgb_numba.jit.lanes import LANES, load, repeat, store
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.model.nodes import goes_right

# What a slot holds for each group of rows, by offset.
_AGREES = 0  # 1 where the row follows every split so far on the parent's feature, else 0
_LEAN = LANES
_POINTS = 2 * LANES  # for each point: the reach going down, replaced by the value going up


@inline
def scratch_layout(prepared: PreparedForest, n_rows: int) -> tuple[int, int, int, int, int, int]:
    """Where each of a `TreeWalk`'s buffers ends in a thread's working memory."""
    n_slots = 2 * (prepared.depth + 1)
    slots = n_slots * (_POINTS // LANES + prepared.max_points) * n_rows
    totals = slots + len(prepared.features) * n_rows
    per_row = totals + n_rows
    factors = per_row + n_slots * prepared.max_points * 2
    per_point = factors + prepared.max_points * 2
    return slots, totals, per_row, factors, per_point, per_point + prepared.depth


class ShapJob(Struct):
    """A chunk of rows. A task is one output of `task_rows` of them."""

    prepared: PreparedForest
    columns: Floats  # (features in use, n_rows)
    n_rows: int
    task_rows: int  # a multiple of LANES
    result: Floats  # (n_rows, n_outputs, width), or with pairs (n_rows, n_outputs, width, width)
    n_outputs: int
    width: int
    pairs: Const[bool]
    one_row: Const[bool]  # compiled apart, without the loops over rows
    scratch: Floats  # (threads, scratch_size)
    scratch_size: int


class TreeWalk(NamedTuple):
    """One thread's view of a job, during one tree."""

    columns: Floats  # from the task's first row
    result: Floats  # from the task's first row and its output
    n_rows: int
    n_groups: int
    sets: Ints
    points: Floats
    group_size: int  # of a group's part of a slot
    slots: Floats  # (slots, groups, group_size)
    totals: Floats  # (features in use, task_rows)
    per_row: Floats  # (task_rows,)
    factors: Floats  # (slots, points, 2): known and slope
    per_point: Floats  # (points, 2)
    path: Ints  # (levels,): the splits that the walk is inside


class _NumericTest(NamedTuple):
    """A node's fields in registers, so that `goes_right` compiles to vector comparisons."""

    threshold: float
    default_left: int
    set_start: int
    set_words: int


@inline
def _slot(walk: TreeWalk, slot: int) -> Floats:
    return walk.slots[slot * walk.n_groups * walk.group_size :]


@inline
def _child_slots(walk: TreeWalk, split: Any) -> tuple[Floats, Floats]:
    left = 2 * (split.slot // 2 + 1)
    return _slot(walk, left), _slot(walk, left + 1)


@inline
def _mark_left_rows(node: Any, walk: TreeWalk, column: Floats) -> None:
    bits = reinterpret(walk.per_row, np.int64)
    for row in range(walk.n_rows):
        # It is chosen as an integer, since for a float, x86 code would branch on each row's way.
        bits[row] = select(goes_right(node, walk.sets, column[row]), 0, bits_of(1.0))


@inline
def _own_way(job: ShapJob, walk: TreeWalk, group: int) -> Any:
    # A vector load stalls on a number that has just been stored alone.
    return repeat(walk.per_row[0]) if job.one_row else load(walk.per_row, group * LANES)


@inline
def _find_factors(walk: TreeWalk, split: Any) -> Floats:
    """`known` and `slope` at each point."""
    factors, earlier_share = walk.factors[2 * len(walk.points) * split.slot :], split.earlier_share
    for point in range(len(walk.points)):
        t = walk.points[point]
        scale = 1 / (t + earlier_share * (1 - t))
        factors[2 * point] = t * scale
        factors[2 * point + 1] = earlier_share * scale * scale
    return factors


@inline
def _mark_own_ways(job: ShapJob, walk: TreeWalk, split: Any) -> None:
    column = walk.columns[split.column * job.n_rows :]
    if split.set_words > 0:
        _mark_left_rows(split, walk, column)
    else:
        test = _NumericTest(split.threshold, split.default_left, 0, 0)
        _mark_left_rows(test, walk, column)


@inline
def _descend(job: ShapJob, walk: TreeWalk, split: Any) -> None:
    """Finds the split's lean and factors, and its children's reach."""
    _mark_own_ways(job, walk, split)
    n_points, share, factors = len(walk.points), split.left_share, _find_factors(walk, split)
    own, earlier = _slot(walk, split.slot), _slot(walk, split.earlier)
    left, right = _child_slots(walk, split)
    ends_here = split.left_is_leaf & split.right_is_leaf
    for group in range(walk.n_groups):
        start = group * walk.group_size
        agrees = load(earlier, start + _AGREES)
        agrees_left = agrees * _own_way(job, walk, group)
        lean = agrees_left - agrees * share
        store(own, start + _LEAN, lean)
        if ends_here:
            continue
        store(left, start + _AGREES, agrees_left)
        store(right, start + _AGREES, agrees - agrees_left)
        for point in range(n_points):
            at = start + _POINTS + point * LANES
            reach = load(own, at)
            reach_left = reach * (share + factors[2 * point] * lean)
            store(left, at, reach_left)
            store(right, at, reach - reach_left)


@inline
def _value(is_leaf: bool, leaf_value: float, slot: Floats, at: int) -> Any:
    return repeat(leaf_value) if is_leaf else load(slot, at)


@inline
def _ascend(job: ShapJob, walk: TreeWalk, split: Any) -> None:
    """Credits the split's feature, and finds the split's value from its children's.

    The left child's slot is left holding the split's term of the derivative, for `_add_pairs`.
    """
    n_points, share, pairs = len(walk.points), split.left_share, job.pairs
    left_is_leaf, left_leaf = split.left_is_leaf, split.left_value
    right_is_leaf, right_leaf = split.right_is_leaf, split.right_value
    own, factors = _slot(walk, split.slot), walk.factors[2 * n_points * split.slot :]
    left, right = _child_slots(walk, split)
    totals = walk.totals[split.column * job.task_rows :]
    for group in range(walk.n_groups):
        start = group * walk.group_size
        lean, total = load(own, start + _LEAN), repeat(0.0)
        for point in range(n_points):
            at = start + _POINTS + point * LANES
            right_value = _value(right_is_leaf, right_leaf, right, at)
            gap = _value(left_is_leaf, left_leaf, left, at) - right_value
            term = load(own, at) * factors[2 * point + 1] * gap
            total = total + term
            store(own, at, right_value + gap * (share + factors[2 * point] * lean))
            if pairs:
                store(left, at, term * lean)
        store(totals, group * LANES, load(totals, group * LANES) + total * lean)


@inline
def _weigh_terms(walk: TreeWalk, terms: Floats, child: Floats, share: float) -> None:
    """Puts in `per_row` the integral of the terms' derivative by a feature on their path.

    That feature enters the reach as the factor `agrees * t + share * (1 - t)`, so the derivative
    is the term times that factor's logarithmic derivative.
    """
    n_points = len(walk.points)
    for point in range(n_points):
        t = walk.points[point]
        walk.per_point[2 * point] = (1 - share) / (t + share * (1 - t))
        walk.per_point[2 * point + 1] = -1 / (1 - t)
    for group in range(walk.n_groups):
        start = group * walk.group_size
        if_agrees = if_not = repeat(0.0)
        for point in range(n_points):
            term = load(terms, start + _POINTS + point * LANES)
            if_agrees = if_agrees + term * walk.per_point[2 * point]
            if_not = if_not + term * walk.per_point[2 * point + 1]
        agrees = load(child, start + _AGREES)
        store(walk.per_row, group * LANES, agrees * if_agrees + (1.0 - agrees) * if_not)


@helper
def _add_pairs(job: ShapJob, walk: TreeWalk, depth: int) -> None:
    """Differentiates the term of the split at `depth` by each other feature on its path."""
    splits, path = job.prepared.splits, walk.path
    split, terms = splits[path[depth]], _slot(walk, 2 * depth + 2)
    row_size = job.n_outputs * job.width * job.width
    for level in range(depth):
        above, is_repeated = splits[path[level]], False
        for below in range(level + 1, depth + 1):
            is_repeated |= splits[path[below]].column == above.column
        if is_repeated:
            continue
        child_slot = splits[path[level + 1]].slot
        _weigh_terms(walk, terms, _slot(walk, child_slot), share_past(above, child_slot))
        one, another = job.prepared.features[above.column], job.prepared.features[split.column]
        cells = walk.result[min(one, another) * job.width + max(one, another) :]
        for row in range(walk.n_rows):
            cells[row * row_size] += walk.per_row[row]


@inline
def _walk_tree(job: ShapJob, walk: TreeWalk, tree: int, weights: Floats) -> None:
    # The quadrature weights enter as the root's reach.
    for start in range(0, walk.n_groups * walk.group_size, walk.group_size):
        store(walk.slots, start + _AGREES, repeat(1.0))
        for point in range(len(walk.points)):
            store(walk.slots, start + _POINTS + point * LANES, repeat(weights[point]))
    splits, stop = job.prepared.splits, job.prepared.split_starts[tree + 1]
    index, depth = job.prepared.split_starts[tree], 0
    while index < stop or depth > 0:
        if index < stop and splits[index].slot // 2 == depth:
            _descend(job, walk, splits[index])
            walk.path[depth] = index
            index, depth = index + 1, depth + 1
        else:
            depth -= 1
            _ascend(job, walk, splits[walk.path[depth]])
            if job.pairs:
                _add_pairs(job, walk, depth)


@inline
def _share_pairs(features: Ints, width: int, matrix: Floats) -> None:
    """Moves half of each pair's effect from each feature's own cell to the pair's two cells."""
    for position in range(len(features)):
        one = features[position]
        for other in range(position + 1, len(features)):
            another = features[other]
            half = matrix[one * width + another] / 2
            matrix[one * width + another] = matrix[another * width + one] = half
            matrix[one * (width + 1)] -= half
            matrix[another * (width + 1)] -= half


@inline
def _start_walk(
    job: ShapJob, tree: int, first_row: int, n_rows: int, result: Floats, scratch: Floats
) -> TreeWalk:
    prepared, ends = job.prepared, scratch_layout(job.prepared, job.task_rows)
    return TreeWalk(
        columns=job.columns[first_row:],
        result=result,
        n_rows=n_rows,
        n_groups=(n_rows + LANES - 1) // LANES,
        sets=prepared.sets[prepared.set_starts[tree] :],
        points=prepared.rules[prepared.rule_starts[tree] :][: prepared.n_points[tree]],
        group_size=_POINTS + prepared.n_points[tree] * LANES,
        slots=scratch[: ends[0]],
        totals=scratch[ends[0] : ends[1]],
        per_row=scratch[ends[1] : ends[2]],
        factors=scratch[ends[2] : ends[3]],
        per_point=scratch[ends[3] : ends[4]],
        path=reinterpret(scratch[ends[4] : ends[5]], np.int64),
    )


@task
def explain_rows(job: ShapJob, index: int, thread: int) -> None:
    prepared, width = job.prepared, job.width
    first_row = (index // job.n_outputs) * job.task_rows
    output = index % job.n_outputs
    n_rows = 1 if job.one_row else min(job.task_rows, job.n_rows - first_row)
    cells = width * width if job.pairs else width
    result = job.result[(first_row * job.n_outputs + output) * cells :]
    scratch = job.scratch[thread * job.scratch_size :]
    ends = scratch_layout(prepared, job.task_rows)
    totals = scratch[ends[0] : ends[1]]
    for start in range(0, len(totals), LANES):
        store(totals, start, repeat(0.0))
    for tree in range(len(prepared.outputs)):
        if prepared.outputs[tree] == output:
            walk = _start_walk(job, tree, first_row, n_rows, result, scratch)
            weights = prepared.rules[prepared.rule_starts[tree] + prepared.n_points[tree] :]
            _walk_tree(job, walk, tree, weights)
    # With pairs, a feature's own value goes on the diagonal.
    step = width + 1 if job.pairs else 1
    for row in range(n_rows):
        values = result[row * job.n_outputs * cells :]
        for column in range(len(prepared.features)):
            values[prepared.features[column] * step] = totals[column * job.task_rows + row]
        if job.pairs:
            _share_pairs(prepared.features, width, values)
