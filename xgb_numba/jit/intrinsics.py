"""Single instructions that Python cannot spell, as portable LLVM IR."""

import operator
import platform
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from xgb_numba.jit.buffers import DATA, BufferType, element_address, make_buffer

I32, I64 = ir.IntType(32), ir.IntType(64)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _bitcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    return types.int64(types.float64), _bitcast


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), _bitcast


@intrinsic
def shift_right(_: Any, bits: Any, count: Any) -> Any:
    """`bits >> count` that fills with zeros. AVX2 has no 64-bit shift that keeps the sign."""
    return types.int64(types.int64, types.int64), lambda _, builder, __, args: builder.lshr(*args)


@intrinsic
def bit_length(_: Any, bits: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), lower


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, with no branch to mispredict."""

    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))
    return kind(types.boolean, kind, kind), lower


def _chooser(prefers: Callable[[Any, Any], bool]) -> Any:
    def choose(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(types.unliteral(first), types.unliteral(second))

        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            compare = context.get_function(prefers, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), lower

    return intrinsic(choose)


# Numba compiles a function for each use of these with new types, which adds up to half a second.
BUILT_INS = {"min": _chooser(operator.lt), "max": _chooser(operator.gt)}


@intrinsic
def reinterpret(_: Any, buffer: Any, dtype: Any) -> Any:
    """`buffer.view(dtype)`."""
    result = BufferType(dtype.instance_type)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data, count = cgutils.unpack_tuple(builder, args[0], 2)
        bits = builder.mul(count, I64(buffer.dtype.bitwidth))
        size = builder.sdiv(bits, I64(result.dtype.bitwidth))
        return make_buffer(context, builder, result, data, size)

    return result(buffer, dtype), lower


@intrinsic
def prefetch(_: Any, buffer: Any, index: Any) -> Any:
    """Starts loading `buffer[index]` into the cache. Any index is safe."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = builder.extract_value(args[0], DATA)
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.none(buffer, types.int64), lower


@intrinsic
def copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    """`target[:count] = source[:count]`, for buffers of one dtype."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        to, origin = (builder.extract_value(arg, DATA) for arg in args[:2])
        cgutils.raw_memmove(builder, to, origin, args[2], target.dtype.bitwidth // 8)

    return types.none(target, target, types.int64), lower


@intrinsic
def add_pair(_: Any, words: Any, index: Any, first: Any, second: Any) -> Any:
    """Adds to `words[index]` and `words[index + 1]` with one 128-bit instruction."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(I64, 2)
        address = element_address(context, builder, signature, args)
        address = builder.bitcast(address, pair.as_pointer())
        addend = builder.insert_element(pair(ir.Undefined), args[2], I32(0))
        addend = builder.insert_element(addend, args[3], I32(1))
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.none(words, types.int64, types.int64, types.int64), lower


@intrinsic
def atomic_load(_: Any, words: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element_address(context, builder, signature, args), "acquire", 8)

    return types.int64(words, types.int64), lower


@intrinsic
def atomic_store(_: Any, words: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, signature, args)
        builder.store_atomic(args[2], address, "release", 8)

    return types.none(words, types.int64, types.int64), lower


@intrinsic
def atomic_add(_: Any, words: Any, index: Any, value: Any) -> Any:
    """Returns the word as it was before."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, signature, args)
        return builder.atomic_rmw("add", address, args[2], "acq_rel")

    return types.int64(words, types.int64, types.int64), lower


@intrinsic
def pause(_: Any) -> Any:
    """Tells a core that has the instruction that this is a waiting loop."""

    def lower(_: Any, builder: Any, __: Any, ___: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), lower


@intrinsic
def yield_core(_: Any) -> Any:
    """Lets another thread that is ready to run have this core."""

    def lower(_: Any, builder: Any, __: Any, ___: Any) -> None:
        call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)

    return types.none(), lower


@intrinsic
def new_lock(_: Any) -> Any:
    """The address of one of Python's own locks, which need no GIL and exist on every system."""

    def lower(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        return builder.ptrtoint(call(builder, "PyThread_allocate_lock", cgutils.voidptr_t), I64)

    return types.int64(), lower


@intrinsic
def acquire_lock(_: Any, lock: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        address = builder.inttoptr(args[0], cgutils.voidptr_t)
        return call(builder, "PyThread_acquire_lock", I32, address, I32(1))

    return types.int32(types.int64), lower


@intrinsic
def release_lock(_: Any, lock: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, args: Any) -> None:
        address = builder.inttoptr(args[0], cgutils.voidptr_t)
        call(builder, "PyThread_release_lock", ir.VoidType(), address)

    return types.none(types.int64), lower


@intrinsic
def call_task(_: Any, function: Any, state: Any, index: Any, thread: Any) -> Any:
    """Calls a `@task` by address."""

    def lower(_: Any, builder: Any, __: Any, args: Any) -> None:
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, I64, I64])
        target = builder.inttoptr(args[0], kind.as_pointer())
        builder.call(target, [builder.inttoptr(args[1], cgutils.voidptr_t), *args[2:]])

    return types.none(types.int64, types.int64, types.int64, types.int64), lower
