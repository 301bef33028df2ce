"""Reads a list of objects with one layout, such as a forest's trees, a key at a time.

Such an object is a series of steps. Each is fixed bytes, then an integer, and then as many items
as that integer says: the numbers of an array, the bytes of a string, or none if it is the value.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import Rows, Runs, offsets
from xgb_numba.booster.files.ubjson.write import MARKERS, key_bytes
from xgb_numba.runtime.buffers import Bytes, Ints
from xgb_numba.runtime.compile import kernel

# For each byte, the size of the integer that it is the marker of, or 0.
_WIDTHS = np.zeros(256, np.int64)
_WIDTHS[list(b"iUIlL")] = 1, 1, 2, 4, 8
_UNSIGNED = ord("U")


def read_rows(
    data: bytes | bytearray, start: int, n_rows: int, example: Any
) -> tuple[Rows, int] | None:
    """The objects and where they end, or None unless all are whole and laid out like `example`."""
    if not (isinstance(example, dict) and _is_flat(example)):
        return None
    heads = [b""]
    item_sizes: list[int] = []
    _add_steps(example, heads, item_sizes)
    template = b"".join(heads)
    if n_rows * len(template) > len(data) - start:
        return None
    integers, positions = np.empty((2, n_rows, len(item_sizes)), np.int64)
    end = _locate(
        np.frombuffer(data, np.uint8),
        start,
        np.frombuffer(template, np.uint8),
        offsets(list(map(len, heads))),
        np.array(item_sizes, np.int64),
        _WIDTHS,
        integers,
        positions,
    )
    if end < 0:
        return None
    steps = zip(integers.T, positions.T, strict=True)
    return _gather(memoryview(data), n_rows, example, steps), end


def _is_flat(value: Any) -> bool:
    """Whether steps can describe it: objects of arrays, strings and integers."""
    if isinstance(value, dict):
        return len(value) > 0 and all(map(_is_flat, value.values()))
    return type(value) in (np.ndarray, str, int)


def _add_steps(value: Any, heads: list[bytes], item_sizes: list[int]) -> None:
    """The last of `heads` is the fixed bytes since the last step."""
    if isinstance(value, dict):
        heads[-1] += b"{"
        for key, item in value.items():
            heads[-1] += key_bytes(key)
            _add_steps(item, heads, item_sizes)
        heads[-1] += b"}"
        return
    if isinstance(value, np.ndarray):
        head, item_size = b"[$%c#" % MARKERS[value.dtype.newbyteorder("=")], value.itemsize
    else:
        head, item_size = (b"S", 1) if isinstance(value, str) else (b"", 0)
    heads[-1] += head
    heads.append(b"")
    item_sizes.append(item_size)


@kernel
def _locate(
    data: Bytes,
    at: int,
    template: Bytes,
    head_starts: Ints,
    item_sizes: Ints,
    widths: Ints,
    integers: Ints,
    positions: Ints,
) -> int:
    """Finds each step's integer and where its items start. Returns the end, or -1 at a misfit.

    `data` may hold anything, so every read is checked against its length.
    """
    n_steps = len(item_sizes)
    for first in range(0, len(integers), n_steps):
        for step in range(n_steps + 1):
            for index in range(head_starts[step], head_starts[step + 1]):
                if at >= len(data) or data[at] != template[index]:
                    return -1
                at += 1
            if step == n_steps:  # the closing braces
                break
            width = widths[data[at]] if at < len(data) else 0
            if width == 0 or at + width >= len(data):
                return -1
            if data[at + 1] >= 128 and data[at] != _UNSIGNED:  # negative
                return -1
            integer = 0
            for index in range(at + 1, at + 1 + width):
                integer = integer << 8 | data[index]
            if integer > len(data):
                return -1
            integers[first + step], positions[first + step] = integer, at + 1 + width
            at += 1 + width + integer * item_sizes[step]
    return at


def _gather(
    data: memoryview, n_rows: int, example: Any, steps: Iterator[tuple[np.ndarray, np.ndarray]]
) -> Any:
    """The column of which `example` is the first value."""
    if isinstance(example, dict):
        columns = {key: _gather(data, n_rows, item, steps) for key, item in example.items()}
        return Rows(n_rows, columns)
    integers, starts = next(steps)
    if isinstance(example, int):
        return integers.tolist()
    stops = starts + integers * (1 if isinstance(example, str) else example.itemsize)
    spans = zip(starts.tolist(), stops.tolist(), strict=True)
    if isinstance(example, str):
        return [str(data[start:stop], "utf-8") for start, stop in spans]
    joined = b"".join([data[start:stop] for start, stop in spans if stop > start])
    return Runs(np.frombuffer(joined, example.dtype), offsets(integers))
