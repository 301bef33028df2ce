"""What a NumPy array is inside a kernel: an address and a length.

A kernel can index a buffer, take `len(buffer)` and drop its head with `buffer[start:]`.
Unlike Numba's arrays, buffers have no reference counts, strides or negative indices, so loops
over them vectorise and compile several times sooner. An array of several dimensions is seen
flat, in memory order. Integers of every width are read as int64, which spares kernels Numba's
rule that signed plus unsigned is a float.

Nothing checks an index unless `NUMBA_BOUNDSCHECK=1` is set.
"""

import ctypes
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    NativeValue,
    lower_builtin,
    models,
    register_model,
    unbox,
)

# The names say what a buffer holds. Its elements are plain numbers to a type checker.
Floats: TypeAlias = Any
Ints: TypeAlias = Any
Bytes: TypeAlias = Any
Records: TypeAlias = Any

CACHE_LINE = 64
DATA, SIZE = range(2)  # the members of a buffer in LLVM


class BufferType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.element = types.int64 if isinstance(dtype, types.Integer | types.Boolean) else dtype
        super().__init__(f"Buffer({dtype})")

    @property
    def mangling_args(self) -> tuple[str, list[Any]]:
        return "Buffer", [self.dtype]


@register_model(BufferType)
class BufferModel(models.StructModel):
    def __init__(self, manager: Any, buffer: BufferType) -> None:
        members = [("data", types.CPointer(buffer.dtype)), ("size", types.int64)]
        super().__init__(manager, buffer, members)


# NumPy's ABI puts the data pointer straight after the Python object header.
_DATA_OFFSET = object.__basicsize__


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fifth of the time."""
    return ctypes.c_ssize_t.from_address(id(array) + _DATA_OFFSET).value


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -address_of(raw) % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


def make_buffer(context: Any, builder: Any, buffer: BufferType, data: Any, size: Any) -> Any:
    kind = context.get_value_type(buffer)
    value = builder.insert_value(
        kind(ir.Undefined), builder.bitcast(data, kind.elements[DATA]), DATA
    )
    return builder.insert_value(value, size, SIZE)


def element_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `args[0][args[1]]`."""
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(args[0], SIZE))
    return builder.gep(builder.extract_value(args[0], DATA), [index], inbounds=True)


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        buffer, index = args
        if isinstance(buffer, BufferType) and isinstance(index, types.Integer):
            return buffer.element(buffer, types.int64)
        if isinstance(buffer, BufferType) and isinstance(index, types.SliceType):
            return buffer(buffer, index)
        return None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        buffer = args[0]
        if isinstance(buffer, BufferType):
            return types.none(buffer, types.int64, buffer.dtype)
        return None


@lower_builtin(operator.getitem, BufferType, types.Integer)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.args[0].dtype
    value = context.unpack_value(builder, dtype, element_address(context, builder, signature, args))
    return context.cast(builder, value, dtype, signature.return_type)


@lower_builtin(operator.setitem, BufferType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = element_address(context, builder, signature, args)
    context.pack_value(builder, signature.args[0].dtype, args[2], address)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, BufferType, types.SliceType)
def _tail(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`buffer[start:]` or `buffer[start:stop]`, with bounds that are not negative."""
    (data, size), (start, stop) = (cgutils.unpack_tuple(builder, pair, 2) for pair in args)
    stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
    data = builder.gep(data, [start])
    return make_buffer(context, builder, signature.args[0], data, builder.sub(stop, start))


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return types.int64(*args) if isinstance(args[0], BufferType) else None


@lower_builtin(len, BufferType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], SIZE)


@unbox(BufferType)
def _from_array(buffer: BufferType, array: Any, c: Any) -> NativeValue:
    field = c.builder.gep(
        c.builder.bitcast(array, cgutils.voidptr_t), [ir.IntType(64)(_DATA_OFFSET)]
    )
    data = c.builder.load(c.builder.bitcast(field, cgutils.voidptr_t.as_pointer()))
    size = read_int_attribute(c, array, "size")
    return NativeValue(make_buffer(c.context, c.builder, buffer, data, size))


def read_int_attribute(c: Any, owner: Any, name: str) -> Any:
    attribute = c.pyapi.object_getattr_string(owner, name)
    value = c.pyapi.long_as_longlong(attribute)
    c.pyapi.decref(attribute)
    return value
