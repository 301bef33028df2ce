"""What kernels refuse, and that they mean the same when compiled and as plain Python."""

import ast
import math
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xgb_numba
from xgb_numba.jit import compiler, halves, intrinsics, lanes
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import RUNS_AS_PYTHON, helper, kernel, task
from xgb_numba.jit.interpreter import interpret_kernel
from xgb_numba.jit.keys import key_of, magnitude_of
from xgb_numba.jit.maths import scramble
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool

quick = settings(derandomize=True, deadline=None, max_examples=100)
words = st.integers(-(2**63), 2**63 - 1)
LAST = -1


def stepped(x):
    return x[::2][1]


def negative(x):
    return x[-1]


def negative_global(x):
    x[LAST] += 1


def negative_start(x):
    return len(x[-2:])


def negative_stop(x):
    return len(x[1:-1])


@pytest.mark.parametrize(
    "function", [stepped, negative, negative_global, negative_start, negative_stop]
)
def test_steps_and_negative_indices_are_refused(function):
    with pytest.raises(Exception, match=r"Kernels have no .*test_dialect.py, line \d+"):
        kernel(function)(np.arange(6))


def test_a_step_is_refused_without_the_source():
    namespace = {"__name__": __name__}
    exec("def stepped(x): return x[::2][1]", namespace)
    with pytest.raises((numba.TypingError, IndexError), match="slice"):
        kernel(namespace["stepped"])(np.arange(6))


def test_what_kernels_take_and_return():
    function = kernel(lambda whole, real, flag: (whole + 1, real / 2, flag == 1))
    result = function(np.int32(2), np.float32(3), np.True_)
    assert result == (3, 1.5, True)
    assert list(map(type, result)) == [int, float, bool]
    assert kernel(lambda: None)() is None


@pytest.mark.skipif(RUNS_AS_PYTHON, reason="tests the compiled wrapper")
@pytest.mark.parametrize("argument", [None, 2**70, "one"])
def test_an_argument_that_is_no_number_is_an_error(argument):
    with pytest.raises((TypeError, OverflowError, ValueError)):
        kernel(lambda whole, other: whole + other)(argument, 1)


@pytest.mark.skipif(RUNS_AS_PYTHON, reason="tests the compiled wrapper")
def test_an_error_in_compiled_code_is_printed_and_raised(monkeypatch):
    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    count_steps = kernel(lambda step: len(range(0, 6, step)))
    with pytest.raises(IndexError, match="range"):
        count_steps(0)
    assert [error.exc_type for error in printed] == [ValueError]
    assert count_steps(2) == 3


def assert_same_both_ways(function, *arguments):
    """Compares the results, and the arrays that the kernel wrote to."""
    outcomes = []
    for run in (function, interpret_kernel(function.function)):
        own = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        outcomes.append([repr(run(*own)), *(np.asarray(each).tobytes() for each in own)])
    assert outcomes[0] == outcomes[1]


@kernel
def _integers(a, b, small):
    small[0] = a
    is_below = np.uint64(a) + np.uint64(1) < np.uint64(b)
    bits = intrinsics.count_ones(a) + intrinsics.bit_length(b) + intrinsics.shift_right(a, b & 63)
    return a * b, a + b, -a, a << (b & 63), (a > 0) + (b > 0), is_below, bits, scramble(a, b)


@quick
@given(words, words)
def test_integers_wrap_around(a, b):
    assert_same_both_ways(_integers, a, b, np.zeros(1, np.int8))


@kernel
def _floats(singles, double):
    a, b = singles[0], singles[1]
    chosen = intrinsics.select(a > b, a, 1)
    key = key_of(a), magnitude_of(key_of(abs(b)))
    return a * b, a * 0.1, double / b, math.sqrt(a), min(a, double), chosen, key[0], key[1]


@quick
@given(st.floats(width=32), st.floats(width=32), st.floats())
def test_floats_keep_their_width_and_raise_nothing(a, b, double):
    assert_same_both_ways(_floats, np.array([a, b], np.float32), double)


@helper
def _halve(value):
    return (value - 1) // 2


@kernel
def _records(records, value):
    records[0].small, records[0].single = value, value
    records[1] = records[0]
    records[1].unsigned -= 1
    return _halve(records[0].unsigned), records[1].unsigned, records[1].small * 1000


@quick
@given(words)
def test_record_fields_keep_their_types(value):
    dtype = np.dtype([("small", np.int8), ("single", np.float32), ("unsigned", np.uint32)])
    assert_same_both_ways(_records, np.zeros(2, dtype), value)


@kernel
def _lanes(words, small, number):
    spaced = lanes.load_spaced(intrinsics.reinterpret(words, np.int32), 3)
    lanes.store(small, 0, lanes.to_bytes(spaced) - lanes.repeat(np.int8(number)))
    intrinsics.add_pair(words, 3, number, 1)
    eight = lanes.load(words, 1)
    lanes.store(words, 8, lanes.shift_up(eight, 1) + lanes.repeat_last(eight, 2))
    return lanes.as_bits(number > lanes.gather(words, 3, 15))


@quick
@given(st.lists(words, min_size=16, max_size=16), words)
def test_lanes(values, number):
    assert_same_both_ways(_lanes, np.array(values), np.zeros(64, np.int8), number)


@kernel
def _halves(words, out, number):
    both = halves.load_halves(words, 0, 1, 1) + halves.load_halves(words, 0, 2, 3)
    lanes.store(out, 0, lanes.where(both > number, both * 3, halves.group_numbers(2)))
    return halves.largest(halves.to_float32(both & 0xFFFFFFF) / 3)


@quick
@given(st.lists(words, min_size=32, max_size=32), words)
def test_halves(values, number):
    assert_same_both_ways(_halves, np.array(values), np.zeros(16, np.uint32), number)


class Job(Struct):
    values: Ints


@task
def _write_one(job, index, thread):
    job.values[index] = 1


@pytest.mark.skipif(not (numba.config.BOUNDSCHECK or RUNS_AS_PYTHON), reason="nothing checks")
@pytest.mark.parametrize("n_threads", [1, 2])
def test_an_index_error_in_a_task_reaches_the_caller(n_threads, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    job = Job(values=np.zeros(4, np.int64))
    with ThreadPool(n_threads) as pool:
        with pytest.raises(IndexError):
            pool.run(_write_one, job, 5)
        pool.run(_write_one, job, 4)
    assert job.values.all()


def test_an_untested_numba_takes_the_public_route(monkeypatch):
    monkeypatch.delenv("XGB_NUMBA_PUBLIC_ROUTE", raising=False)
    assert compiler.choose_route("0.68.1") == "numba_private"
    assert compiler.choose_route("0.99.0") == compiler.choose_route("1.0.0rc1") == "numba_public"


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_only_one_file_imports_numbas_private_modules():
    # Numba's guide to writing extensions uses `cgutils`, so that counts as public.
    public = ("numba.types", "numba.from_dtype", "numba.extending.", "numba.core.cgutils")
    for path in Path(xgb_numba.__file__).parent.rglob("*.py"):
        names = [name for name in imported_names(path) if name.startswith(("numba.", "llvmlite"))]
        if path.parent.name != "jit":
            assert not names, path
        elif path.name != "numba_private.py":
            assert all(name.startswith((*public, "llvmlite")) for name in names), path
