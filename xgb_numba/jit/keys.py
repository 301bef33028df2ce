"""Floats as integers of the same width that sort as they do, once read as unsigned.

Integers are compared in fewer and quicker instructions. The keys of -0.0 and 0.0 are equal, and
that of NaN has every bit set.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.lanes import LanesType

NAN_KEY = -1
_SIGN = -1 << 63


@intrinsic
def key_of(_: Any, value: Any) -> Any:
    """For a float of either width, or lanes of them."""
    in_lanes = isinstance(value, LanesType)
    width = (value.dtype if in_lanes else value).bitwidth
    whole = types.Integer.from_bitwidth(width)
    result = LanesType(whole, value.count) if in_lanes else whole

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        bits = builder.bitcast(builder.fadd(args[0], args[0].type(0.0)), kind)  # -0.0 + 0.0 is 0.0
        # A negative float has all its bits flipped, and a positive one only its sign.
        flips = builder.or_(builder.ashr(bits, kind(width - 1)), kind(whole.minval))
        is_nan = builder.fcmp_unordered("uno", args[0], args[0])
        return builder.select(is_nan, kind(NAN_KEY), builder.xor(bits, flips))

    return result(value), lower


@intrinsic
def magnitude_of(_: Any, key: Any) -> Any:
    """Undoes `key_of`, for a float that is not negative."""
    result = types.float32 if key.bitwidth == 32 else types.float64

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.and_(args[0], args[0].type(key.maxval))
        return builder.bitcast(bits, context.get_value_type(result))

    return result(key), lower


@inline
def ordered_bits(value: float) -> int:
    """A key of 64 bits that sorts as a signed integer."""
    return key_of(np.float64(value)) ^ _SIGN
