"""JSON as XGBoost uses it, which has the bare words NaN and Infinity."""

import contextlib
import json
import uuid
from collections.abc import Callable
from typing import Any

import orjson

from xgb_numba.io.fields import invalid
from xgb_numba.io.json_trees import read_trees, write_trees
from xgb_numba.io.tree_arrays import TreeArrays

# Inside a string the quotes would be escaped, so this is always a key.
_TREES_KEY = b',"trees":'
# Stands for a large value while the rest is printed or parsed. No file can know it.
_STAND_IN = uuid.uuid4().hex


def dumps(document: dict[str, Any]) -> bytearray:
    """A `memoryview` stands for a string that is already encoded, and needs no escapes."""
    large: list[tuple[Any, ...]] = []

    def set_aside(value: TreeArrays | memoryview) -> str:
        if isinstance(value, TreeArrays):
            large.append((b"[", write_trees(value), b"]"))
        else:
            large.append((b'"', value, b'"'))
        return _STAND_IN

    # Joining the large values in afterwards copies them once, where orjson would three times.
    text = orjson.dumps(document, default=set_aside, option=orjson.OPT_SERIALIZE_NUMPY)
    *befores, last = text.split(orjson.dumps(_STAND_IN))
    parts = [part for before, own in zip(befores, large, strict=True) for part in (before, *own)]
    return bytearray().join([*parts, last])


def loads(text: bytes | bytearray) -> Any:
    """The "trees" list comes as `TreeArrays` if it has the usual form."""
    start = text.find(_TREES_KEY) + len(_TREES_KEY)
    if start >= len(_TREES_KEY) and (found := read_trees(text, start)):
        trees, end = found

        def with_trees(block: dict[str, Any]) -> dict[str, Any]:
            return block | {"trees": trees} if block.get("trees") == _STAND_IN else block

        view = memoryview(text)
        # An error is left to the parse of the whole text, which knows its position.
        with contextlib.suppress(ValueError):
            rest = b"".join((view[:start], orjson.dumps(_STAND_IN), view[end:]))
            return loads_exactly(rest, with_trees)
    try:
        return orjson.loads(text)  # quicker, but it rounds integers of over 64 bits
    except orjson.JSONDecodeError:
        return loads_exactly(text)


def loads_exactly(text: bytes | bytearray, object_hook: Callable[[Any], Any] | None = None) -> Any:
    """With the standard library, which also reads the bare words."""
    try:
        return json.loads(text, object_hook=object_hook)
    except RecursionError:
        raise invalid("it is nested too deeply") from None
    except ValueError as error:
        raise invalid(f"its JSON is cut short or malformed ({error})") from None
