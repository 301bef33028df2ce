"""What `help()` shows: every public name has a docstring, and its examples run."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import xgb_numba
from xgb_numba import callback, dask
from xgb_numba.docstrings import PARAMETER_ENTRIES
from xgb_numba.parameters import ESTIMATOR_PARAMETERS, OF_OBJECTIVES, PARAMETERS

PACKAGE = Path(xgb_numba.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (xgb_numba, callback, dask)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(importlib.import_module(module))
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_describes_its_parameters_and_members(name):
    target = PUBLIC[name]
    assert target.__doc__
    if not (inspect.isclass(target) and issubclass(target, Exception)):
        for parameter in inspect.signature(target).parameters.values():
            if parameter.kind is not parameter.VAR_KEYWORD:
                assert re.search(rf"\b{parameter.name}\b", target.__doc__), parameter.name
    for member_name, member in inspect.getmembers(target, inspect.isfunction):
        if member.__module__.startswith("xgb_numba") and not member_name.startswith("_"):
            assert inspect.getdoc(member), member_name


def test_every_parameter_has_an_entry_that_states_its_default():
    every = PARAMETERS | ESTIMATOR_PARAMETERS
    # An objective's own parameter may be described in its record alone.
    assert every.keys() - PARAMETER_ENTRIES.keys() <= OF_OBJECTIVES.keys()
    for name in PARAMETER_ENTRIES.keys() - {"validate_parameters"}:
        if stated := re.search(r"default=(.*)", PARAMETER_ENTRIES[name]):
            assert stated[1].strip('"') == str(every[name].default), name
        assert name in every


def test_an_estimator_shows_its_own_defaults_and_its_further_keywords():
    text = xgb_numba.XGBRFClassifier.__doc__
    assert 'objective : str or callable, default="binary:logistic"' in text
    assert "subsample : float, default=0.8" in text
    assert text.index("class_weight :") < text.index("Other Parameters") < text.index("num_class :")
    assert "class_weight" not in xgb_numba.XGBRegressor.__doc__
