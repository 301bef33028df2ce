"""Single instructions that Python cannot spell. `extending` explains how each is written twice."""

import operator
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from xgb_numba.jit.buffers import (
    DATA,
    SIZE,
    Buffer,
    BufferType,
    Ints,
    check_index,
    element_address,
    make_buffer,
)
from xgb_numba.jit.extending import I32, I64, POINTER, call_by_name, compiled_form
from xgb_numba.jit.scalars import common_type

# ---- Bits


def _emit_bitcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


def bits_of(value: float) -> int:
    """The 64 bits of a float64, as an int64."""
    return struct.unpack("q", struct.pack("d", value))[0]


@compiled_form(bits_of)
def _bits_of(_: Any, value: Any) -> Any:
    return types.int64(types.float64), _emit_bitcast


def float_from_bits(bits: int) -> float:
    return struct.unpack("d", struct.pack("Q", _unsigned(bits)))[0]


@compiled_form(float_from_bits)
def _float_from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), _emit_bitcast


def _unsigned(bits: int) -> int:
    return int(bits) % 2**64


def shift_right(bits: int, count: int) -> int:
    """`bits >> count` that fills with zeros. AVX2 has no 64-bit shift that keeps the sign."""
    return _unsigned(bits) >> int(count)


@compiled_form(shift_right)
def _shift_right(_: Any, bits: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(*args)

    return types.int64(types.int64, types.int64), emit


def bit_length(bits: int) -> int:
    return _unsigned(bits).bit_length()


@compiled_form(bit_length)
def _bit_length(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


def count_ones(bits: int) -> int:
    return _unsigned(bits).bit_count()


@compiled_form(count_ones)
def _count_ones(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


# ---- Choices


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice with no branch to mispredict. Both values are computed, and take one type."""
    chosen = if_true if condition else if_false
    return chosen if type(if_true) is type(if_false) else common_type(if_true, if_false)(chosen)


@compiled_form(select)
def _select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    common = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))
    return common(types.boolean, common, common), emit


def minimum(first: Any, second: Any) -> Any:
    """What `min` means in a kernel."""
    return select(second < first, second, first)


def maximum(first: Any, second: Any) -> Any:
    """What `max` means in a kernel."""
    return select(second > first, second, first)


def _define_extreme(function: Callable[..., Any], beats: Callable[[Any, Any], bool]) -> None:
    @compiled_form(function)
    def _extreme(typing: Any, first: Any, second: Any) -> Any:
        common = typing.unify_types(types.unliteral(first), types.unliteral(second))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first, second = args
            compare = context.get_function(beats, types.boolean(common, common))
            return builder.select(compare(builder, (second, first)), second, first)

        return common(common, common), emit


_define_extreme(minimum, operator.lt)
_define_extreme(maximum, operator.gt)


# ---- Memory


def reinterpret(buffer: Any, dtype: Any) -> Any:
    """The same memory, as whole elements of another dtype."""
    n_elements = buffer.array.nbytes // dtype.dtype.itemsize
    return Buffer(np.frombuffer(buffer.array, dtype.dtype, n_elements))


@compiled_form(reinterpret)
def _reinterpret(_: Any, buffer: Any, dtype: Any) -> Any:
    result = BufferType(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, count = cgutils.unpack_tuple(builder, args[0], 2)
        bits = builder.mul(count, I64(buffer.dtype.bitwidth))
        size = builder.sdiv(bits, I64(result.dtype.bitwidth))
        return make_buffer(context, builder, result, data, size)

    return result(buffer, dtype), emit


def prefetch(buffer: Any, index: int) -> None:
    """Starts loading `buffer[index]` into the cache, and changes no result. Any index is safe."""


@compiled_form(prefetch)
def _prefetch(_: Any, buffer: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.extract_value(args[0], DATA)
        address = builder.bitcast(builder.gep(data, [args[1]]), POINTER)
        for_reading, in_every_cache, as_data = I32(0), I32(3), I32(1)
        hints = for_reading, in_every_cache, as_data
        call_by_name(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.none(buffer, types.int64), emit


def copy(target: Any, source: Any, count: int) -> None:
    """Copies the first `count` elements between buffers of one dtype, which may overlap."""
    target.run(0, count)[:] = source.run(0, count)


@compiled_form(copy)
def _copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *buffers, count = args
        for buffer in buffers:
            size = builder.extract_value(buffer, SIZE)
            check_index(context, builder, count, builder.add(size, I64(1)))
        addresses = [builder.extract_value(buffer, DATA) for buffer in buffers]
        cgutils.raw_memmove(builder, *addresses, count, target.dtype.bitwidth // 8)

    return types.none(target, target, types.int64), emit


def add_pair(words: Ints, index: int, first: int, second: int) -> None:
    """Two additions to neighbouring int64 words, in one 128-bit instruction."""
    words[index] += first
    words[index + 1] += second


@compiled_form(add_pair)
def _add_pair(_: Any, words: Any, index: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words, index, first, second = args
        pair = ir.VectorType(I64, 2)
        address = element_address(context, builder, words, index, count=2)
        address = builder.bitcast(address, pair.as_pointer())
        addend = builder.insert_element(pair(ir.Undefined), first, I32(0))
        addend = builder.insert_element(addend, second, I32(1))
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.none(words, types.int64, types.int64, types.int64), emit


# ---- Words that several threads share. Kernels that run as Python use only one thread.


def atomic_load(words: Ints, index: int) -> int:
    """Also makes visible all that the word's writer had written before it."""
    return words[index]


@compiled_form(atomic_load)
def _atomic_load(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element_address(context, builder, *args), "acquire", 8)

    return types.int64(words, types.int64), emit


def atomic_store(words: Ints, index: int, value: int) -> None:
    words[index] = value


@compiled_form(atomic_store)
def _atomic_store(_: Any, words: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words, index, value = args
        builder.store_atomic(value, element_address(context, builder, words, index), "release", 8)

    return types.none(words, types.int64, types.int64), emit


def atomic_add(words: Ints, index: int, value: int) -> int:
    """Returns the word as it was before."""
    before = words[index]
    words[index] = before + value
    return before


@compiled_form(atomic_add)
def _atomic_add(_: Any, words: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, index, value = args
        address = element_address(context, builder, words, index)
        return builder.atomic_rmw("add", address, value, "acq_rel")

    return types.int64(words, types.int64, types.int64), emit
