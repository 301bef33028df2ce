"""The members that a fit tries, and how much it spends on them."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

# "encoded" is the inputs with categories as numbers. "combined" adds columns made from several.
# "native" is the inputs as they are, less any that has very many categories.
View = Literal["encoded", "combined", "native"]


class Member(NamedTuple):
    name: str
    view: View
    params: Mapping[str, Any]


class Lineup(NamedTuple):
    members: list[Member]  # A time limit drops the last first.
    n_folds: int
    # A member's trial has a high learning rate, so that it is quick.
    trial_rate: float
    max_trial_rounds: int
    # Its final fit goes as far in smaller steps, but within these numbers of rounds.
    final_rate: float
    final_rounds: tuple[int, int]


# Coarser bins make the search quicker, and a blend loses nothing while one member has fine ones.
_PLAIN = {
    "max_depth": 6,
    "max_bin": 256,
    "reg_lambda": 2.0,
    "subsample": 0.9,
    "min_child_weight": 0.001,
}
_SYMMETRIC = _PLAIN | {"grow_policy": "symmetric", "max_bin": 128}
_RANDOM_CUTS = _PLAIN | {"extra_trees": True, "max_depth": 8}
_SHALLOW = _PLAIN | {"max_depth": 3}
_ON_COMBINED = {"colsample_bytree": 0.5, "max_bin": 128}

_NORMAL = [
    Member("ordinary", "encoded", _PLAIN),
    Member("symmetric, combined", "combined", _SYMMETRIC | _ON_COMBINED),
    Member("random cuts", "encoded", _RANDOM_CUTS),
    Member("symmetric", "encoded", _SYMMETRIC | {"colsample_bylevel": 0.5}),
]
_HIGH = [
    *_NORMAL,
    Member("random cuts, combined", "combined", _RANDOM_CUTS | _ON_COMBINED),
    Member("shallow, combined", "combined", _SHALLOW | _ON_COMBINED),
    Member("shallow", "encoded", _SHALLOW),
]
# Large tables have the rows to learn sets of categories, and the time for one more member. It
# takes over where a column of very many categories is only noise, which the others learn.
_FOR_LARGE = Member("category sets", "native", _PLAIN | {"reg_lambda": 30.0})

# Beyond these sizes, trees get deeper, and then fewer.
_ROWS_FOR_DEEPER, _ROWS_FOR_FEWER = 16_000, 60_000


def choose_lineup(
    effort: str, may_combine: bool, has_categories: bool, n_rows: int, n_outputs: int
) -> Lineup:
    lineup = _base_lineup(effort, may_combine, n_rows)
    further = [_FOR_LARGE] if has_categories and n_rows > _ROWS_FOR_FEWER else []
    members = [
        _deepened(member if may_combine else _uncombined(member), n_rows)
        for member in lineup.members + further
    ]
    # A round costs more as rows and outputs grow, so there are fewer rounds, with longer steps.
    round_cost = max(n_rows / _ROWS_FOR_FEWER, 1) * n_outputs
    rounds_divisor = min(math.sqrt(round_cost), 10)
    rate_factor = min(math.sqrt(rounds_divisor), 2.5)
    fewest, most = (math.ceil(rounds / rounds_divisor) for rounds in lineup.final_rounds)
    return lineup._replace(
        members=members,
        trial_rate=lineup.trial_rate * rate_factor,
        max_trial_rounds=math.ceil(lineup.max_trial_rounds / rounds_divisor),
        final_rate=lineup.final_rate * rate_factor,
        final_rounds=(fewest, most),
    )


def _base_lineup(effort: str, may_combine: bool, n_rows: int) -> Lineup:
    """As it is for a small table with one output."""
    if effort == "high":
        return Lineup(
            members=_HIGH,
            n_folds=_count_folds(8000, n_rows),
            trial_rate=0.12,
            max_trial_rounds=1000,
            final_rate=0.05,
            final_rounds=(200, 2500),
        )
    return Lineup(
        members=_NORMAL,
        n_folds=_count_folds(2500, n_rows),
        trial_rate=0.16,
        max_trial_rounds=500,
        # A fit that chooses no combined columns spends that time on smaller steps.
        final_rate=0.08 if may_combine else 0.06,
        final_rounds=(100, 1000) if may_combine else (130, 1300),
    )


def _count_folds(enough_rows: int, n_rows: int) -> int:
    """One fold of a small table holds out too few rows to judge by."""
    return min(math.ceil(enough_rows / n_rows), 5)


def _uncombined(member: Member) -> Member:
    """Deeper trees and finer bins make up for some of what the combined columns would give."""
    if member.view != "combined":
        return member
    params = {**member.params, "max_depth": member.params["max_depth"] + 2, "max_bin": 256}
    return Member(member.name.replace("combined", "deeper"), "encoded", params)


def _deepened(member: Member, n_rows: int) -> Member:
    """By a level for each fourfold of rows, and at most three."""
    more = min(max(round(math.log(n_rows / _ROWS_FOR_DEEPER, 4)), 0), 3)
    return member._replace(params={**member.params, "max_depth": member.params["max_depth"] + more})
