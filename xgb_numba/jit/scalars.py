"""Python numbers that behave as compiled ones do, for kernels that run without the compiler.

An integer wraps around at its width, a float32 is rounded after each step, and a division by zero
gives infinity or NaN. NumPy's scalars will not do: their comparisons give `np.bool`, for which
True + True is True, and a float32 times a Python float stays a float32.
"""

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

_NUMBERS = (int, float)


class Integer(int):
    dtype: ClassVar[np.dtype]
    lowest: ClassVar[int]
    n_values: ClassVar[int]

    def __new__(cls, value: Any) -> Self:
        return super().__new__(cls, (int(value) - cls.lowest) % cls.n_values + cls.lowest)


class Float(float):
    dtype: ClassVar[np.dtype]

    def __new__(cls, value: Any) -> Self:
        if cls.dtype.itemsize == 4:
            value = ctypes.c_float(value).value
        return super().__new__(cls, value)

    def __int__(self) -> int:
        """Compiled code turns NaN and infinity into some integer, and does not raise an error."""
        return int(self.real) if math.isfinite(self) else 0


@functools.cache
def scalar_type(dtype: Any) -> Any:
    """The class for numbers of a NumPy dtype. Calling it is a cast."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return bool
    if dtype.kind == "f":
        return type(dtype.name, (Float,), {"dtype": dtype})
    limits = {"lowest": np.iinfo(dtype).min, "n_values": 256**dtype.itemsize}
    return type(dtype.name, (Integer,), {"dtype": dtype, **limits})


Int64 = scalar_type(np.dtype(np.int64))
UInt64 = scalar_type(np.dtype(np.uint64))
Float32 = scalar_type(np.dtype(np.float32))
Float64 = scalar_type(np.dtype(np.float64))


def common_type(left: Any, right: Any) -> Any:
    """The class of the sum of two numbers."""
    if isinstance(left, float) or isinstance(right, float):
        return Float32 if type(left) is Float32 and type(right) is Float32 else Float64
    return UInt64 if _is_unsigned(left) and _is_unsigned(right) else Int64


def _is_unsigned(value: int) -> bool:
    return isinstance(value, Integer) and value.lowest == 0


@functools.singledispatch
def kernel_value(value: Any) -> Any:
    """What a kernel that runs as Python sees of a value. Arrays and structs register their own."""
    if type(value) is int:
        return Int64(value)
    if type(value) is float:
        return Float64(value)
    if isinstance(value, np.number | np.bool):
        return scalar_type(value.dtype)(value.item())
    return value


def _define_binary(name: str) -> None:
    operation = getattr(operator, f"__{name}__")

    def forward(left: Any, right: Any) -> Any:
        if not (isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS)):
            return NotImplemented
        try:
            result = operation(left.real, right.real)  # `real` is the plain int or float
        except ArithmeticError, ValueError:
            result = operation(np.array(left.real), np.array(right.real)).item()
        if name == "truediv" and isinstance(left, int) and isinstance(right, int):
            return Float64(result)
        if name in ("lshift", "rshift"):  # the count has no say in whether the result is signed
            return common_type(left, left)(result)
        return common_type(left, right)(result)

    def reflected(right: Any, left: Any) -> Any:
        return forward(left, right)

    for owner in (Integer, Float):
        setattr(owner, f"__{name}__", forward)
        setattr(owner, f"__r{name}__", reflected)


def _define_unary(operation: Callable[[Any], Any]) -> None:
    def apply(value: Any) -> Any:
        return common_type(value, value)(operation(value.real))

    for owner in (Integer, Float):
        setattr(owner, f"__{operation.__name__}__", apply)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    _define_binary(_name)
for _name in ("and", "or", "xor", "lshift", "rshift"):
    _define_binary(_name)
for _operation in (operator.neg, operator.abs, operator.invert):
    _define_unary(_operation)
