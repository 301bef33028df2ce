import re
from pathlib import Path


def test_the_examples_of_the_data_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["data"].get_categories().to_dict() == {"city": ["Oslo", "Rome"]}
