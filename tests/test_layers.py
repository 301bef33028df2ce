"""Each folder imports only from the layers below it, and no imports form a circle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import xgb_numba

PACKAGE = Path(xgb_numba.__file__).parent
MAP = Path(__file__).parents[1] / "docs" / "package.md"


def layers():
    """From the table in the map of the package, where the highest layer comes first."""
    table = MAP.read_text(encoding="utf-8").partition("## Layers")[2].partition("\n## ")[0]
    rows = [row.split("|")[1] for row in table.splitlines() if row.startswith("| `")]
    return {
        name: height
        for height, row in enumerate(reversed(rows))
        for name in re.findall(r"`(\w+)(?:/|\.py)`", row)
    }


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports(path, with_lazy):
    """The package's modules that a file imports. A lazy import is one inside a function."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree) if with_lazy else tree.body:
        if (
            isinstance(node, ast.ImportFrom)
            and node.level == 0
            and node.module.startswith("xgb_numba")
        ):
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                yield member if member in MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)


def part_of(module):
    return (*module.split("."), "__init__")[1]


def test_the_map_lists_every_folder_and_module():
    assert set(layers()) == set(map(part_of, MODULES))


@pytest.mark.parametrize("part", sorted(set(map(part_of, MODULES))))
def test_imports_go_downwards(part):
    heights = layers()
    upwards = [
        f"{module} imports {imported}"
        for module, path in MODULES.items()
        if part_of(module) == part
        for imported in imports(path, with_lazy=True)
        if part_of(imported) != part and heights[part_of(imported)] >= heights[part]
    ]
    assert upwards == []


def test_no_imports_form_a_circle():
    graph = {
        module: set(imports(path, with_lazy=False)) - {module} for module, path in MODULES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
