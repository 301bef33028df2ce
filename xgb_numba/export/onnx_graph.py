"""A small builder for ONNX graphs. Importing this module imports onnx."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from xgb_numba._version import __version__

# Version 5 of "ai.onnx.ml" is the first whose trees add in float64 and test sets of categories.
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """Each value is known by its name, which the method that makes it returns."""

    def __init__(self, input_names: Iterable[str]) -> None:
        self._taken = set(input_names)
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def input(self, name: str, dtype: Any, width: int, description: str) -> str:
        self._inputs.append(_value_info(name, dtype, ["rows", width], description))
        return name

    def apply(self, operator: str, *operands: Any, n_results: int = 1, **attributes: Any) -> str:
        """The operator's first result. An operand that is not a name becomes a constant."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        results = [self._new_name(f"{operator}_{len(self._taken)}") for _ in range(n_results)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        name = self._new_name(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_value_info(name, dtype, ["rows", *row_shape], ""))

    def model(self) -> Any:
        graph = helper.make_graph(
            self._nodes, "trees", self._inputs, self._outputs, self._constants
        )
        return helper.make_model_gen_version(
            graph, opset_imports=_OPSETS, producer_name="xgb_numba", producer_version=__version__
        )

    def _constant(self, value: Any) -> str:
        name = self._new_name(f"constant_{len(self._taken)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _new_name(self, name: str) -> str:
        """The user's columns may have any names, and they keep them."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _value_info(name: str, dtype: Any, shape: list[Any], description: str) -> Any:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape, description)
