"""Checked access to a parsed model file, which may hold anything."""

import struct
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

MAX_BYTES = 2**31 - 1
MAX_DEPTH = 32
MAX_OUTPUTS = 2**20
# Of nodes, of listed categories and of words of category bits, each over the whole forest.
MAX_ENTRIES = 2**27

_REQUIRED: Any = object()
_STRUCT_CODES = {"uint8": "B", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
_PACKING = {np.dtype(name): code for name, code in _STRUCT_CODES.items()}


class Runs(NamedTuple):
    """An array for each tree, end to end."""

    values: np.ndarray
    starts: np.ndarray


class Rows(NamedTuple):
    """A list of objects with the same keys, held by key. Both encodings write one as a list."""

    n_rows: int
    # For each key: `Runs`, `Rows`, a list with each object's value, or a string that all share.
    columns: dict[str, Any]

    def objects(self) -> list[dict[str, Any]]:
        cells = map(self._cells, self.columns.values())
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]

    def _cells(self, column: Any) -> list[Any]:
        if isinstance(column, Runs):
            return [column.values[start:stop] for start, stop in pairwise(column.starts.tolist())]
        if isinstance(column, Rows):
            return column.objects()
        return column if isinstance(column, list) else [column] * self.n_rows


def invalid(reason: str) -> ValueError:
    return ValueError(f"Invalid model file: {reason}.")


def require(condition: Any, reason: str) -> None:
    """Refuse the file unless `condition`, a truth value or an array of them, holds throughout."""
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise invalid(reason)


def get(block: dict[str, Any], name: str, kind: Any, default: Any = _REQUIRED) -> Any:
    value = block.get(name, default)
    if value is _REQUIRED:
        raise invalid(f"{name!r} is absent")
    if value is not default and not isinstance(value, kind):
        raise invalid(f"{name!r} has the wrong type")
    return value


def get_list(block: dict[str, Any], name: str, kind: Any, default: Any = _REQUIRED) -> list[Any]:
    items = get(block, name, list, default)
    require(all(isinstance(item, kind) for item in items), f"{name!r} holds the wrong type")
    return items


def get_count(block: dict[str, Any], name: str, limit: int, default: Any = _REQUIRED) -> int:
    """A whole number, which XGBoost stores as a string."""
    text = get(block, name, str, default)
    if not (text.isdecimal() and len(text) < 20 and (count := int(text)) <= limit):
        raise invalid(f"{name!r} must be a whole number of at most {limit}")
    return count


def get_array(block: dict[str, Any], name: str, dtype: Any, default: Any = _REQUIRED) -> np.ndarray:
    """A list of numbers, in `dtype` or in a type that converts to it without loss."""
    values = get(block, name, (np.ndarray, list), default)
    if isinstance(values, np.ndarray):
        if np.can_cast(values.dtype, dtype):
            return values
        values = values.tolist()
    # Unlike NumPy, `struct` refuses strings, nested lists, fractions and overflow.
    try:
        packed = struct.pack(f"={len(values)}{_PACKING[np.dtype(dtype)]}", *values)
    except (struct.error, OverflowError):
        raise invalid(f"{name!r} must hold {np.dtype(dtype)} numbers") from None
    return np.frombuffer(packed, dtype)


def get_runs(blocks: Rows | list[dict[str, Any]], name: str, dtype: Any) -> Runs:
    """The list of numbers that each block has under a name. An absent one is empty."""
    if isinstance(blocks, Rows):
        runs = get(blocks.columns, name, Runs, None)
        if runs is None:
            return Runs(np.empty(0, dtype), np.zeros(blocks.n_rows + 1, np.int64))
        return Runs(get_array({name: runs.values}, name, dtype).astype(dtype), runs.starts)
    arrays = [get_array(block, name, dtype, []) for block in blocks]
    values = np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype)
    return Runs(values, offsets(list(map(len, arrays))))


def offsets(sizes: Any) -> np.ndarray:
    """Where each of these runs starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes
    return starts.cumsum(out=starts)


def require_offsets(starts: np.ndarray, total: int, name: str) -> None:
    ends_agree = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
    require(ends_agree and (starts[:-1] <= starts[1:]).all(), f"{name} must rise from 0 to {total}")


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions `start, ..., start + size - 1` of every pair, end to end."""
    firsts = offsets(sizes)
    return np.repeat(starts - firsts[:-1], sizes) + np.arange(firsts[-1])
