"""Where the language of kernels differs from Python, and the check that refuses the difference."""

import ast
import functools
import linecache
import types
from typing import Any

from xgb_numba.jit.intrinsics import maximum, minimum

# Numba would compile a function for each use of these with new types, which takes half a second.
_BUILT_INS = {"min": minimum, "max": maximum}


def with_globals(function: Any, namespace: dict[str, Any], closure: Any) -> types.FunctionType:
    """A copy of the function that sees other values. It shares the code, and so its breakpoints."""
    copy = types.FunctionType(function.__code__, namespace, None, function.__defaults__, closure)
    copy.__qualname__ = function.__qualname__
    return copy


@functools.cache
def frozen(function: Any) -> types.FunctionType:
    """The function as the compiler sees it: its globals keep the values of its first use.

    Both the code and its fingerprint are made from this copy, so they cannot disagree.
    """
    return with_globals(function, _BUILT_INS | function.__globals__, function.__closure__)


def check_subscripts(function: Any) -> None:
    """Refuses `x[::2]`, `x[-1]` and `x[:-1]`, which do not mean for a buffer what they seem to."""
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definition = _definitions(source).get((code.co_name, code.co_firstlineno))
    if definition is None:  # the source is not installed, or has been replaced since the import
        return
    for node in ast.walk(definition):
        if isinstance(node, ast.Subscript) and (fault := _fault(node.slice, function.__globals__)):
            place = f"{code.co_filename}, line {node.lineno}"
            raise TypeError(f"Kernels have no {fault}: {ast.unparse(node)} in {place}.")


@functools.lru_cache(32)
def _definitions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """A file's functions, by their name and their first line."""
    return {
        (node.name, _first_line(node)): node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
    }


def _first_line(definition: ast.FunctionDef) -> int:
    decorators = definition.decorator_list
    return decorators[0].lineno if decorators else definition.lineno


def _fault(index: ast.expr, namespace: dict[str, Any]) -> str | None:
    if isinstance(index, ast.Slice) and index.step is not None:
        return "slice steps"
    for bound in (index.lower, index.upper) if isinstance(index, ast.Slice) else (index,):
        if _constant(bound, namespace) < 0:
            return "negative indices"
    return None


def _constant(node: ast.expr | None, namespace: dict[str, Any]) -> int:
    """The value of a literal or a global integer, with its sign. Anything else counts as 0."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_constant(node.operand, namespace)
    value = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.Name):
        value = namespace.get(node.id)
    return value if isinstance(value, int) else 0
