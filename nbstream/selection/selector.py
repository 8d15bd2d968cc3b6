"""When to re-select, the swap itself, and the record of swaps."""

from collections.abc import Hashable
from typing import NamedTuple

from nbstream.counting.state import State
from nbstream.encoding.vocabulary import DROPPED
from nbstream.selection.choice import choose

_SHORTEST_WAIT = 16
_WAIT_PER_AGE = 0.25
# Just after the start or a drift the reservoir is empty, and worth a larger share of records.
_EAGER_HOLDOUT, _STEADY_HOLDOUT = 0.25, 0.125
_NAMES_KEPT = 50


class Swap(NamedTuple):
    """One change of the active subset."""

    record: int  # How many records had been learnt.
    reason: str  # "schedule" or "drift"
    added: tuple[Hashable, ...]  # The first 50 names, best first.
    removed: tuple[Hashable, ...]
    added_count: int
    removed_count: int
    cut: int  # The winner: how many of the ranked features it keeps.
    log_loss: dict[int, float]  # The reservoir's verdict on each candidate cut.
    judged_on: int  # How many held-out records gave that verdict.


def schedule(state: State) -> None:
    """Often at the start and after a drift, then less and less, down to twice a window."""
    clock, window = state.clock[0], state.window.used["limit"][0]
    age = clock["now"] - clock["epoch"]
    wait = min(max(_SHORTEST_WAIT, int(age * _WAIT_PER_AGE)), window // 2)
    clock["next_selection"] = clock["now"] + wait
    clock["holdout"] = _EAGER_HOLDOUT if age < window // 2 else _STEADY_HOLDOUT


def reselect(state: State) -> Swap | None:
    """Choose a subset and make it the active one. Returns the swap, if anything changed."""
    choice = choose(state)
    schedule(state)
    if choice is None:
        return None
    reason = "drift" if state.clock["drifted"][0] else "schedule"
    state.clock["drifted"] = False
    standing = state.encoder.vocabulary.entries["standing"]
    was_active, is_active = standing[choice.features] != DROPPED, choice.standings != DROPPED
    standing[choice.features] = choice.standings
    added = choice.features[is_active & ~was_active]
    removed = choice.features[was_active & ~is_active]
    if not len(added) and not len(removed):
        return None
    names = (tuple(state.encoder.feature_names(ids[:_NAMES_KEPT])) for ids in (added, removed))
    return Swap(
        int(state.clock["now"][0]),
        reason,
        *names,
        len(added),
        len(removed),
        choice.cut,
        choice.log_loss,
        choice.judged_on,
    )
