"""The end of an ONNX graph: from margins to predictions, or to labels and probabilities."""

from collections.abc import Callable

import numpy as np

from xgb_numba.export.onnx_graph import Graph
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.links import EPS, sigmoid, unchanged

# Takes the graph, the margins and the number of outputs, and returns the predictions.
OnnxLink = Callable[[Graph, str, int], str]


def add_outputs(graph: Graph, model: Model, margins: str) -> None:
    objective, n_outputs = objective_of(model.params["objective"]), model.n_outputs
    function = objective.link.to_probabilities or objective.link.to_prediction
    link = _BY_OBJECTIVE.get(objective.name) or _BY_FUNCTION.get(function)
    if link is None:
        raise ValueError(f"A model of objective {objective.name!r} cannot be written as ONNX.")
    predictions = link(graph, margins, n_outputs)
    if objective.kind == "multiclass":
        _add_label(graph, model, graph.apply("ArgMax", margins, axis=1, keepdims=0))
        graph.output("probabilities", predictions, np.float64, n_outputs)
    elif objective.kind != "binary":
        graph.output("prediction", predictions, np.float64, n_outputs)
    elif n_outputs > 1:  # Each output is a label that a row has or lacks.
        graph.output("label", _is_positive(graph, margins, np.int64), np.int64, n_outputs)
        graph.output("probabilities", predictions, np.float64, n_outputs)
    else:
        _add_label(
            graph, model, graph.apply("Squeeze", _is_positive(graph, margins, np.int64), [1])
        )
        both = graph.apply("Concat", graph.apply("Sub", 1.0, predictions), predictions, axis=1)
        graph.output("probabilities", both, np.float64, 2)


def _add_label(graph: Graph, model: Model, positions: str) -> None:
    if model.classes is None:
        graph.output("label", positions, np.int64)
        return
    classes = model.classes
    if classes.dtype.kind == "O":
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biuf":
        classes = classes.astype(str).astype(object)
    graph.output("label", graph.apply("Gather", classes, positions), classes.dtype)


def _is_positive(graph: Graph, margins: str, dtype: type) -> str:
    return graph.cast(graph.apply("Greater", margins, 0.0), dtype)


def _sigmoid(graph: Graph, margins: str, n_outputs: int) -> str:
    """ONNX Runtime's own operator rounds small probabilities to 0."""
    odds_against = graph.apply("Exp", graph.apply("Neg", margins))
    return graph.apply("Div", 1.0, graph.apply("Add", 1.0, odds_against))


def _softmax(graph: Graph, margins: str, n_outputs: int) -> str:
    return graph.apply("Softmax", margins, axis=1)


def _above_minus_one(graph: Graph, margins: str, n_outputs: int) -> str:
    return graph.apply("Where", graph.apply("Greater", margins, -1.0), margins, EPS - 1)


def _sorted(graph: Graph, margins: str, n_outputs: int) -> str:
    return graph.apply("TopK", margins, [n_outputs], n_results=2, axis=1, largest=0)


def _expectiles(graph: Graph, margins: str, n_outputs: int) -> str:
    """Each after the first is the one before, plus EPS and the softplus of its margin."""
    decay = graph.apply("Exp", graph.apply("Neg", graph.apply("Abs", margins)))
    excess = graph.apply("Log", graph.apply("Add", 1.0, decay))
    gaps = graph.apply("Sum", graph.apply("Max", margins, 0.0), excess, EPS)
    steps = graph.apply("Where", np.arange(n_outputs) == 0, margins, gaps)
    return graph.apply("CumSum", steps, 1)


_BY_FUNCTION: dict[object, OnnxLink] = {
    unchanged: lambda graph, margins, _: margins,
    np.exp: lambda graph, margins, _: graph.apply("Exp", margins),
    sigmoid: _sigmoid,
}
# These have links of their own.
_BY_OBJECTIVE: dict[str, OnnxLink] = {
    "reg:squaredlogerror": _above_minus_one,
    "reg:quantileerror": _sorted,
    "reg:expectileerror": _expectiles,
    "binary:hinge": lambda graph, margins, _: _is_positive(graph, margins, np.float64),
    "multi:softprob": _softmax,
    "multi:softmax": _softmax,
}
