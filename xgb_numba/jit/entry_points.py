"""Wraps kernels and tasks as C functions, so that their machine code needs nothing of Numba's.

    a task     int64 entry(state, index, thread)
    a kernel   int64 entry(words), inside   PyObject *wrapper(self, arguments)

An entry returns 1. If the function raises an error, Numba prints it and returns 0 in its place.
The wrapper copies Python's arguments into `words`, two words for each, and calls the entry without
the GIL. The entry leaves the results in the same words, from which the wrapper builds its answer.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xgb_numba.jit.buffers import ARRAY_DATA_OFFSET, BufferType, make_buffer
from xgb_numba.jit.extending import I64, POINTER, call_by_name
from xgb_numba.jit.structs import StructType

# Translates a function with a signature to IR. Returns the IR, and the C function's name in it.
Translate = Callable[[Callable[..., Any], Any], tuple[str, str]]

_DOUBLE, _VOID = ir.DoubleType(), ir.VoidType()
_WRAPPER_NAME = "python_wrapper"


def task_modules(
    function: Any, argument_types: tuple[Any, ...], translate: Translate
) -> tuple[list[str], str]:
    """The IR of a task, and the name of its entry."""

    def entry(state: Any, index: int, thread: int) -> int:
        function(state, index, thread)
        return 1

    module, name = translate(entry, types.int64(*argument_types))
    return [module], name


def kernel_modules(
    function: Any, argument_types: tuple[Any, ...], translate: Translate
) -> tuple[list[str], str]:
    """The IR of a kernel, and the name of its wrapper."""
    result_type = types.none

    @intrinsic
    def read_arguments(_: Any, words: Any) -> Any:
        return types.Tuple(argument_types)(words), _emit_read_arguments

    @intrinsic
    def write_results(_: Any, words: Any, result: Any) -> Any:
        nonlocal result_type
        result_type = result
        return types.none(words, result), _emit_write_results

    def entry(words: Any) -> int:
        write_results(words, function(*read_arguments(words)))
        return 1

    module, name = translate(entry, types.int64(types.voidptr))
    wrapper = _wrapper_module(function.__qualname__, name, argument_types, result_type)
    return [module, wrapper], _WRAPPER_NAME


# ---- The entry's side of the words


def _word(builder: Any, words: Any, position: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(words, [I64(8 * position)]), value_type.as_pointer())


def _emit_read_arguments(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words, values = args[0], []
    for position, argument in enumerate(signature.return_type):
        if isinstance(argument, BufferType):
            data = builder.load(_word(builder, words, 2 * position, POINTER))
            size = builder.load(_word(builder, words, 2 * position + 1, I64))
            values.append(make_buffer(context, builder, argument, data, size))
        else:
            value_type = context.get_value_type(argument)
            values.append(builder.load(_word(builder, words, 2 * position, value_type)))
    return context.make_tuple(builder, signature.return_type, values)


def _numbers_in(result_type: Any) -> list[Any]:
    """The types of the numbers that a kernel returns."""
    if result_type == types.none:
        return []
    numbers = list(result_type) if isinstance(result_type, types.BaseTuple) else [result_type]
    if not all(isinstance(each, types.Integer | types.Float | types.Boolean) for each in numbers):
        raise TypeError(f"A kernel returns None, a number or a tuple of them, not {result_type}.")
    return numbers


def _emit_write_results(context: Any, builder: Any, signature: Any, args: Any) -> None:
    (words, result), result_type = args, signature.args[1]
    is_tuple = isinstance(result_type, types.BaseTuple)
    for position, number in enumerate(_numbers_in(result_type)):
        value = builder.extract_value(result, position) if is_tuple else result
        wide_type = types.float64 if isinstance(number, types.Float) else types.int64
        value = context.cast(builder, value, number, wide_type)
        builder.store(value, _word(builder, words, position, value.type))


# ---- Python's side of the words, which calls only the stable C API


def _wrapper_module(
    kernel_name: str, entry_name: str, argument_types: tuple[Any, ...], result_type: Any
) -> str:
    module = ir.Module()
    wrapper = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER]), _WRAPPER_NAME)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    n_words = 2 * len(argument_types) + len(_numbers_in(result_type))
    words = builder.bitcast(builder.alloca(ir.ArrayType(I64, n_words)), POINTER)

    for position, argument_type in enumerate(argument_types):
        item = call_by_name(builder, "PyTuple_GetItem", POINTER, wrapper.args[1], I64(position))
        _return_if_error(builder)
        for word, value in enumerate(_emit_words_of(builder, item, argument_type)):
            builder.store(value, _word(builder, words, 2 * position + word, value.type))
    _return_if_error(builder)

    thread_state = call_by_name(builder, "PyEval_SaveThread", POINTER)
    has_finished = call_by_name(builder, entry_name, I64, words)
    call_by_name(builder, "PyEval_RestoreThread", _VOID, thread_state)

    with builder.if_then(builder.icmp_signed("==", has_finished, I64(0)), likely=False):
        # The symbol PyExc_IndexError will not do, because Numba gives it another meaning.
        built_ins = call_by_name(builder, "PyEval_GetBuiltins", POINTER)
        name = _text(builder, "IndexError")
        error = call_by_name(builder, "PyDict_GetItemString", POINTER, built_ins, name)
        message = _text(builder, f"{kernel_name} used an index or a range that is out of bounds.")
        call_by_name(builder, "PyErr_SetString", _VOID, error, message)
        builder.ret(POINTER(None))
    builder.ret(_emit_python_result(builder, words, result_type))
    return str(module)


def _text(builder: Any, text: str) -> Any:
    constant = cgutils.make_bytearray(text.encode() + b"\0")
    name = builder.module.get_unique_name("text")
    return builder.bitcast(cgutils.global_constant(builder, name, constant), POINTER)


def _return_if_error(builder: Any) -> None:
    error = call_by_name(builder, "PyErr_Occurred", POINTER)
    with builder.if_then(cgutils.is_not_null(builder, error), likely=False):
        builder.ret(POINTER(None))


def _emit_words_of(builder: Any, item: Any, argument_type: Any) -> list[Any]:
    """One or two words that stand for a Python object."""

    def as_word(new_integer: Any) -> Any:
        _return_if_error(builder)
        word = call_by_name(builder, "PyLong_AsLongLong", I64, new_integer)
        call_by_name(builder, "Py_DecRef", _VOID, new_integer)
        return word

    def attribute(name: str) -> Any:
        return call_by_name(builder, "PyObject_GetAttrString", POINTER, item, _text(builder, name))

    if isinstance(argument_type, BufferType):
        data = builder.load(_word(builder, item, ARRAY_DATA_OFFSET // 8, POINTER))
        return [data, as_word(attribute("size"))]
    if isinstance(argument_type, StructType):
        return [as_word(attribute("address"))]
    if argument_type == types.float64:
        return [call_by_name(builder, "PyFloat_AsDouble", _DOUBLE, item)]
    return [as_word(call_by_name(builder, "PyNumber_Long", POINTER, item))]


def _emit_python_result(builder: Any, words: Any, result_type: Any) -> Any:
    objects = []
    for position, number in enumerate(_numbers_in(result_type)):
        if isinstance(number, types.Float):
            maker, value_type = "PyFloat_FromDouble", _DOUBLE
        elif isinstance(number, types.Boolean):
            maker, value_type = "PyBool_FromLong", I64
        else:
            maker, value_type = "PyLong_FromLongLong", I64
        value = builder.load(_word(builder, words, position, value_type))
        objects.append(call_by_name(builder, maker, POINTER, value))
    # To Py_BuildValue, "" is None, "N" is one object and "(NN)" is a tuple of two.
    layout = "N" * len(objects)
    if isinstance(result_type, types.BaseTuple):
        layout = f"({layout})"
    build_type = ir.FunctionType(POINTER, [POINTER], var_arg=True)
    build = ir.Function(builder.module, build_type, "Py_BuildValue")
    return builder.call(build, [_text(builder, layout), *objects])


class _MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_TAKES_A_TUPLE = 1  # CPython's METH_VARARGS
_new_built_in = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDefinition), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def python_function(name: str, wrapper_address: int) -> Callable[..., Any]:
    """A built-in function that calls a loaded wrapper."""
    definition = _MethodDefinition(name.encode(), wrapper_address, _TAKES_A_TUPLE, None)
    # As the function's `self`, the definition lives for as long as the function does.
    return _new_built_in(definition, definition, None)
