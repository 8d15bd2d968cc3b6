"""When to re-select, the swap itself, and the record of swaps."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from nbstream._native.jit import Handle
from nbstream.arrays import Array
from nbstream.counting.scorecard import SWAPS
from nbstream.encoding.vocabulary import CHOSEN, DROPPED
from nbstream.selection.activity import note_swap
from nbstream.selection.choice import Choice, choose
from nbstream.selection.window import Survey, all_occur_lately
from nbstream.streaming import constants as c
from nbstream.streaming.state import State

_SHORTEST_WAIT, _MOST_WINDOWS_WAITED = 16, 16
# Just after the start or a drift few records are held out, so a larger share of new ones are.
_EAGER_HOLDOUT, _STEADY_HOLDOUT = 0.25, 0.125
_SWAPS_KEPT, _NAMES_KEPT = 100, 50
_STRONG_Z = 2.5


class Swap(NamedTuple):
    """One change of the active subset."""

    record: int  # How many records had been learnt.
    reason: str  # "schedule" or "drift"
    added: tuple[Hashable, ...]  # The first 50 names, best first.
    removed: tuple[Hashable, ...]
    added_count: int
    removed_count: int
    cut: int  # The winner: how many of the ranked features it keeps.
    log_loss: dict[int, float]  # Each candidate cut's, on the held-out records.
    judged_on: int  # How many held-out records there were.


class Selector:
    """Keeps one model's subset up to date. All its timing counts records, never seconds."""

    def __init__(self, method: str | None, swaps: Iterable[Swap]) -> None:
        self.method = method
        self.swaps = deque(swaps, _SWAPS_KEPT)
        self._chosen: Array | None = None

    def ids_changed(self) -> None:
        self._chosen = None

    def maintain(self, state: State, model: Handle, surveyed: Callable[[], Survey]) -> bool:
        """Select, if that is due. Returns whether the subset was swapped."""
        clock = state.clock[0]
        if self.method is None:
            return False
        is_young = state.age() < state.sample.window // 2
        clock["holdout"] = _EAGER_HOLDOUT if is_young else _STEADY_HOLDOUT
        if clock["now"] < clock["next_selection"] and not self._one_fell_silent(state):
            return False
        choice = choose(state, model, self.method, surveyed())
        swap = choice and _swap(state, choice)
        self._chosen, clock["next_selection"] = None, clock["now"] + _wait(state)
        if swap:
            self.swaps.append(swap)
        return swap is not None

    def _one_fell_silent(self, state: State) -> bool:
        if self._chosen is None:
            self._chosen = np.flatnonzero(state.encoder.vocabulary.live()["standing"] == CHOSEN)
        return not all_occur_lately(state, self._chosen)


def _wait(state: State) -> int:
    """Short at the start and after a drift, and longer the longer the stream has been steady."""
    age, window = state.age(), state.sample.window
    patience = min(max(window, age // 8), _MOST_WINDOWS_WAITED * window)
    return min(max(_SHORTEST_WAIT, age // (4 if state.epoch() else 2)), patience)


def schedule_check(state: State, selects: bool) -> None:
    """Look twice a window even while waiting, so that a silent feature goes within one."""
    clock = state.clock[0]
    due = clock["next_selection"] if selects else clock["now"] + _wait(state)
    due = min(due, clock["next_search"]) if clock["max_pairs"] else due
    soon = max(state.age(), _SHORTEST_WAIT // 2)  # For the first bins.
    clock["next_check"] = min(due, clock["now"] + min(soon, state.sample.window // 2))


def _swap(state: State, choice: Choice) -> Swap | None:
    """Make a subset the active one. Returns None if nothing changed."""
    reason = "drift" if state.clock["drifted"][0] else "schedule"
    state.clock["drifted"] = False
    standing = state.encoder.vocabulary.entries["standing"]
    was_active, is_active = standing[choice.features] != DROPPED, choice.standings != DROPPED
    was_strong = was_active[: np.count_nonzero(choice.curve > _STRONG_Z)]
    # Bad labels leave the same features strongest, which a signal that has moved does not.
    has_moved = (~was_strong).sum() > max(2, int(was_strong.sum()))
    has_lasted = state.age() >= min(c.LASTING_DRIFT, state.sample.window // 2)
    may_drop = not state.epoch() or has_lasted or has_moved
    is_changed = is_active | may_drop
    standing[choice.features[is_changed]] = choice.standings[is_changed]
    added = choice.features[is_active & ~was_active]
    removed = choice.features[was_active & ~is_active & may_drop]
    if not len(added) and not len(removed):
        return None
    note_swap(state, added, removed)
    state.card.latest_period()[SWAPS] += 1
    return Swap(
        int(state.clock["now"][0]),
        reason,
        tuple(state.encoder.feature_names(added[:_NAMES_KEPT])),
        tuple(state.encoder.feature_names(removed[:_NAMES_KEPT])),
        len(added),
        len(removed),
        choice.cut,
        choice.log_loss,
        choice.judged_on,
    )
