"""What a NumPy array is inside a kernel: a *buffer*, which is an address and a length.

A kernel can index a buffer, take `len(buffer)` and slice it with `buffer[start:stop]`. Unlike
Numba's arrays, buffers have no reference counts, strides or negative indices, so loops over them
vectorise and compile several times sooner. An array of several dimensions must be in C order, and
is seen flat. Integers of every width are read as int64, which spares kernels Numba's rule that
signed plus unsigned is a float.

Compiled code checks no index unless `NUMBA_BOUNDSCHECK=1` is set.
"""

import ctypes
import operator
import platform
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from xgb_numba.jit.scalars import Int64, kernel_value, scalar_type

# The names say what a buffer holds. Its elements are plain numbers to a type checker.
type Floats = Any
type Ints = Any
type Bytes = Any
type Records = Any

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
CACHE_LINE = 128 if IS_ARM else 64  # in bytes; Apple's cores have the longer lines

# NumPy's ABI puts an array's data pointer straight after the Python object header.
ARRAY_DATA_OFFSET = object.__basicsize__


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fifth of the time."""
    return ctypes.c_ssize_t.from_address(id(array) + ARRAY_DATA_OFFSET).value


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -address_of(raw) % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


# ---- As plain Python


class Buffer:
    """A buffer in a kernel that runs as Python. It checks every index."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.reshape(-1)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            if index.step is not None or min(index.start or 0, index.stop or 0) < 0:
                raise IndexError(f"A buffer's slice has no step or negative bound, unlike {index}.")
            return Buffer(self.array[index])
        self.check(index)
        if self.array.dtype.kind in "biu":
            return Int64(self.array.item(index))
        return kernel_value(self.array[index])

    def __setitem__(self, index: int, value: Any) -> None:
        self.check(index)
        if isinstance(value, Record):
            self.array[index] = vars(value)["fields"]
        else:
            self.array[index] = scalar_type(self.array.dtype)(value)

    def __repr__(self) -> str:
        return f"Buffer({self.array!r})"

    def check(self, index: int) -> None:
        if not 0 <= index < len(self.array):
            raise IndexError(f"Index {index} is outside a buffer of length {len(self.array)}.")

    def run(self, start: int, count: int) -> np.ndarray:
        """A view of `count` elements, all of which must exist."""
        if count > 0:
            self.check(start)
            self.check(start + count - 1)
        return self.array[start : start + count]


class Record:
    """An element of a structured array, whose fields are read and written as attributes."""

    def __init__(self, fields: np.void) -> None:
        vars(self)["fields"] = fields

    def __getattr__(self, name: str) -> Any:
        fields = vars(self)["fields"]
        if name not in fields.dtype.names:
            raise AttributeError(name)
        return kernel_value(fields[name])

    def __setattr__(self, name: str, value: Any) -> None:
        fields = vars(self)["fields"]
        fields[name] = scalar_type(fields.dtype[name])(value)

    def __repr__(self) -> str:
        fields = vars(self)["fields"]
        return f"Record({dict(zip(fields.dtype.names, fields.item(), strict=True))})"


kernel_value.register(np.ndarray, Buffer)
kernel_value.register(np.void, Record)


# ---- Compiled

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
class _BufferModel(models.StructModel):
    def __init__(self, manager: Any, buffer: BufferType) -> None:
        members = [("data", types.CPointer(buffer.dtype)), ("size", types.int64)]
        super().__init__(manager, buffer, members)


def make_buffer(context: Any, builder: Any, buffer: BufferType, data: Any, size: Any) -> Any:
    pair = context.get_value_type(buffer)
    data = builder.bitcast(data, pair.elements[DATA])
    return builder.insert_value(builder.insert_value(pair(ir.Undefined), data, DATA), size, SIZE)


def check_index(context: Any, builder: Any, index: Any, size: Any) -> None:
    """With bounds checks on, emits an IndexError unless `0 <= index < size`."""
    if numba.config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, size)


def element_address(context: Any, builder: Any, buffer: Any, index: Any, count: int = 1) -> Any:
    """The address of `buffer[index]`, from which `count` elements will be read or written."""
    size = builder.extract_value(buffer, SIZE)
    check_index(context, builder, index, builder.sub(size, size.type(count - 1)))
    return builder.gep(builder.extract_value(buffer, DATA), [index], inbounds=True)


@type_callable(operator.getitem)
def _type_of_read(_: Any) -> Any:
    def typer(buffer: Any, index: Any) -> Any:
        if not isinstance(buffer, BufferType):
            return None
        if isinstance(index, types.Integer):
            return buffer.element(buffer, types.int64)
        if isinstance(index, types.SliceType) and not index.has_step:
            return buffer(buffer, index)
        return None

    return typer


@type_callable(operator.setitem)
def _type_of_write(_: Any) -> Any:
    def typer(buffer: Any, index: Any, value: Any) -> Any:
        if isinstance(buffer, BufferType) and isinstance(index, types.Integer | types.Boolean):
            return types.none(buffer, types.int64, buffer.dtype)
        return None

    return typer


@type_callable(len)
def _type_of_length(_: Any) -> Any:
    return lambda buffer: types.int64 if isinstance(buffer, BufferType) else None


@lower_builtin(operator.getitem, BufferType, types.Integer)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.args[0].dtype
    value = context.unpack_value(builder, dtype, element_address(context, builder, *args))
    return context.cast(builder, value, dtype, signature.return_type)


@lower_builtin(operator.setitem, BufferType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    buffer, index, value = args
    address = element_address(context, builder, buffer, index)
    context.pack_value(builder, signature.args[0].dtype, value, address)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, BufferType, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data, size = cgutils.unpack_tuple(builder, args[0], 2)
    start, stop = cgutils.unpack_tuple(builder, args[1], 2)
    stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
    for bound in (start, stop):  # either may lie past the end, but not before the beginning
        check_index(context, builder, bound, size.type(types.int64.maxval))
    data = builder.gep(data, [start])
    return make_buffer(context, builder, signature.args[0], data, builder.sub(stop, start))


@lower_builtin(len, BufferType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], SIZE)
