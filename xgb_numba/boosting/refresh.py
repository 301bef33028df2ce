"""`process_type="update"`: in place of growing trees, takes an earlier model's, one by one."""

import numpy as np

from xgb_numba.boosting.leaf_rules import start_leaf_rule
from xgb_numba.boosting.local import LocalShards
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.model.nodes import LEAF, Forest, Tree
from xgb_numba.objectives.record import Settings
from xgb_numba.predict import RunningMargins
from xgb_numba.tables.table import Table
from xgb_numba.tree import GivenStructure, Steps, Totals, choose_units, step_runner


class TreeUpdater:
    """Applies the `refresh` and `prune` updaters, and keeps the training margins up to date."""

    def __init__(
        self, shards: LocalShards, plan: ShardPlan, table: Table, forest: Forest, settings: Settings
    ) -> None:
        self.shards, self.plan, self.forest, self.settings = shards, plan, forest, settings
        shard = shards.shard
        self._margins = RunningMargins(table, shard.part.margins, shard.pool)
        # A tree whose values are its nodes' positions "predicts" the leaf of each row.
        self._leaf_of_row = np.zeros((1, table.n_rows))
        self._find_leaves = RunningMargins(table, self._leaf_of_row, shard.pool)
        self._structure = GivenStructure(shard.rows, int(np.diff(forest.starts).max(initial=1)))
        shard.rows_attached()
        finished, leaves = self._structure.tree, plan.trained_objective.leaves
        self._leaf_rule = start_leaf_rule(leaves, finished, plan.rules.reg_lambda)
        self._write_leaves = step_runner(
            shard.pool, finished.messages, Steps(self._leaf_rule.steps)
        )
        self._constants = plan.constants.tolist()

    def old_trees(self, round_number: int, output: int) -> list[Tree]:
        if round_number >= self.forest.n_rounds:
            raise ValueError(
                f"process_type='update' has no more rounds to update: xgb_model has "
                f"{self.forest.n_rounds}."
            )
        return [tree for own, tree in self.forest.round(round_number) if own == output]

    def update(
        self,
        tree: Tree,
        output: int,
        totals: Totals,
        round_rate: float,
        n_parallel: int,
        offset: float,
    ) -> Tree:
        """One of `n_parallel` trees, which share the round's learning rate and its offset."""
        finished = self._structure.tree
        finished.learning_rate, finished.offset = round_rate / n_parallel, offset / n_parallel
        for updater in self.settings["updater"]:
            if updater == "refresh":
                tree = self._refreshed(tree, output, totals, round_rate)
            else:
                gamma, max_depth = self.plan.rules.gamma, self.plan.rules.max_depth
                tree = _pruned(tree, gamma, max_depth, finished.learning_rate, finished.offset)
        self._margins.add([(output, tree)])
        return tree

    def _refreshed(self, tree: Tree, output: int, totals: Totals, round_rate: float) -> Tree:
        numbered = tree.nodes.view(np.uint8).copy().view(tree.nodes.dtype)
        numbered["value"] = np.arange(len(numbered))
        self._leaf_of_row.fill(0)
        self._find_leaves.add([(0, tree._replace(nodes=numbered))])
        n_rows = self.plan.layout.n_rows
        units = choose_units(totals, n_rows, unit_hessians=False, needs_counts=False)
        self.shards.start_tree(units, output, seed=0, rate=1.0)
        self._structure.impose(tree.nodes, self._leaf_of_row)
        if self.settings["refresh_leaf"]:
            self._leaf_rule.prepare(self.shards, output, self._constants[output], round_rate)
            self._write_leaves()
        return tree._replace(nodes=self._structure.tree.copy_out().nodes)


def _pruned(tree: Tree, gamma: float, max_depth: int, learning_rate: float, offset: float) -> Tree:
    """Undoes, from the leaves up, each split that gains less than gamma or lies too deep."""
    lefts, gains = tree.nodes["left"].tolist(), tree.nodes["gain"].tolist()
    depths = [0] * len(lefts)
    for position, left in enumerate(lefts):
        if left != LEAF:
            depths[left] = depths[left + 1] = depths[position] + 1
    is_kept, collapsed = np.ones(len(lefts), bool), []
    for position, left in reversed(list(enumerate(lefts))):
        has_two_leaves = left != LEAF and lefts[left] == LEAF and lefts[left + 1] == LEAF
        if has_two_leaves and (gains[position] < gamma or depths[position] >= max_depth):
            lefts[position] = LEAF
            is_kept[left : left + 2] = False
            collapsed.append(position)

    new_leaves = np.zeros(len(collapsed), tree.nodes.dtype)
    new_leaves["feature"] = new_leaves["left"] = LEAF
    for field in ("weight", "cover"):
        new_leaves[field] = tree.nodes[field][collapsed]
    new_leaves["value"] = new_leaves["weight"] * learning_rate + offset
    nodes = tree.nodes.copy()
    nodes[collapsed] = new_leaves
    nodes = nodes[is_kept]
    splits, new_positions = nodes["left"] != LEAF, np.cumsum(is_kept) - 1
    nodes["left"][splits] = new_positions[nodes["left"][splits]]
    # The sets of the splits that remain are moved together.
    with_sets = np.flatnonzero(nodes["set_words"])
    starts, sizes = nodes["set_start"][with_sets], nodes["set_words"][with_sets]
    sets = [tree.sets[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    nodes["set_start"][with_sets] = np.cumsum(sizes) - sizes
    return Tree(nodes, np.concatenate([tree.sets[:0], *sets]))
