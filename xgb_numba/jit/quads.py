"""*Quads*: `lanes` of four 64-bit numbers, for vectors that are too short to fill eight.

They have the operators of all lanes, and `store` and `where` take them.
"""

from typing import Any

import numpy as np
from numba import types

from xgb_numba.jit.extending import compiled_form
from xgb_numba.jit.lanes import Lanes, LanesType, vector_address

QUAD = 4


def load_quad(buffer: Any, start: int) -> Any:
    """Four elements from `buffer[start:]`."""
    return Lanes(buffer.run(start, QUAD).copy())


@compiled_form(load_quad)
def _load_quad(_: Any, buffer: Any, start: Any) -> Any:
    quad = LanesType(buffer.dtype, QUAD)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        buffer, start = args
        vector = context.get_value_type(quad)
        return builder.load(vector_address(context, builder, buffer, start, vector, QUAD), align=1)

    return quad(buffer, types.int64), emit


def to_float64(quad: Any) -> Any:
    """Converts signed integers."""
    return Lanes(quad.values.astype(np.float64))


@compiled_form(to_float64)
def _to_float64(_: Any, quad: Any) -> Any:
    result = LanesType(types.float64, QUAD)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(result))

    return result(quad), emit
