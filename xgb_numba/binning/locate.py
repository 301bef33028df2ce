"""Counts the thresholds at or below a value: `np.searchsorted(thresholds, value, "right")`, sooner.

An even grid over the thresholds gives a first guess, which is nearly always within two of the
answer. Only a value in a crowded interval of the grid needs a search.

    thresholds        |   |  | || |      |        |
    intervals     [       ][      ][      ][      ][      ]
    guesses           0        2       6       7       8
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import bit_length, reinterpret, select
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import ALL_BUT_SIGN, clamp, round_to_int

_INTERVALS_PER_THRESHOLD = 4
_CHUNK_VALUES = 128
_NAN_KEY = -1 << 63

# The work space is one array of int64. It starts with scratch for a chunk of values, and goes on
# with the grid's guesses as int32, and then its thresholds as integer keys.
_SCRATCH_WORDS = 2 * _CHUNK_VALUES

GRID = np.dtype(
    [
        ("n_intervals", np.int64),
        # A value's interval is `(value - origin) * scale`, rounded.
        ("origin", np.float64),
        ("scale", np.float64),
        ("first_stride", np.int64),  # of a binary search through the most crowded interval
    ]
)


def grid_size(n_thresholds: Any, n_values: Any) -> tuple[Any, Any]:
    """The intervals of a grid and the words of its work space. Takes numbers or arrays."""
    # More intervals than values would cost more to set up than they save.
    wanted = np.minimum(_INTERVALS_PER_THRESHOLD * n_thresholds, n_values)
    guess_words = wanted // 2 + 2
    key_words = 2 * n_thresholds + 3  # which is as far as a search can look
    return 2 * guess_words, _SCRATCH_WORDS + guess_words + key_words


@inline
def _guesses_and_keys(grid: Any, work: Ints) -> tuple[Ints, Ints]:
    """Finds a grid's two arrays in its work space."""
    guesses = reinterpret(work[_SCRATCH_WORDS:], np.int32)
    return guesses, work[_SCRATCH_WORDS + grid.n_intervals // 2 :]


@inline
def _interval_of(value: float, origin: float, scale: float, last_interval: float) -> int:
    """The interval of the grid that is nearest to a value."""
    return round_to_int(clamp((value - origin) * scale, 0.0, last_interval))


@helper
def lay_grid(thresholds: Floats, grid: Any, work: Ints) -> None:
    """Sets up a grid. An interval's guess is the number of thresholds in those before it."""
    guesses, keys = _guesses_and_keys(grid, work)
    n_thresholds = len(thresholds)
    grid.origin = 0.0
    grid.scale = 0.0
    if n_thresholds > 1:
        # The outermost thresholds are often far from the rest, and would stretch the grid.
        n_trimmed = min(n_thresholds // 8, 2)
        grid.origin = thresholds[n_trimmed]
        span = thresholds[n_thresholds - 1 - n_trimmed] - grid.origin
        grid.scale = (grid.n_intervals - 2) / span

    for interval in range(grid.n_intervals):
        guesses[interval] = 0
    for index in range(n_thresholds):
        threshold = thresholds[index]
        guesses[_interval_of(threshold, grid.origin, grid.scale, grid.n_intervals - 1.0)] += 1
        keys[index] = ordered_bits(threshold)
    for index in range(n_thresholds, 2 * n_thresholds + 3):
        keys[index] = ALL_BUT_SIGN

    n_before = 0
    most_in_one = 1
    for interval in range(grid.n_intervals):
        n_inside = guesses[interval]
        guesses[interval] = n_before
        n_before += n_inside
        most_in_one = max(most_in_one, n_inside)
    grid.first_stride = 1 << (bit_length(most_in_one) - 1)


@helper
def _search(keys: Ints, found: int, stride: int, key: int) -> int:
    """Moves `found` on until it is within one threshold of the answer."""
    while stride > 1:
        found += select(keys[found + stride - 1] <= key, stride, 0)
        stride >>= 1
    return found


@helper
def locate_in_grid(values: Floats, grid: Any, work: Ints, missing_code: int, out: Ints) -> None:
    """Fills `out` with the bins of the first values, in a grid that has been laid."""
    guesses, threshold_keys = _guesses_and_keys(grid, work)
    origin, scale, last_interval = grid.origin, grid.scale, grid.n_intervals - 1.0
    first_stride = grid.first_stride
    keys, intervals = work, work[_CHUNK_VALUES:]
    # Two short loops, of which the first is vectorised, are quicker than one long one.
    for start in range(0, len(out), _CHUNK_VALUES):
        count = min(_CHUNK_VALUES, len(out) - start)
        codes = out[start:]
        for row in range(count):
            value = np.float64(values[start + row])
            intervals[row] = _interval_of(value, origin, scale, last_interval)
            keys[row] = select(value == value, ordered_bits(value), _NAN_KEY)
        for row in range(count):
            key = keys[row]
            found = guesses[intervals[row]]
            if threshold_keys[found + 2] <= key:
                found = _search(threshold_keys, found, first_stride, key)
            found += (threshold_keys[found] <= key) + (threshold_keys[found + 1] <= key)
            codes[row] = select(key == _NAN_KEY, missing_code, found)


@kernel
def _locate(
    values: Floats, thresholds: Floats, grids: Records, work: Ints, missing_code: int, out: Ints
) -> None:
    """Lays the one grid in `grids`, and locates the values in it."""
    lay_grid(thresholds, grids[0], work)
    locate_in_grid(values, grids[0], work, missing_code, out)


def locate(
    values: np.ndarray, thresholds: np.ndarray, missing_code: int, out: np.ndarray
) -> np.ndarray:
    """Fills `out` with each value's bin, or `missing_code` for NaN. Thresholds are float64."""
    n_intervals, n_words = grid_size(len(thresholds), len(values))
    grids = np.empty(1, GRID)
    grids["n_intervals"] = n_intervals
    _locate(values, thresholds, grids, np.empty(n_words, np.int64), missing_code, out)
    return out
