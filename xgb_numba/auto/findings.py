"""What a fit has found beside its trees. The model keeps it as JSON, in one of its attributes."""

import base64
import dataclasses
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xgb_numba import io
from xgb_numba.auto.intervals import Intervals
from xgb_numba.booster.booster import Booster
from xgb_numba.io.fields import get, get_array, get_list, invalid, require
from xgb_numba.io.own_attributes import checksum
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF

ATTRIBUTE = "xgb_numba_auto"


@dataclass(frozen=True)
class MemberReport:
    """A kind of tree, its share of the blend, its final rounds, and its held-out error."""

    name: str
    share: float
    rounds: int
    error: float


@dataclass(frozen=True, repr=False)
class Report:
    """What a fit chose. It prints as a table.

    Attributes
    ----------
    metric : str
        The name of the objective's metric, such as ``"rmse"``.
    error : float
        The score of the trials' blend on the held-out rows. The final model is mostly better.
    members : list of MemberReport
        Each member that was tried, with its ``name``, ``share``, ``rounds`` and ``error``.
    n_folds, n_held_rows : int
        The number of splits of the rows, and of rows that any of them held out.
    derived_columns : list of str
        The names of the columns that the model computes, which follow X's in SHAP values.
    ran_out_of_time : bool
        Whether `time_limit` changed the model.
    """

    metric: str
    error: float
    members: list[MemberReport]
    n_folds: int
    n_held_rows: int
    derived_columns: list[str]
    ran_out_of_time: bool

    def __repr__(self) -> str:
        width = max(len(member.name) for member in self.members)
        lines = [f"{'member':{width}}  share  rounds  {self.metric}"]
        for each in self.members:
            lines.append(
                f"{each.name:{width}}  {each.share:5.0%}  {each.rounds:6}  {each.error:.5g}"
            )
        lines.append(f"{'blend':{width}}  {'':13}  {self.error:.5g}")
        folds = "1 fold" if self.n_folds == 1 else f"{self.n_folds} folds"
        lines.append(f"The errors are those of {self.n_held_rows:,} held-out rows, in {folds}.")
        if self.derived_columns:
            lines.append(f"Derived columns: {'; '.join(self.derived_columns)}")
        if self.ran_out_of_time:
            lines.append("The time limit cut the fit short.")
        return "\n".join(lines)


class Findings(NamedTuple):
    report: Report
    intervals: Intervals | None


def with_findings(model: Model, findings: Findings) -> Model:
    report, intervals = findings
    record = {"checksum": _leaves_checksum(model), "report": dataclasses.asdict(report)}
    if intervals is not None:
        record["intervals"] = _write_intervals(intervals)
    return dataclasses.replace(model, attributes={ATTRIBUTE: json.dumps(record)})


def _leaves_checksum(model: Model) -> str:
    nodes = model.forest.nodes
    return checksum([nodes["value"][nodes["feature"] == LEAF].astype("<f8")])


def _write_intervals(intervals: Intervals) -> dict[str, Any]:
    spread = io.encode(intervals.spread.model, "ubj", warn=False)
    return {
        "features": intervals.features,
        "spread": base64.b64encode(spread).decode(),
        "power": intervals.power,
        "scores": intervals.scores.tolist(),
    }


def read_findings(model: Model) -> Findings | None:
    """None for a model of another estimator, or one whose trees have since been changed."""
    if ATTRIBUTE not in model.attributes:
        return None
    try:
        record = json.loads(model.attributes[ATTRIBUTE])
        stored_checksum, report = record["checksum"], record["report"]
        members = [MemberReport(**member) for member in report["members"]]
        report = Report(**report | {"members": members})
    except ValueError, KeyError, TypeError:
        raise invalid(f"its attribute {ATTRIBUTE!r} is damaged") from None
    if stored_checksum != _leaves_checksum(model):
        return None
    block = get(record, "intervals", dict, None)
    return Findings(report, None if block is None else _read_intervals(block, model))


def _read_intervals(block: dict[str, Any], model: Model) -> Intervals:
    features = get_list(block, "features", int)
    n_inputs = model.input_schema.n_features
    require(all(0 <= each < n_inputs for each in features), "its intervals read an unknown column")
    spread = Booster(model_file=base64.b64decode(get(block, "spread", str)))
    scores = get_array(block, "scores", np.float64)
    return Intervals(features, spread, get(block, "power", float), scores)
