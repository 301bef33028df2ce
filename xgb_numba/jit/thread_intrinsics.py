"""What `threads` needs of the processor and of the operating system."""

import platform
import sys
import weakref
from typing import Any

from llvmlite import ir
from numba import types

from xgb_numba.jit.buffers import IS_ARM, check_index
from xgb_numba.jit.extending import I32, I64, POINTER, call_by_name, compiled_form
from xgb_numba.jit.scalars import kernel_value

# Python's own locks need no GIL and exist on every system. A lock is passed as its address.
new_lock = types.ExternalFunction("PyThread_allocate_lock", types.int64())
free_lock = types.ExternalFunction("PyThread_free_lock", types.none(types.int64))
acquire_lock = types.ExternalFunction(
    "PyThread_acquire_lock", types.int32(types.int64, types.int32)
)
release_lock = types.ExternalFunction("PyThread_release_lock", types.none(types.int64))

# This lets another thread that is ready to run have the core.
yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)

# The tasks and structs that addresses stand for, when kernels run as Python.
objects_by_address: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def pause() -> None:
    """Tells the core that this is a waiting loop, so that it saves power. It changes no result."""


@compiled_form(pause)
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call_by_name(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif IS_ARM:
            # Most ARM cores ignore `yield`, whereas an instruction barrier does wait a moment.
            call_by_name(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))

    return types.none(), emit


def call_task(function: int, state: int, index: int, thread: int) -> int:
    """Calls a `@task` by its address. Returns 1 if it finished, and 0 if it met an error."""
    objects_by_address[function](kernel_value(objects_by_address[state]), index, thread)
    return 1


@compiled_form(call_task)
def _call_task(_: Any, function: Any, state: Any, index: Any, thread: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function, state, index, thread = args
        task_type = ir.FunctionType(I64, [POINTER, I64, I64])
        target = builder.inttoptr(function, task_type.as_pointer())
        return builder.call(target, [builder.inttoptr(state, POINTER), index, thread])

    return types.int64(types.int64, types.int64, types.int64, types.int64), emit


def require_finished(has_finished: int) -> None:
    """Passes a task's index error on to the kernel that ran it, if bounds are being checked."""
    if not has_finished:
        raise IndexError("A task used an index that is out of bounds.")


@compiled_form(require_finished)
def _require_finished(_: Any, has_finished: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        check_index(context, builder, I64(0), args[0])  # which fails for a size of 0

    return types.none(types.int64), emit
