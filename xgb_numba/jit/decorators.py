"""The three kinds of compiled function.

- A `@kernel` is called from Python, with arrays, structs and numbers, and releases the GIL.
- A `@task` is `function(struct, index, thread)`. A `ThreadPool` calls it for each index of a job.
- A `@helper` or an `@inline` function is called from other compiled code.

Each is compiled at its first use, for the types that it meets. Compiled code allocates nothing, so
its caller owns every buffer.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba import types

from xgb_numba.jit.compiler import address_of_code, route
from xgb_numba.jit.entry_points import kernel_modules, python_function, task_modules
from xgb_numba.jit.interpreter import interpret_helper, interpret_kernel
from xgb_numba.jit.structs import Struct, kind_of, type_of
from xgb_numba.jit.thread_intrinsics import objects_by_address

RUNS_AS_PYTHON = bool(numba.config.DISABLE_JIT)


def _register[**P, R](function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Lets compiled code call the function. To Python it stays as it is."""
    vars(function)["compile_options"] = options  # which marks it, and enters its fingerprint
    route.register_helper(function, options)
    return function


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    return _register(function)


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A helper that is always merged into its caller, so that it can sit in a vector loop."""
    return _register(function, forceinline=True)


def reordering_sums[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A helper whose float sums may be split over vector lanes. NaN keeps its meaning."""
    return _register(function, fastmath={"reassoc"})


class kernel[**P, R]:
    """Takes positional arguments, and returns None, a number or a tuple of numbers.

    Compiled code cannot call a kernel. Where both sides need a function, write it as a helper and
    give Python `kernel(function)`.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.function = function if "compile_options" in vars(function) else helper(function)
        self._by_argument_kinds: dict[tuple[Any, ...], Callable[P, R]] = {}

    def specialised(self, *args: Any) -> Callable[P, R]:
        """The machine code for arguments like these. Calling it checks no types."""
        kinds = tuple(map(kind_of, args))
        if (compiled := self._by_argument_kinds.get(kinds)) is None:
            compiled = self._by_argument_kinds[kinds] = self._compile(tuple(map(type_of, args)))
        return compiled

    def _compile(self, argument_types: tuple[Any, ...]) -> Callable[P, R]:
        if RUNS_AS_PYTHON:
            return interpret_kernel(self.function)
        address = address_of_code(self.function, argument_types, kernel_modules)
        return python_function(self.function.__name__, address)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.specialised(*args)(*args, **kwargs)


class task:
    def __init__(self, function: Callable[[Any, int, int], None]) -> None:
        self.function = helper(function)
        self._by_state_type: dict[str, int] = {}

    def address(self, state: Struct) -> int:
        """Where the machine code for `state` starts, as a C function."""
        if RUNS_AS_PYTHON:
            interpreted = interpret_helper(self.function)
            objects_by_address.update({id(interpreted): interpreted, state.address: state})
            return id(interpreted)
        name = state.numba_type.name
        if name not in self._by_state_type:
            argument_types = state.numba_type, types.int64, types.int64
            self._by_state_type[name] = address_of_code(self.function, argument_types, task_modules)
        return self._by_state_type[name]
