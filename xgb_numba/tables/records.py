"""Records, as a web service gets them: a dict for one row, and a list of dicts for several."""

from collections.abc import Mapping, Sequence
from typing import Any

from xgb_numba.tables.columns import Column, object_column
from xgb_numba.tables.frames import Frame
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import Schema

Record = Mapping[Any, Any]


def as_records(X: Any) -> Sequence[Record] | None:
    """The records in `X`, or None if it is some other kind of table."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    # One of SciPy's sparse formats is a dict too.
    return [X] if isinstance(X, Mapping) and not hasattr(X, "shape") else None


def records_frame(records: Sequence[Record]) -> Frame:
    """Records to train on, with a column for each key that any of them has."""
    _check_all_are_records(records)
    key_orders = set(map(tuple, records))
    # If the records disagree on the order of the keys, the first row must not decide it.
    keys = key_orders.pop() if len(key_orders) == 1 else sorted(set().union(*key_orders), key=str)
    return _frame(records, keys)


def records_like(records: Sequence[Record], schema: Schema) -> Frame:
    """The model's columns of the records, in its order."""
    _check_all_are_records(records)
    if schema.names is None:
        raise ValueError(
            "Records are matched by name, but the model was fitted without column names. Pass "
            "each row as a list, in the order of the model's columns."
        )
    # Names are always strings, but keys need not be.
    key_of_name = {str(key): key for key in records[0]}
    return _frame(records, [key_of_name.get(name, name) for name in schema.names])


def _check_all_are_records(records: Sequence[Any]) -> None:
    for type_ in set(map(type, records)):
        if not issubclass(type_, Mapping):
            raise TypeError(f"X mixes records with rows of type {type_.__name__}.")


def _frame(records: Sequence[Record], keys: Sequence[Any]) -> Frame:
    # A key that is absent may be misspelt, so it is not taken for a missing value.
    required = set(keys)
    for row, record in enumerate(records):
        if not record.keys() >= required:
            absent = [key for key in keys if key not in record]
            raise ValueError(
                f"Record {row} lacks {listed(absent)}. Give None for a value that is missing."
            )

    def column(position: int, name: str) -> Column:
        key = keys[position]
        return object_column([record[key] for record in records], name)

    return Frame((len(records), len(keys)), tuple(map(str, keys)), column, is_typed=False)
