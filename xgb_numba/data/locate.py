"""Counts the edges at or below a value: `np.searchsorted(edges, value, "right")`, sooner.

An even grid over the edges gives a first guess. Every value then takes the same few halving
steps, as many as the grid's most crowded cell needs, so that no branch depends on the data.
"""

from typing import Any

import numpy as np

from xgb_numba.runtime.buffers import Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, kernel
from xgb_numba.runtime.intrinsics import bit_length, select
from xgb_numba.runtime.maths import clamp

CELLS_PER_EDGE = 4
GRID = np.dtype([("origin", np.float64), ("scale", np.float64), ("first_step", np.int64)])


@inline
def _cell(value: float, origin: float, scale: float, last: float) -> int:
    return int(clamp((value - origin) * scale, 0.0, last))


@helper
def lay_grid(edges: Floats, guesses: Ints, grid: Any) -> None:
    """Fills `grid`, and `guesses` with the number of edges before each of its cells."""
    # The outermost edges are often far from the rest, and would stretch the grid.
    trim = min(len(edges) // 8, 2)
    grid.origin = edges[trim]
    grid.scale = (len(guesses) - 2) / (edges[len(edges) - 1 - trim] - grid.origin)
    for cell in range(len(guesses)):
        guesses[cell] = 0
    for edge in range(len(edges)):
        guesses[_cell(edges[edge], grid.origin, grid.scale, len(guesses) - 1.0)] += 1
    before, most = 0, 1
    for cell in range(len(guesses)):
        held = guesses[cell]
        guesses[cell] = before
        before, most = before + held, max(most, held)
    grid.first_step = 1 << (bit_length(most) - 1)


@helper
def locate_all(
    values: Floats, stride: int, edges: Floats, guesses: Ints, grid: Any, missing: int, out: Ints
) -> None:
    """Locates `values[::stride]`. `edges` is followed by NaNs, as many again and one more."""
    origin, scale, first_step, last = grid.origin, grid.scale, grid.first_step, len(guesses) - 1.0
    for row in range(len(out)):
        value = values[row * stride]
        found = guesses[_cell(value, origin, scale, last)]
        step = first_step
        while step > 1:
            found += select(edges[found + step - 1] <= value, step, 0)
            step >>= 1
        out[row] = select(value == value, found + (edges[found] <= value), missing)


@kernel
def _locate(
    values: Floats, edges: Floats, guesses: Ints, grids: Records, missing: int, out: Ints
) -> None:
    lay_grid(edges[: max(len(edges) // 2, 1)], guesses, grids[0])
    locate_all(values, 1, edges, guesses, grids[0], missing, out)


def locate(values: np.ndarray, edges: np.ndarray, missing: int, out: np.ndarray) -> np.ndarray:
    """Fills `out` with each value's bin, or with `missing` for NaN."""
    padded = np.full(2 * len(edges) + 1, np.nan)
    padded[: len(edges)] = edges
    guesses = np.empty(min(CELLS_PER_EDGE * len(edges), len(values)) + 3, np.int32)
    _locate(values, padded, guesses, np.empty(1, GRID), missing, out)
    return out
