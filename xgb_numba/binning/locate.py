"""Counts the edges at or below a value: `np.searchsorted(edges, value, "right")`, sooner.

An even grid over the edges gives a first guess, which is nearly always within two edges of the
answer. Only a value in a crowded cell of the grid needs a search.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import bit_length, reinterpret, select
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import ALL_BUT_SIGN, clamp, round_to_int

_CELLS_PER_EDGE = 4
_RUN = 128
SCRATCH_WORDS = 2 * _RUN
_NAN_KEY = -1 << 63

# `start` and `n_cells` place a grid's words: its guesses, then its edges as integer keys.
GRID = np.dtype(
    [
        ("origin", np.float64),
        ("scale", np.float64),
        ("first_step", np.int64),
        ("start", np.int64),
        ("n_cells", np.int64),
    ]
)


def grid_size(n_edges: Any, n_values: Any) -> tuple[Any, Any]:
    """The cells and the words of a grid, for a number of edges or an array of them."""
    wanted = _CELLS_PER_EDGE * n_edges
    n_cells = (wanted + n_values - abs(wanted - n_values)) // 4 * 2 + 4  # the smaller, made even
    return n_cells, n_cells // 2 + 2 * n_edges + 3


@inline
def _parts(grid: Any, words: Ints) -> tuple[Ints, Ints]:
    return reinterpret(words[grid.start :], np.int32), words[grid.start + grid.n_cells // 2 :]


@inline
def _cell(value: float, origin: float, scale: float, last: float) -> int:
    return round_to_int(clamp((value - origin) * scale, 0.0, last))


@helper
def lay_grid(edges: Floats, grid: Any, words: Ints) -> None:
    """A cell's guess is the number of edges in the cells before it."""
    guesses, keys = _parts(grid, words)
    grid.origin, grid.scale = 0.0, 0.0
    if len(edges) > 1:
        # The outermost edges are often far from the rest, and would stretch the grid.
        trim = min(len(edges) // 8, 2)
        grid.origin = edges[trim]
        grid.scale = (grid.n_cells - 2) / (edges[len(edges) - 1 - trim] - grid.origin)
    for cell in range(grid.n_cells):
        guesses[cell] = 0
    for edge in range(len(edges)):
        guesses[_cell(edges[edge], grid.origin, grid.scale, grid.n_cells - 1.0)] += 1
        keys[edge] = ordered_bits(edges[edge])
    for beyond in range(len(edges), 2 * len(edges) + 3):  # as far as a search can look
        keys[beyond] = ALL_BUT_SIGN
    before, most = 0, 1
    for cell in range(grid.n_cells):
        held = guesses[cell]
        guesses[cell] = before
        before, most = before + held, max(most, held)
    grid.first_step = 1 << (bit_length(most) - 1)


@helper
def _search(edges: Ints, found: int, step: int, key: int) -> int:
    """Moves on to within one edge of the key."""
    while step > 1:
        found += select(edges[found + step - 1] <= key, step, 0)
        step >>= 1
    return found


@helper
def locate_all(
    values: Floats, grid: Any, words: Ints, missing: int, out: Ints, scratch: Ints
) -> None:
    """Two short loops, of which the first is vectorised, are quicker than one long one."""
    (guesses, edges), first_step = _parts(grid, words), grid.first_step
    origin, scale, last = grid.origin, grid.scale, grid.n_cells - 1.0
    keys, cells = scratch, scratch[_RUN:]
    for start in range(0, len(out), _RUN):
        count, results = min(_RUN, len(out) - start), out[start:]
        for row in range(count):
            value = np.float64(values[start + row])
            cells[row] = _cell(value, origin, scale, last)
            keys[row] = select(value == value, ordered_bits(value), _NAN_KEY)
        for row in range(count):
            key, found = keys[row], guesses[cells[row]]
            if edges[found + 2] <= key:
                found = _search(edges, found, first_step, key)
            found += (edges[found] <= key) + (edges[found + 1] <= key)
            results[row] = select(key == _NAN_KEY, missing, found)


@kernel
def _locate(
    values: Floats,
    edges: Floats,
    n_cells: int,
    grids: Records,
    words: Ints,
    missing: int,
    out: Ints,
) -> None:
    grids[0].start, grids[0].n_cells = SCRATCH_WORDS, n_cells
    lay_grid(edges, grids[0], words)
    locate_all(values, grids[0], words, missing, out, words)


def locate(values: np.ndarray, edges: np.ndarray, missing: int, out: np.ndarray) -> np.ndarray:
    """Fills `out` with each value's bin, or with `missing` for NaN. The edges are float64."""
    n_cells, n_words = grid_size(len(edges), len(values))
    words = np.empty(SCRATCH_WORDS + n_words, np.int64)
    _locate(values, edges, n_cells, np.empty(1, GRID), words, missing, out)
    return out
