"""The examples in the manual's pages on training run, one after another."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "check"),
    [
        ("training.md", "booster.num_boosted_rounds() == len(scores) < 1000"),
        ("classification.md", "model.score(X_test, y_test) > 0.9"),
    ],
)
def test_the_examples_run(page, check):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert eval(check, names)
