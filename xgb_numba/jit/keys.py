"""Floats as *keys*: integers of the same width that sort as the floats do, once read as unsigned.

Integers are compared in fewer and quicker instructions. The keys of -0.0 and 0.0 are equal, and
that of NaN has every bit set.
"""

from typing import Any

import numpy as np
from numba import types

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.extending import compiled_form
from xgb_numba.jit.lanes import Lanes, LanesType
from xgb_numba.jit.scalars import kernel_value

NAN_KEY = -1
_SIGN = -1 << 63


def key_of(value: Any) -> Any:
    """Takes a float of either width, or lanes of them."""
    if isinstance(value, Lanes):
        return Lanes(_keys_of(value.values))
    return _keys_of(np.array([value], kernel_value(value).dtype))[0]


def _keys_of(values: np.ndarray) -> np.ndarray:
    bits = (values + 0).view(f"i{values.itemsize}")  # -0.0 + 0 is 0.0
    # A negative float has all its bits flipped, and a positive one only its sign.
    keys = np.where(bits < 0, ~bits, bits ^ np.iinfo(bits.dtype).min)
    return np.where(np.isnan(values), NAN_KEY, keys)


@compiled_form(key_of)
def _key_of(_: Any, value: Any) -> Any:
    in_lanes = isinstance(value, LanesType)
    width = (value.dtype if in_lanes else value).bitwidth
    key = types.int32 if width == 32 else types.int64
    result = LanesType(key, value.count) if in_lanes else key

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = context.get_value_type(result)
        bits = builder.bitcast(builder.fadd(args[0], args[0].type(0.0)), integer)
        flips = builder.or_(builder.ashr(bits, integer(width - 1)), integer(key.minval))
        is_nan = builder.fcmp_unordered("uno", args[0], args[0])
        return builder.select(is_nan, integer(NAN_KEY), builder.xor(bits, flips))

    return result(value), emit


def magnitude_of(key: Any) -> Any:
    """Undoes `key_of`, for a float that is not negative."""
    size = key.dtype.itemsize
    without_sign = int(key) % 2 ** (8 * size - 1)
    return np.array([without_sign], f"i{size}").view(f"f{size}")[0]


@compiled_form(magnitude_of)
def _magnitude_of(_: Any, key: Any) -> Any:
    result = types.float32 if key.bitwidth == 32 else types.float64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        without_sign = builder.and_(args[0], args[0].type(2 ** (key.bitwidth - 1) - 1))
        return builder.bitcast(without_sign, context.get_value_type(result))

    return result(key), emit


@inline
def ordered_bits(value: float) -> int:
    """A key of 64 bits that sorts as a signed integer."""
    return key_of(np.float64(value)) ^ _SIGN
