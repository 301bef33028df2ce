"""Fills in the parameters of docstrings, so that the text for each is written once."""

import inspect
import re
from typing import Any

from xgb_numba.docstrings import arguments, parameters


def _entries(text: str) -> dict[str, str]:
    """An entry starts at the margin with `name : type`, and goes on in indented lines."""
    entries = re.split(r"\n(?=\S)", text.strip())
    return {name: entry for entry in entries for name in entry.split(" : ")[0].split(", ")}


PARAMETER_ENTRIES = _entries(parameters.TEXT)
_ALL_ENTRIES = PARAMETER_ENTRIES | _entries(arguments.TEXT)


def documented[Documented](target: Documented) -> Documented:
    """Replaces `{parameters}` in a docstring by numpydoc sections for the whole signature.

    An entry that the docstring has after `{parameters}` takes the place of the shared one.
    """
    if target.__doc__ is None:  # Python was started with -OO.
        return target
    before, after = inspect.cleandoc(target.__doc__).split("{parameters}")
    own_text, _, rest = after.partition("\n\n")
    entries = _ALL_ENTRIES | _entries(own_text)
    signature = _signature(target)
    named = [each for each in signature if each.kind is not each.VAR_KEYWORD]
    sections = [_section("Parameters", [_with_default(entries[each.name], each) for each in named])]
    if any(each.name == "kwargs" for each in signature):
        # An estimator takes every other parameter as a further keyword.
        names = {each.name for each in named} | parameters.OF_CLASSIFIERS
        others = [entry for name, entry in PARAMETER_ENTRIES.items() if name not in names]
        sections.append(_section("Other Parameters", others))
    elif "**options" in entries:
        sections[0] += "\n" + entries["**options"]
    target.__doc__ = (before + "\n\n".join([*sections, rest])).rstrip()
    return target


def _signature(target: Any) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(target).parameters.values() if each.name != "self"]


def _with_default(entry: str, parameter: inspect.Parameter) -> str:
    """A signature's None stands for the default that the entry names. Any other replaces it."""
    if parameter.default is None or parameter.default is parameter.empty:
        return entry
    shown = repr(parameter.default).replace("'", '"')
    return re.sub(r"default=.*", f"default={shown}", entry, count=1)


def _section(title: str, entries: list[str]) -> str:
    # An entry for several names is listed once.
    return "\n".join([title, "-" * len(title), *dict.fromkeys(entries)])
