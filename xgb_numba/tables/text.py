"""Text that spells numbers or dates, read as what it spells.

Only spellings with one meaning are read: those of Python's `float`, and ISO 8601. All others,
such as `1,234` and `03/04/2021`, stay text, and `text_checks` asks the user what they mean.
Each distinct label is parsed once, and ordinary text is given up on at its first label.
"""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import Any

from xgb_numba.tables.columns import Column, object_column, parse_number

# The shape alone. It leaves out ISO's forms without hyphens, which are also whole numbers.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
_ISO_MONTH = re.compile(r"(19|20)\d\d-\d\d")


def parse_date(text: str) -> datetime.datetime | None:
    """ISO 8601 text as a datetime, or None if it is blank. Any other text is a ValueError."""
    text = text.strip()
    if _ISO_DATE.fullmatch(text):
        return datetime.datetime.fromisoformat(text)
    if _ISO_MONTH.fullmatch(text):
        return datetime.datetime.fromisoformat(f"{text}-01")
    if text in ("", "NaT", "nan"):
        return None
    raise ValueError(f"{text!r} is not an ISO 8601 date.")


def text_as_dates(column: Column, name: str) -> Column | None:
    """The dates that a column of text spells, or None if it holds anything else."""
    return _parsed(column, parse_date, name)


def text_as_numbers(column: Column, name: str) -> Column | None:
    """The numbers that a column of text spells, or None if it holds anything else."""
    return _parsed(column, parse_number, name)


def _parsed(column: Column, parse: Callable[[str], Any], name: str) -> Column | None:
    if column.labels is None or not column.is_plain_text:
        return None
    try:
        parsed_labels = [parse(label) for label in column.labels]
    except ValueError:
        return None
    if all(value is None for value in parsed_labels):
        return None
    # The code of a null is -1, which picks the None at the end.
    by_code = object_column([*parsed_labels, None], name)
    values = by_code.values[:][column.values[:]]
    return Column(by_code.kind, values, time_zone=by_code.time_zone, text=column)


def unparsed_labels(labels: Sequence[str], parse: Callable[[str], Any]) -> list[str]:
    """The labels that `parse` refuses, sorted."""
    refused = []
    for label in labels:
        try:
            parse(label)
        except ValueError:
            refused.append(label)
    return sorted(refused)
