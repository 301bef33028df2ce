"""Sorts a node's categories for several outputs at once, and charges for having done so.

A category's *excess* has, for each output, its gradient beyond its share of the node's. No order
suits every output, so categories are sorted along the direction in which their excesses differ
most: their first principal component. With one output, that is the order of `category_order`.
"""

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import sort
from xgb_numba.tree.splits.category_order import CODE_MASK
from xgb_numba.tree.vector.cells import (
    POOLED,
    cell_at,
    gradient_of,
    hessian_of,
    pooled_hessian,
)
from xgb_numba.tree.vector.nodes import VectorNodes

_POWER_STEPS = 3
SCRATCH_VECTORS = 4  # each with a float for every output


@helper
def _find_excess(nodes: VectorNodes, cell: Ints, means: Floats, excess: Floats) -> float:
    """Fills `excess` for a category. Returns its hessian, with λ, by which that is divided."""
    form = nodes.form
    for output in range(len(excess)):
        share = hessian_of(form, cell, output) * means[output]
        excess[output] = gradient_of(form, cell, output) - share
    hessian = max(pooled_hessian(form, cell[POOLED]), form.encoding.hessian_unit)
    return hessian + nodes.penalties.reg_lambda


@inline
def _dot(first: Floats, second: Floats) -> float:
    """The inner product."""
    total = 0.0
    for output in range(len(first)):
        total += first[output] * second[output]
    return total


@helper
def _scale_into(direction: Floats, source: Floats) -> None:
    """Copies a vector at a size that can neither overflow nor vanish, and clears the source."""
    largest = 0.0
    for output in range(len(direction)):
        largest = max(largest, abs(source[output]))
    for output in range(len(direction)):
        direction[output] = source[output] / largest if largest > 0 else 0.0
        source[output] = 0.0


@helper
def sort_categories(
    nodes: VectorNodes, node_id: int, cells: Ints, codes: Ints, spare: Ints, scratch: Floats
) -> None:
    """Sorts `codes` in place. `spare` is as long, and `scratch` holds SCRATCH_VECTORS."""
    form, n_words, n_outputs = nodes.form, nodes.form.n_words, nodes.form.n_outputs
    means, excess = scratch[:n_outputs], scratch[n_outputs : 2 * n_outputs]
    direction = scratch[2 * n_outputs : 3 * n_outputs]
    improved = scratch[3 * n_outputs : 4 * n_outputs]
    whole = cell_at(nodes.cells, node_id, n_words)
    for output in range(n_outputs):
        H = hessian_of(form, whole, output)
        means[output] = gradient_of(form, whole, output) / H if H > 0 else 0.0
        direction[output] = improved[output] = 0.0

    # The direction starts as that of the category which stands out most.
    highest = 0.0
    for position in range(len(codes)):
        hessian = _find_excess(nodes, cells[codes[position] * n_words :], means, excess)
        if _dot(excess, excess) / hessian > highest:
            highest = _dot(excess, excess) / hessian
            _scale_into(direction, excess)
    for _ in range(_POWER_STEPS):
        for position in range(len(codes)):
            hessian = _find_excess(nodes, cells[codes[position] * n_words :], means, excess)
            along = _dot(excess, direction) / hessian
            for output in range(n_outputs):
                improved[output] += along * excess[output]
        _scale_into(direction, improved)

    for position in range(len(codes)):
        hessian = _find_excess(nodes, cells[codes[position] * n_words :], means, excess)
        codes[position] |= ordered_bits(_dot(excess, direction) / hessian) & ~CODE_MASK
    sort(codes, spare)
    for position in range(len(codes)):
        codes[position] &= CODE_MASK


@helper
def mean_noise(nodes: VectorNodes, node_id: int) -> float:
    """The gain that one more free parameter is expected to find by chance, in a typical output."""
    form, encoding, node = nodes.form, nodes.form.encoding, nodes.tree.nodes[node_id]
    row_weights = node.row_weights * encoding.weight_unit
    if row_weights <= 0:
        return 0.0
    whole = cell_at(nodes.cells, node_id, form.n_words)
    squares = node.squared_gradients * encoding.squares_unit
    for output in range(form.n_outputs):
        squares -= gradient_of(form, whole, output) ** 2 / row_weights / form.n_outputs
    return max(squares, 0.0) / node.hessian
