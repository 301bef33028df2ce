"""Grows trees with vector leaves. Each becomes an ordinary tree for every output, in order."""

from collections.abc import Sequence

from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shards import Shards
from xgb_numba.boosting.survey import Survey
from xgb_numba.boosting.tree_builder import TreeBuilder
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.record import Objective, Settings
from xgb_numba.tree import (
    MAX_COUNTED_ROWS,
    BufferSizes,
    CellShape,
    Totals,
    VectorGrower,
    choose_units,
    pooled_totals,
)

_POOLED_OUTPUT = 0  # It is the only one that the shards' sampling sees.


def cell_shape(
    settings: Settings, objective: Objective, n_outputs: int, n_rows: int
) -> CellShape | None:
    """The sums that vector leaves need, or None if each tree is for one output."""
    is_grown = settings["process_type"] != "update"
    if settings["multi_strategy"] != "multi_output_tree" or n_outputs == 1 or not is_grown:
        return None
    obstacles = {
        f"tree_method={settings['tree_method']!r}": settings["tree_method"] in ("exact", "approx"),
        "grow_policy='symmetric'": settings["grow_policy"] == "symmetric",
        "extra_trees": settings["extra_trees"],
        f"{objective.name}, whose levels are fitted in turn": objective.outputs_take_turns,
        f"more than {MAX_COUNTED_ROWS:,} rows": n_rows > MAX_COUNTED_ROWS,
    }
    for name, is_present in obstacles.items():
        if is_present:
            raise ValueError(
                f"multi_strategy='multi_output_tree' cannot be used with {name}. "
                "Use 'one_output_per_tree'."
            )
    return CellShape(n_outputs, objective.has_hessians)


class VectorTreeBuilder(TreeBuilder):
    def __init__(self, shards: Shards, plan: ShardPlan, survey: Survey, pool: ThreadPool) -> None:
        super().__init__(shards, plan, survey, pool)
        assert plan.cell_shape is not None
        self._shape = plan.cell_shape

    def grow_round(
        self, totals: Sequence[Totals], seeds: Sequence[int], rate: float, offsets: Sequence[float]
    ) -> list[tuple[int, Tree]]:
        """A structure for each seed. They share the round's learning rate and its offsets."""
        self.shards.pool_outputs()
        sampling_rate, pooled = self.rules.subsample, pooled_totals(totals)
        if self.rules.by_gradient:
            sampling_rate, pooled = self._rate_by_gradient(_POOLED_OUTPUT, pooled)
            # Rescaled rows may have all of the pooled output's size in any one output.
            most = pooled._replace(
                gradient=len(totals) * pooled.gradient, hessian=len(totals) * pooled.hessian
            )
            totals = [most] * len(totals)
        trees = []
        for seed in seeds:
            grower = self._grow_structure(totals, pooled, seed, sampling_rate)
            trees += self._fit_leaves(grower, rate, len(seeds), offsets)
        return trees

    def _new_grower(self, sizes: BufferSizes) -> VectorGrower:
        return VectorGrower(self.layout, self.rules, sizes, self.pool.size, self._shape)

    def _grow_structure(
        self, totals: Sequence[Totals], pooled: Totals, seed: int, sampling_rate: float
    ) -> VectorGrower:
        units = choose_units(pooled, self.layout.n_rows, unit_hessians=False, needs_counts=True)
        output_units = self._shape.choose_units(totals)
        while True:
            grower = self._grower_for(units.n_words)
            assert isinstance(grower, VectorGrower)
            self._start_tree(grower, units, _POOLED_OUTPUT, seed, sampling_rate)
            grower.start_outputs(output_units, self.shards.encode_outputs(output_units))
            self.shards.grow_structure()
            if not grower.is_full:
                return grower
            self._allow_more_nodes()

    def _fit_leaves(
        self, grower: VectorGrower, round_rate: float, n_parallel: int, offsets: Sequence[float]
    ) -> list[tuple[int, Tree]]:
        """Applies the leaf rule to each output. Each gets an equal share of the gain and cover."""
        finished, trees = grower.tree, []
        nodes = finished.nodes[: finished.n_nodes]
        nodes["gain"] /= len(offsets)
        finished.learning_rate = round_rate / n_parallel
        for output, weights in enumerate(grower.output_weights()):
            nodes["weight"] = weights
            finished.offset = offsets[output] / n_parallel
            self._leaf_rule.prepare(self.shards, output, self.constants[output], round_rate)
            self.shards.select_output(output)
            self.shards.add_leaves()
            trees.append((output, finished.copy_out()))
        return trees
