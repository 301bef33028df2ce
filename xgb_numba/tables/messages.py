"""Wording that several errors and warnings about tables share."""

import reprlib
from collections.abc import Sequence
from typing import Any

_SHORTENED = reprlib.Repr()
_SHORTENED.maxstring = 100


def listed(items: Sequence[Any], at_most: int = 10) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(map(_SHORTENED.repr, items[:at_most]))
    n_others = len(items) - at_most
    return f"{shown} and {n_others:,} more" if n_others > 0 else shown
