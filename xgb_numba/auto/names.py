"""The names under which derived columns appear in SHAP values, dumps and plots."""

import dataclasses

from xgb_numba.auto.columns import Columns, Recipe
from xgb_numba.auto.joined_table import NUMBERS
from xgb_numba.tables.schema import Schema
from xgb_numba.training.fit_config import FitConfig


def schema_with_derived(columns: Columns, config: FitConfig) -> Schema:
    schema = columns.table.schema
    names = [schema.name(feature) for feature in range(schema.n_features)]
    responses = _response_names(columns, config)
    for recipe in columns.recipes:
        name = plain = _describe(recipe, [names[source] for source in recipe.sources], responses)
        copy = 1
        while name in names:
            copy += 1
            name = f"{plain} ({copy})"
        names.append(name)
    kinds = schema.kinds + (NUMBERS,) * len(columns.recipes)
    return dataclasses.replace(schema, kinds=kinds, names=tuple(names))


def _response_names(columns: Columns, config: FitConfig) -> list[str]:
    outputs = columns.rows.response_outputs.tolist()
    if len(outputs) == 1:
        return ["y"]
    if config.classes is not None and columns.rows.part.targets.labels.shape[1] == 1:
        return [f"(y = {config.classes[output]})" for output in outputs]
    return [f"y{output}" for output in outputs]


def _describe(recipe: Recipe, sources: list[str], responses: list[str]) -> str:
    if recipe.kind == "mean":
        return f"mean {responses[recipe.response]} by {' and '.join(sources)}"
    if recipe.kind == "count":
        return f"frequency of {' and '.join(sources)}"
    if recipe.kind == "linear":
        return f"linear fit of {responses[recipe.response]} on {len(sources)} columns"
    a, b = sources
    if recipe.kind == "product":
        return f"{a} * {b}"
    if recipe.kind == "share":
        return f"{a} / ({a} + {b})"
    sign, size = "+" if recipe.factor > 0 else "-", abs(recipe.factor)
    return f"{a} {sign} {b}" if size == 1 else f"{a} {sign} {size:g} * {b}"
