"""Finds a fitted model's code for each category label, and warns if the labels have drifted."""

import contextlib
import datetime
import decimal
import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from xgb_numba.tables.columns import plain_labels, time_as_seconds
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.text import parse_date

# A few rows with new labels are ordinary, even if they are most of a small batch.
MIN_UNSEEN_ROWS_TO_WARN = 10

_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_COMPARED_BY_VALUE = (datetime.date, datetime.timedelta, decimal.Decimal)


def find_codes(labels: Sequence[Any], schema: Schema, feature: int) -> list[int]:
    """The model's code for each label, or -1 for one that it has not seen."""
    known, texts = schema.codes[feature], plain_labels(labels)
    codes = [known.get(text, -1) for text in texts]
    if -1 not in codes:
        return codes
    for position, text in enumerate(texts):
        if codes[position] >= 0 or not isinstance(text, str):
            continue
        # Plain text is left as it is, since "1.1" and "1.10" may be two versions of a product.
        if _INTERVAL.fullmatch(text) or isinstance(labels[position], _COMPARED_BY_VALUE):
            codes[position] = schema.codes_by(_label_value, feature).get(_label_value(text), -1)
    return codes


def _label_value(text: str) -> Hashable:
    """What the text of a label stands for, so that "(0, 30]" equals "(0.0, 30.0]"."""
    if interval := _INTERVAL.fullmatch(text):
        opening, left, right, closing = interval.groups()
        return opening, _label_value(left), _label_value(right), closing
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        return "duration", ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    with contextlib.suppress(decimal.InvalidOperation):
        if not (number := decimal.Decimal(text)).is_nan():
            return number
    with contextlib.suppress(ValueError):
        if (moment := parse_date(text)) is not None:
            return "instant", moment.tzinfo is None, time_as_seconds(moment)
    return text


def warn_of_unseen(
    unseen: list[Any], n_unseen_rows: int, n_rows: int, schema: Schema, feature: int
) -> None:
    """Warns if the labels that the model lacks seem to be a mistake, and not just new."""
    if warn_of_respelling(unseen, schema, feature):
        return
    if n_unseen_rows >= MIN_UNSEEN_ROWS_TO_WARN and 2 * n_unseen_rows > n_rows:
        warnings.warn(
            f"Most rows of column {schema.name(feature)!r} have labels that the model has not "
            f"seen, such as {listed(unseen, 3)}, and are read as missing. It was fitted on "
            f"{listed(schema.labels[feature], 3)}.",
            stacklevel=2,
        )


def warn_of_respelling(unseen: list[Any], schema: Schema, feature: int) -> bool:
    """Warns, and returns True, if a label differs from a known one only in case or spaces."""
    known = schema.codes_by(_without_case_or_spaces, feature)
    for label in unseen:
        code = known.get(_without_case_or_spaces(label)) if isinstance(label, str) else None
        if code is not None:
            warnings.warn(
                f"Column {schema.name(feature)!r} holds {label!r}, but the model was fitted on "
                f"{schema.labels[feature][code]!r}. Labels that differ in case or spaces are "
                "different categories.",
                stacklevel=2,
            )
            return True
    return False


def _without_case_or_spaces(text: str) -> str:
    return "".join(text.casefold().split())
