"""Finds text columns that a fit should not take for categories.

The checks look only at the schema, so they give one verdict however the rows were partitioned.
"""

import re
import warnings
from collections.abc import Sequence

from xgb_numba.tables.columns import parse_number
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.text import parse_date, unparsed_labels

# Amounts and dates are digits with punctuation and symbols. The only letters in them are an
# exponent, a month, or the marks of a time of day.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_QUANTITY_LETTERS = re.compile(
    rf"(?<=\d)(?:e(?=[+-]\d)|t(?=\d\d:)|z$)|\b(?:[ap]m|utc|{_MONTH})\b", re.IGNORECASE
)
_QUANTITY = re.compile(r"\W*+\d[\d\W]*+")
# Ranges and codes in parts have that shape too: "20-50", "(0, 30]", "12345-6789" and "10.0.0.1".
_RANGE_OR_CODE = re.compile(r"[\d.,]+ ?[-–] ?[\d.,]+|[(\[].+, .+[)\]]|(?:\d{1,3}\.){3}\d{1,3}")
_PLACEHOLDER = re.compile(r"\W*(?:n/?a|nan|nat|null|none)?\W*", re.IGNORECASE)
_DATE = re.compile(rf"\d+([-/.])\d+\1\d|\d:\d\d|{_MONTH}", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"^\s*\d{4}[-/.]")

MOSTLY = 0.8
MAX_LABELS_SAMPLED = 200
MAX_LABEL_LENGTH = 40  # of an amount or a date
MIN_CODE_DIGITS = 5  # Numbers that all have four digits may well be years.
# In fewer rows, even a true category may have no value that repeats.
MIN_ROWS_TO_JUDGE_REPEATS = 100
# With more labels than this for each row, a column is likely an identifier or free text.
MAX_DISTINCT_SHARE = 0.9


def check_text(schema: Schema) -> None:
    """Refuses text that looks like amounts or dates, and warns of text that seldom repeats."""
    for feature, n_rows in schema.text_rows.items():
        labels, name = schema.labels[feature], schema.name(feature)
        distinct_share = len(labels) / n_rows if n_rows >= MIN_ROWS_TO_JUDGE_REPEATS else 0.0
        # The labels are sorted, so evenly spaced ones cover every sort of them.
        sample = labels[:: len(labels) // MAX_LABELS_SAMPLED + 1]
        if _are_mostly_quantities(sample) and not _are_codes(labels, distinct_share):
            raise _quantities_as_text(name, labels, sample)
        if distinct_share > MAX_DISTINCT_SHARE:
            warnings.warn(
                f"Column {name!r} has {len(labels):,} different texts in {n_rows:,} rows, so new "
                "rows will seldom match any. Drop it if it is an identifier or free text, or give "
                "it a categorical type to keep it without this warning.",
                stacklevel=2,
            )


def _is_quantity(label: str) -> bool:
    if len(label) > MAX_LABEL_LENGTH or _RANGE_OR_CODE.fullmatch(label):
        return False
    return _QUANTITY.fullmatch(_QUANTITY_LETTERS.sub("", label)) is not None


def _are_mostly_quantities(labels: Sequence[str]) -> bool:
    values = [label for label in labels if not _is_placeholder(label)]
    return len(values) > 1 and sum(map(_is_quantity, values)) > MOSTLY * len(values)


def _is_placeholder(label: str) -> bool:
    return len(label) <= MAX_LABEL_LENGTH and _PLACEHOLDER.fullmatch(label) is not None


def _are_codes(labels: Sequence[str], distinct_share: float) -> bool:
    """Whether labels that are mostly digits are codes, such as postcodes, and not amounts."""
    digit_strings = [label for label in labels if label.isdecimal()]
    if len(digit_strings) <= MOSTLY * len(labels):
        return False
    if any(len(label) > 1 and label.startswith("0") for label in digit_strings):
        return True
    do_repeat = distinct_share <= 0.5
    widths = set(map(len, digit_strings))
    is_fixed_width = len(widths) == 1 and min(widths) >= MIN_CODE_DIGITS
    if len(digit_strings) == len(labels):
        return do_repeat or is_fixed_width
    # A stray value is what turns a column of numbers into text, so codes need both signs here.
    return do_repeat and is_fixed_width


def _quantities_as_text(name: str, labels: Sequence[str], sample: Sequence[str]) -> ValueError:
    are_dates = _most_match(_DATE, sample)
    contents = "dates" if are_dates else "numbers"
    unparsed = unparsed_labels(labels, parse_date if are_dates else parse_number)
    formatted = list(filter(_is_quantity, unparsed))
    strays = sorted(set(unparsed).difference(formatted))
    # Only strays are a reason for a fix to turn what it cannot read into missing values.
    coerce = ", errors='coerce'" if strays or not formatted else ""
    column = f"X[{name!r}]"
    if are_dates:
        fixes = _date_fixes(column, coerce, _most_match(_YEAR_FIRST, sample))
    else:
        fixes = _number_fixes(column, coerce, bool(formatted))
    # Strays come first, since they are the hardest for the user to find.
    odd_values = strays + formatted
    cause = f"it has values such as {listed(odd_values, 5)}" if odd_values else "it is text"
    fixes.append(f"categories: {column}.astype('category')")
    return ValueError(
        f"Column {name!r} looks like {contents}, but {cause}. Say how to read it. In pandas:\n  "
        + "\n  ".join(fixes)
    )


def _most_match(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    n_matches = sum(pattern.search(label[:MAX_LABEL_LENGTH]) is not None for label in labels)
    return 2 * n_matches > len(labels)


def _date_fixes(column: str, coerce: str, is_year_first: bool) -> list[str]:
    if is_year_first:
        return [f"dates: pd.to_datetime({column}, format='ISO8601', errors='coerce')"]
    return [
        f"day first: pd.to_datetime({column}, dayfirst=True{coerce})",
        f"month first: pd.to_datetime({column}{coerce})",
    ]


def _number_fixes(column: str, coerce: str, are_formatted: bool) -> list[str]:
    if not are_formatted:
        return [f"numbers, with other values missing: pd.to_numeric({column}{coerce})"]
    # Brackets and other signs stay, so that "(5)" and "−5" are never read as 5.
    with_point = f"{column}.str.replace('[, $€£¥%]', '', regex=True)"
    with_comma = f"{column}.str.replace('[. $€£¥%]', '', regex=True).str.replace(',', '.')"
    return [
        f"numbers like 1,234.5: pd.to_numeric({with_point}{coerce})",
        f"numbers like 1.234,5: pd.to_numeric({with_comma}{coerce})",
    ]
